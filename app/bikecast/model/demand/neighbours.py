"""What a station with little history of its own borrows from."""

from collections.abc import Sequence

import numpy as np

from bikecast.data.history import Floats
from bikecast.data.system import Station

_NEAREST = 4
_KM_PER_DEGREE = 111.2


def neighbour_weights(stations: Sequence[Station], lenders: Sequence[Station], trust: Floats) -> Floats:
    """stations x lenders, each row summing to 1. Without a position, a station is taken for an average one."""
    here, there = (np.array([(s.latitude, s.longitude) for s in group], np.float32) for group in (stations, lenders))
    north, east = (here[:, None, axis] - there[:, axis] for axis in (0, 1))
    km = _KM_PER_DEGREE * np.hypot(north, east * np.cos(np.radians(here[:, :1])))
    itself = np.array([s.station_id for s in stations])[:, None] == np.array([s.station_id for s in lenders])
    closeness = np.nan_to_num(trust / (km + 0.2) ** 2) * ~itself
    if len(lenders) > _NEAREST:
        closeness[closeness < np.partition(closeness, -_NEAREST, axis=1)[:, -_NEAREST, None]] = 0
    weights = np.where(closeness.any(axis=1, keepdims=True), closeness, trust + 1e-9)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
