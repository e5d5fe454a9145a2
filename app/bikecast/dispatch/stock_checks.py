"""Whether a stock is this system's, and of the time that is asked about."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import median_low
from typing import NamedTuple

from bikecast.clock import HOUR_SECONDS
from bikecast.data.gbfs_status import Position, StationStatus, SystemStatus
from bikecast.data.geography import km_between
from bikecast.data.system import Station, System, station_index
from bikecast.dispatch.stock_request import Placed
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.demand.request import MAX_STATIONS

SAME_STATION_KM = 5
"""No station is moved further than this and keeps its riders."""
_SAME_CITY_KM = 100
# Among this many stations, a few ids may match by chance.
_MANY_STATIONS, _FEWEST_MATCHES, _LEAST_MATCHED_PART = 10, 3, 0.25
_HOURS_AHEAD, _HOURS_OLD, _HOURS_OLD_OVERNIGHT = 2, 4, 18


class Match(NamedTuple):
    """A station of the stock, and the model's station of that id."""

    station_id: str
    position: Position | None
    known: Station | None

    @property
    def km_apart(self) -> float | None:
        """How far the stock and the model put it apart, if both place it."""
        recorded = self.known and position_of(self.known)
        return float(km_between(self.position, recorded)) if self.position and recorded else None


def match_status(status: SystemStatus, system: System, known: Sequence[Station]) -> dict[str, int]:
    """Returns each GBFS id's place among the model's stations. Another system's document is refused."""
    if len(status.stations) + len(status.unreadable) > MAX_STATIONS:
        raise TooLargeError(f"station_status lists more than {MAX_STATIONS:,} stations", "station_status")
    columns = _match_ids(status.stations, station_index(known))
    matched = {station_id: known[column] for station_id, column in columns.items()}
    matches = [Match(row.station_id, row.position, matched.get(row.station_id)) for row in status.stations]
    check_positions(matches, system, "station_status")
    check_ids(matches, known, "station_status", hint="; station_information may hold the other ids")
    return columns


def check_ids(matches: Sequence[Match], known: Sequence[Station], field: str, hint: str = "") -> None:
    """Refuses a stock of which no station is the model's, or so few that chance explains them."""
    found = [match for match in matches if match.known]
    if found:
        in_common = min(len(matches), len(known))
        needed = min(in_common, max(_FEWEST_MATCHES, _LEAST_MATCHED_PART * in_common))
        in_place = any(km is not None and km <= SAME_STATION_KM for km in (match.km_apart for match in found))
        if len(matches) < _MANY_STATIONS or len(found) >= needed or in_place:
            return
    unknown = next((match.station_id for match in matches if not match.known), None)
    given = "no stations" if unknown is None else f"ids such as {unknown!r}"
    fault = "no station matches"
    if found:
        fault = f"only {len(found):,} of {len(matches):,} stations match, so this seems to be another system's stock"
    message = f"{fault}: the stock has {given}, and the model has ids such as {known[0].station_id!r}"
    raise InvalidInputError(message + hint, field)


def check_positions(matches: Sequence[Match], system: System, field: str) -> None:
    """Refuses a stock whose stations mostly lie elsewhere than the model's of the same ids."""
    distances = [km for match in matches if (km := match.km_apart) is not None]
    if distances:
        km, limit = median_low(distances), SAME_STATION_KM
    elif centre := position_of(system):
        km = min((float(km_between(match.position, centre)) for match in matches if match.position), default=0)
        limit = _SAME_CITY_KM
    else:
        return
    if km > limit:
        message = f"this is another system's stock: its stations lie about {km:,.0f} km from the model's"
        raise InvalidInputError(message, field)


def age_fault(status: SystemStatus, moment: float) -> str | None:
    """Says why a status cannot pass for the stock at a moment, in Unix seconds; None if it can."""
    if status.as_of is None:
        return None
    hours_old = (moment - status.as_of.timestamp()) / HOUR_SECONDS
    # An evening's stock may serve to plan the morning, and stations that report on a change may be quiet all night.
    should_be_current = status.reports_on_schedule and not status.shut and abs(moment - time.time()) < HOUR_SECONDS
    if hours_old > (_HOURS_OLD if should_be_current else _HOURS_OLD_OVERNIGHT):
        return f"its stations last reported at {_written(status.as_of)}, {_span(hours_old)} earlier"
    if -hours_old > _HOURS_AHEAD:
        return f"its stations' reports are dated {_written(status.as_of)}, {_span(-hours_old)} later"
    return None


def position_of(place: Station | System | Placed) -> Position | None:
    """Returns a place's latitude and longitude, if it has both."""
    return None if place.latitude is None or place.longitude is None else (place.latitude, place.longitude)


def _match_ids(stations: Sequence[StationStatus], index: Mapping[str, int]) -> dict[str, int]:
    """Maps GBFS ids to columns. The kind of id that matches most goes first: another may match by coincidence."""
    hits = Counter(kind for station in stations for kind, name in station.ids.items() if name in index)
    columns: dict[str, int] = {}
    for kind, _ in hits.most_common():
        taken = set(columns.values())
        for station in stations:
            column = index.get(station.ids.get(kind, ""))
            if column is not None and column not in taken:
                columns.setdefault(station.station_id, column)
    return columns


def _written(moment: datetime) -> str:
    return moment.isoformat(timespec="minutes")


def _span(hours: float) -> str:
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
