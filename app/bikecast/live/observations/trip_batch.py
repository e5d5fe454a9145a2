"""A request's trips, cleaned by the rules of `bikecast import`."""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from bikecast.clock import FIRST_YEAR, LAST_YEAR, Clock
from bikecast.data.history import WHOLE_SYSTEM
from bikecast.data.local_times import EPOCH, Times, localize
from bikecast.data.trips import end_seconds, trip_faults
from bikecast.live.observations.batch import CLOCK_SKEW_SECONDS, check_station_count, future_error, past_moment
from bikecast.live.observations.request import ObservationsRequest
from bikecast.live.observations.station_ids import StationIds

_SECOND = timedelta(seconds=1)


class Trip(NamedTuple):
    """Moments are Unix seconds. A station is None where that end of the trip does not count."""

    started: int
    ended: int | None
    origin: str | None
    destination: str | None


class TripBatch:
    def __init__(self, request: ObservationsRequest, clock: Clock) -> None:
        self._rows = rows = request.trips
        self.until = int(past_moment(clock, request.trips_until, "trips_until")) if request.trips_until else None
        self.dropped = Counter[str]()
        """How many rows count at neither end, by the reason."""
        self.origins = [(row.get("start_station_id") or "").strip() for row in rows]
        self._destinations = [(row.get("end_station_id") or "").strip() for row in rows]
        check_station_count({*self.origins, *self._destinations}, "trips")
        starts = _times([row["start_time"] for row in rows], clock)
        self._started = starts.seconds
        self._ended = end_seconds(starts, _times([row.get("end_time") for row in rows], clock))
        if future := np.flatnonzero(self._started > time.time() + CLOCK_SKEW_SECONDS).tolist():
            raise future_error(clock, rows[future[0]]["start_time"], f"trips.{future[0]}.start_time")

    def cleaned(self, ids: StationIds) -> dict[int, Trip]:
        """Returns the trips by the hashes of their ids."""
        origins, destinations = ids.own_ids(self.origins), ids.own_ids(self._destinations)
        position = {station_id: number for number, station_id in enumerate({*origins, *destinations})}
        positions = [np.array([position[station_id] for station_id in side]) for side in (origins, destinations)]
        is_faulty = np.zeros(len(self._rows), np.bool_)
        for reason, has_fault in trip_faults(self._started, self._ended, *positions).items():
            self.dropped[reason] = int(has_fault.sum())
            is_faulty |= has_fault
        is_dated = ~np.isnan(self._started)
        self.dropped[f"it starts outside the years {FIRST_YEAR} to {LAST_YEAR}"] = int((~is_dated).sum())

        def counted_at(station_id: str) -> str | None:
            return (station_id or None) if ids.trained_count else WHOLE_SYSTEM

        trips: dict[int, Trip] = {}
        started, ended = self._started.tolist(), np.nan_to_num(self._ended).tolist()
        for row in np.flatnonzero(is_dated).tolist():
            origin = None if is_faulty[row] else counted_at(origins[row])
            destination = None if is_faulty[row] or not ended[row] else counted_at(destinations[row])
            trip = Trip(int(started[row]), int(ended[row]) or None, origin, destination)
            key = _hash(self._rows[row]["trip_id"])
            trips[key] = latest_state(trips.get(key), trip)
        return trips


def latest_state(known: Trip | None, sent: Trip) -> Trip:
    """Returns what holds of a trip that is sent again: the new row, unless that is a late copy from before its end."""
    return known if known and known.ended and not sent.ended else sent


def _hash(trip_id: str) -> int:
    # The operator's id leads to a rider, so it is not kept.
    return int.from_bytes(hashlib.blake2b(trip_id.encode(), digest_size=8).digest(), signed=True)


def _times(moments: Sequence[datetime | None], clock: Clock) -> Times:
    wall = [moment and (moment.replace(tzinfo=None) - EPOCH) // _SECOND for moment in moments]
    offsets = (moment.utcoffset() if moment else None for moment in moments)
    offset_seconds = [None if offset is None else offset.total_seconds() for offset in offsets]
    return localize(np.array(wall, np.float64), np.array(offset_seconds, np.float64), clock.zone)
