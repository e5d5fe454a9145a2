"""Which of the places that trips name are stations of the system."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.data.system import Station
from bikecast.data.trips import outside_the_system
from bikecast.importing.report import ImportReport
from bikecast.importing.station_files import NEARBY_METRES, plain_name
from bikecast.importing.tables.headers import meaning
from bikecast.importing.trips.columns import Export
from bikecast.importing.trips.grouping import SightedPlace
from bikecast.importing.trips.sightings import EARLIER_COUNTS

NO_STATION, SERVICE, OUTSIDE, LOOSE = -1, -2, -3, -4
LEFT_OUT = {
    NO_STATION: "no station",
    SERVICE: "a depot or test station",
    OUTSIDE: "a station outside the system",
    LOOSE: "a name that is no station",
}
_LISTED_AS = {
    SERVICE: "left out as depots or test stations",
    OUTSIDE: "left out as outside the system, with a few arrivals and no departure",
    LOOSE: "left out as names with no id that do not behave like stations",
}
_STREET = r"(?! (st|street|ave|avenue|rd|road|ln|lane|way|dr|drive|sq|square|park|plaza|town|district|valley)\b)"
_SERVICE_WORDS = "depot|warehouse|workshop|repair|maintenance|mechanics?|test|testing|atelier|werkstatt|taller|prueba"
_MAYBE_SERVICE = re.compile(rf"\b({_SERVICE_WORDS})\b{_STREET}")
_SURELY_SERVICE = re.compile(rf"^((bike|station) )?({_SERVICE_WORDS})( station)?[ \d]*$|\btest (station|dock|kiosk)\b")
_FEWEST_TRIPS_WITHOUT_AN_ID = 10
_FEWEST_IN_A_SERIES = 3
_MOST_TRIPS_OF_AN_ADDRESS = 2
_FEWEST_ADDRESSES = 20


@dataclass(frozen=True)
class ServedStations:
    stations: list[Station]
    positions: Integers
    """For each sighting's code, its station's position, or a key of LEFT_OUT."""


def served_stations(
    places: Sequence[SightedPlace],
    totals: Integers,
    exports: Sequence[Export],
    listed: Sequence[Station],
    report: ImportReport,
) -> ServedStations:
    """Sorts out the places that are no stations. `totals` is codes x FLOWS."""
    departures, arrivals = np.array([totals[place.codes].sum(axis=0) for place in places]).T
    is_quiet = departures < median(departures[departures > 0].tolist() or [0]) / 10
    listed_names = {plain_name(station.name) for station in listed}
    is_loose = np.array(_are_loose(places, departures + arrivals, exports, listed_names))
    # A station list may span several systems, so being in it does not count here.
    is_outside = outside_the_system(departures * ~is_loose, arrivals)
    positions = np.full(len(totals), NO_STATION)
    kept: list[Station] = []
    left_out = defaultdict[int, list[str]](list)
    for number, place in enumerate(places):
        name = plain_name(place.station.name)
        may_be_service = is_quiet[number] and name not in listed_names and _MAYBE_SERVICE.search(name)
        faults = {
            SERVICE: _SURELY_SERVICE.search(name) or may_be_service,
            LOOSE: is_loose[number],
            OUTSIDE: is_outside[number],
        }
        fault = next((code for code, holds in faults.items() if holds), None)
        if fault is None or EARLIER_COUNTS in place.exports:
            positions[place.codes] = len(kept)
            kept.append(place.station)
        else:
            positions[place.codes] = fault
            left_out[fault].append(place.station.name or place.station.station_id)
    for fault, heading in _LISTED_AS.items():
        report.add_list("Stations", heading, left_out[fault])
    merged = (f"{' and '.join(station.aliases)} is {station.station_id}" for station in kept if station.aliases)
    report.add_list("Stations", "renumbered or respelt, each with one history", merged)
    reused = (station.station_id for station in kept if re.search(r" \(until .*\)$", station.station_id))
    report.add_list("Stations", "whose id went to another place", reused)
    return ServedStations(kept, positions)


def _are_loose(
    places: Sequence[SightedPlace], trips: Integers, exports: Sequence[Export], listed_names: set[str]
) -> list[bool]:
    """Says which names with no id are not stations: a bike left in the street, an address, or a placeholder.

    A station stays in one spot, and riders come back to it. One of a numbered series must be about as busy as others.
    """
    usual = median([count for place, count in zip(places, trips.tolist(), strict=True) if place.has_id] or [0])
    stems = [re.sub(r"\d+", "#", plain_name(place.station.name)) for place in places]
    series = Counter(stem for stem, place in zip(stems, places, strict=True) if not place.has_id)
    # Where a layout has no ids at all, addresses show as many rare names beside busy ones that have most of the trips.
    rare, busy = trips[trips <= _MOST_TRIPS_OF_AN_ADDRESS], trips[trips >= _FEWEST_TRIPS_WITHOUT_AN_ID]
    others = len(trips) - len(rare)
    has_addresses = len(rare) > max(2 * others, _FEWEST_ADDRESSES) and bool(busy.sum() > trips.sum() / 2)

    def is_loose(place: SightedPlace, count: int, stem: str) -> bool:
        name = plain_name(place.station.name)
        if place.has_id or name in listed_names:
            return False
        if "#" in stem and meaning(name).has("bike") and meaning(name).only("bike", "id", "number"):
            return True
        if not all(exports[export].has_station_ids for export in place.exports):
            return has_addresses and count <= _MOST_TRIPS_OF_AN_ADDRESS
        fewest = min(_FEWEST_TRIPS_WITHOUT_AN_ID, usual / 2)
        if series[stem] >= _FEWEST_IN_A_SERIES:
            fewest = max(fewest, usual / 4)
        return count < fewest or max(seen.scatter_metres for seen in place.sightings) > NEARBY_METRES

    return [is_loose(*facts) for facts in zip(places, trips.tolist(), stems, strict=True)]
