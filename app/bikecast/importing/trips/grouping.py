"""Which sightings are one station, though it was renamed, renumbered, or had its id damaged by a spreadsheet."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import combinations, product

import numpy as np

from bikecast.data.local_times import DAY_SECONDS
from bikecast.data.station_ids import as_number, clean_id
from bikecast.data.system import Station
from bikecast.importing.station_files import NEARBY_METRES, SAME_SPOT_METRES, metres_apart, plain_name
from bikecast.importing.trips.sightings import Sighting

_ANOTHER_PLACE_METRES = 1500
_MOST_ALIKE = 50  # more sightings than this share a name only if it is a placeholder

Group = list[Sighting]


@dataclass(frozen=True)
class SightedPlace:
    """The sightings of one station, or of something that only looks like one."""

    station: Station
    sightings: Group

    @property
    def codes(self) -> list[int]:
        return [seen.code for seen in self.sightings]

    @property
    def exports(self) -> set[int]:
        return {export for seen in self.sightings for export in seen.exports}

    @property
    def has_id(self) -> bool:
        return any(seen.station.station_id for seen in self.sightings)


def group_sightings(sightings: Sequence[Sighting]) -> list[SightedPlace]:
    """Returns the places, in the order of their ids."""
    return _named(_groups(_in_their_columns(sightings)))


def _in_their_columns(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Puts right the rows that give a station's id as its name, or its name as its id."""
    complete = [seen.station for seen in sightings if seen.station.station_id and seen.station.name]
    ids = {station.station_id for station in complete}
    names = {station.name for station in complete}
    corrected = []
    for seen in sightings:
        station = seen.station
        if not station.station_id and station.name not in names and clean_id(station.name or "") in ids:
            station = station.model_copy(update={"station_id": clean_id(station.name or ""), "name": None})
        elif not station.name and station.station_id not in ids and station.station_id in names:
            station = station.model_copy(update={"station_id": "", "name": station.station_id})
        corrected.append(replace(seen, station=station))
    return corrected


def _groups(sightings: Sequence[Sighting]) -> list[Group]:
    group_of = {seen: [seen] for seen in sightings}
    numbers = {seen: as_number(seen.station.station_id) for seen in sightings}
    names = {seen: plain_name(seen.station.name) for seen in sightings}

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
        if not (names[one] and names[other]) and ("." in numbers[one] or one.exports.isdisjoint(other.exports)):
            join(one, other, _ANOTHER_PLACE_METRES)
    for shift in (0, 0.5):  # two grids, so that a cell's edge seldom parts a pair
        for one, other in pairs(partial(_cell, shift=shift)):
            if _in_turn(one, other) and (min(one.trips, other.trips) >= 30 or one.exports.isdisjoint(other.exports)):
                join(one, other, SAME_SPOT_METRES)
    return list({id(group): group for group in group_of.values()}.values())


def _in_turn(one: Sighting, other: Sighting) -> bool:
    """Says whether one was out of use when the other came in, but for a short changeover."""
    changeover = min(7 * DAY_SECONDS, (one.last - one.first) / 10, (other.last - other.first) / 10)
    return min(one.last - other.first, other.last - one.first) < changeover


def _cell(seen: Sighting, shift: float) -> tuple[int, int] | None:
    """Returns the square of about 200 m in which it lies."""
    station = seen.station
    if station.latitude is None or station.longitude is None:
        return None
    return round(station.latitude * 500 + shift), round(station.longitude * 500 + shift)


def _named(groups: list[Group]) -> list[SightedPlace]:
    """Returns each group under its latest id, in the order of ids. A reused id stays with its latest holder."""
    named: dict[str, SightedPlace] = {}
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
        named[own] = SightedPlace(
            placed.model_copy(update={"station_id": own, "name": name, "aliases": aliases}), group
        )
    return [named[own] for own in sorted(named)]
