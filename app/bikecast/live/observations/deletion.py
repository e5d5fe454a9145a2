"""Removing what was observed in some hours, or at one station."""

from collections.abc import Collection
from datetime import UTC, datetime

from bikecast.clock import FIRST_YEAR, LAST_YEAR, Clock
from bikecast.errors import InvalidInputError
from bikecast.live.observations.records import Revision
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.stock_ledger import StockLedger
from bikecast.live.observations.trip_ledger import TripLedger


class Deletion:
    """The hours from `start` up to `until`, at one station or at all. At least one of the three must be given."""

    def __init__(self, clock: Clock, start: datetime | None, until: datetime | None, station: str | None) -> None:
        if start is None and until is None and station is None:
            raise InvalidInputError("say what to delete, with at least one of from, until and station")
        if station is not None and not station.strip():
            raise InvalidInputError("the station's id is empty", "station")
        self._clock, self._station = clock, station
        self._is_all_time = start is None and until is None
        self._first = clock.hour(start, "from") if start else _first_hour_of(FIRST_YEAR) - 24
        self._end = clock.hour(until, "until") if until else _first_hour_of(LAST_YEAR + 1) + 24
        if self._first >= self._end:
            raise InvalidInputError("until must be later than from", "until")

    def apply(self, revision: Revision, ids: StationIds, listed: Collection[str]) -> tuple[int, list[str]]:
        """Returns how many hours changed, and the stations whose announcement was withdrawn.

        `listed` has every station that forecasts cover.
        """
        station_id = None if self._station is None else _station_to_delete(self._station, ids)
        TripLedger(revision, ids, self._clock).delete(self._first, self._end, station_id)
        StockLedger(revision, ids, self._clock).delete(self._first, self._end, station_id)
        numbers = revision.before.hours_between(self._first, self._end)
        if station_id is None:
            revision.delete_hours(numbers)
            return len(numbers), []

        withdrawn = []
        if self._is_all_time:
            announced = [station.station_id for station in revision.before.directory.announced]
            withdrawn = ids.spellings_of(station_id, announced)
            revision.withdraw(withdrawn)
        is_trained = station_id in ids.known[: ids.trained_count]
        stays = is_trained if self._is_all_time else station_id in listed
        return sum(hour.delete_station(station_id, stays) for _, hour in revision.edit(numbers, ids)), withdrawn


def _first_hour_of(year: int) -> int:
    return Clock("UTC").hour_at(datetime(year, 1, 1, tzinfo=UTC).timestamp())


def _station_to_delete(sent: str, ids: StationIds) -> str:
    if not ids.trained_count:
        raise InvalidInputError("this model forecasts the whole system and has no stations", "station")
    (station_id,) = ids.own_ids([sent])
    # Whoever asks to delete 128.0 may want to be rid of a stray, and not of the station's own counts.
    if station_id in ids.column_of and not ids.is_known(sent):
        message = f"{sent!r} is read as station {station_id!r}; give that id if its observations are to go"
        raise InvalidInputError(message, "station")
    return station_id
