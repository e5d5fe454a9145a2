"""Which sightings are one station, though it was renamed, renumbered, or had its id damaged by a spreadsheet."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import combinations, product
from statistics import median

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.data.local_times import DAY_SECONDS
from bikecast.data.station_ids import as_number
from bikecast.data.system import Station
from bikecast.importing.report import Report
from bikecast.importing.station_files import NEARBY_METRES, SAME_SPOT_METRES, metres_apart, plain_name
from bikecast.importing.trips.sightings import Sighting

NO_STATION, SERVICE, OUTSIDE = -1, -2, -3
LEFT_OUT = {NO_STATION: "no station", SERVICE: "a depot or test station", OUTSIDE: "a station outside the system"}

_ANOTHER_PLACE_METRES = 1500
_MOST_ALIKE = 50  # more sightings than this share a name only if it is a placeholder
_STREET = r"(?! (st|street|ave|avenue|rd|road|ln|lane|way|dr|drive|sq|square|park|plaza|town|district|valley)\b)"
_SERVICE_WORDS = "depot|warehouse|workshop|repair|maintenance|mechanics?|test|testing|atelier|werkstatt|taller|prueba"
_MAYBE_SERVICE = re.compile(rf"\b({_SERVICE_WORDS})\b{_STREET}")
_SURELY_SERVICE = re.compile(rf"^((bike|station) )?({_SERVICE_WORDS})( station)?[ \d]*$|\btest (station|dock|kiosk)\b")

Group = list[Sighting]


@dataclass(frozen=True)
class Roster:
    stations: list[Station]
    positions: Integers
    """For each sighting's code, its station's position, or a key of LEFT_OUT."""


def identify(sightings: Sequence[Sighting], listed: Sequence[Station], report: Report) -> Roster:
    positions = np.full(len(sightings) + 1, NO_STATION)
    groups = _groups(sightings)
    totals = [total for group in groups if (total := sum(seen.departures for seen in group))]
    usual = median(totals or [0])
    is_whole_system = len(totals) >= 10 and usual >= 100  # in a short sample, many stations only see arrivals
    named = _named(groups)
    real_names = {plain_name(station) for station in listed}
    kept: list[Station] = []
    left_out = defaultdict[int, list[str]](list)
    for station, group in named:
        name = plain_name(station)
        departures, arrivals = sum(seen.departures for seen in group), sum(seen.arrivals for seen in group)
        is_quiet = departures < usual / 10 and name not in real_names
        if _SURELY_SERVICE.search(name) or (is_quiet and _MAYBE_SERVICE.search(name)):
            position = SERVICE
        elif is_quiet and not departures and is_whole_system and arrivals < usual / 20:
            position = OUTSIDE
        else:
            position = len(kept)
            kept.append(station)
        left_out[position].append(station.name or station.station_id)
        positions[[seen.code for seen in group]] = position
    report.add_list("Stations", "left out as depots or test stations", left_out[SERVICE])
    report.add_list(
        "Stations", "left out as outside the system, with a few arrivals and no departure", left_out[OUTSIDE]
    )
    merged = (f"{' and '.join(station.aliases)} is {station.station_id}" for station in kept if station.aliases)
    report.add_list("Stations", "renumbered or respelt, each with one history", merged)
    reused = (station.station_id for station in kept if re.search(r" \(until .*\)$", station.station_id))
    report.add_list("Stations", "whose id went to another place", reused)
    return Roster(kept, positions)


def _groups(sightings: Sequence[Sighting]) -> list[Group]:
    group_of = {seen: [seen] for seen in sightings}
    numbers = {seen: as_number(seen.station.station_id) for seen in sightings}
    names = {seen: plain_name(seen.station) for seen in sightings}

    def pairs(key: Callable[[Sighting], Hashable]) -> Iterator[tuple[Sighting, Sighting]]:
        alike = defaultdict[Hashable, Group](list)
        for seen in sorted(sightings, key=lambda seen: -seen.trips):
            if found := key(seen):
                alike[found].append(seen)
        for group in alike.values():
            yield from combinations(group[:_MOST_ALIKE], 2)
            yield from ((group[0], seen) for seen in group[_MOST_ALIKE:])

    def are_rivals(one: Sighting, other: Sighting) -> bool:
        """Two numbers in use at one time are two stations."""
        return "" != numbers[one] != numbers[other] != "" and not _in_turn(one, other)

    def join(one: Sighting, other: Sighting, within_metres: float) -> None:
        ours, theirs = group_of[one], group_of[other]
        if ours is theirs or metres_apart(one.station, other.station) > within_metres:
            return
        if not any(are_rivals(*pair) for pair in product(ours[:_MOST_ALIKE], theirs[:_MOST_ALIKE])):
            ours += theirs
            group_of.update(dict.fromkeys(theirs, ours))

    # The surest evidence goes first. A name outranks an id, because a renumbering may hand old ids to other stations.
    for one, other in pairs(lambda seen: names[seen] and (numbers[seen], names[seen])):
        join(one, other, np.inf)
    for one, other in pairs(names.get):
        join(one, other, NEARBY_METRES if numbers[one] and numbers[other] else _ANOTHER_PLACE_METRES)
    for one, other in pairs(lambda seen: seen.station.station_id):
        join(one, other, _ANOTHER_PLACE_METRES if names[one] and names[other] else np.inf)
    for one, other in pairs(numbers.get):
        if not (names[one] and names[other]) and ("." in numbers[one] or one.tables.isdisjoint(other.tables)):
            join(one, other, _ANOTHER_PLACE_METRES)
    for shift in (0, 0.5):  # two grids, so that a cell's edge seldom parts a pair
        for one, other in pairs(lambda seen, shift=shift: _cell(seen.station, shift)):  # type: ignore[misc]
            if _in_turn(one, other) and (min(one.trips, other.trips) >= 30 or one.tables.isdisjoint(other.tables)):
                join(one, other, SAME_SPOT_METRES)
    return list({id(group): group for group in group_of.values()}.values())


def _in_turn(one: Sighting, other: Sighting) -> bool:
    """One was out of use when the other came in, but for a short changeover."""
    changeover = min(7 * DAY_SECONDS, (one.last - one.first) / 10, (other.last - other.first) / 10)
    return min(one.last - other.first, other.last - one.first) < changeover


def _cell(station: Station, shift: float) -> tuple[int, int] | None:
    if station.latitude is None or station.longitude is None:
        return None
    return round(station.latitude * 500 + shift), round(station.longitude * 500 + shift)


def _named(groups: list[Group]) -> list[tuple[Station, Group]]:
    """Each group under its latest id, in the order of ids. Where an id was reused, its latest holder keeps it."""
    named: dict[str, tuple[Station, Group]] = {}
    spellings = Counter(found for group in groups for found in {seen.station.station_id for seen in group})
    for group in sorted(groups, key=lambda group: -max(seen.last for seen in group)):
        group.sort(key=lambda seen: (-(seen.last // DAY_SECONDS), -seen.trips))
        ids = list(dict.fromkeys(seen.station.station_id for seen in group if seen.station.station_id))
        name = next((seen.station.name for seen in group if seen.station.name), None)
        placed = next((seen.station for seen in group if seen.station.latitude is not None), group[0].station)
        own = max((found for found in ids if as_number(found) == as_number(ids[0])), key=len, default=name or "")
        while own in named:
            own += f" (until {datetime.fromtimestamp(group[0].last, UTC):%Y-%m-%d})"
        aliases = tuple(found for found in ids if found != own and spellings[found] == 1)
        named[own] = placed.model_copy(update={"station_id": own, "name": name, "aliases": aliases}), group
    return [named[own] for own in sorted(named)]
