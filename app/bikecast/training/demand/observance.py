"""Measures how much each holiday in the counts looked like a day off."""

import numpy as np

from bikecast.data.history import Floats
from bikecast.model.demand.calendar import Calendar
from bikecast.model.demand.observance import Observance

_DAYS_AROUND = 21
_FEWEST_TRIPS = 200


def fit_observance(hours: Calendar, trips: Floats, counted: Floats) -> Observance:
    """`hours` takes every holiday off. `trips` and `counted` (the exposure) are the system's, for each hour."""
    days, first_hour, row = np.unique(hours.day, return_index=True, return_inverse=True)
    profiles, covered = np.zeros((2, len(days), 24))
    np.add.at(profiles, (row, hours.hour), trips)
    covered[row, hours.hour] = counted
    off, weekend, whole = hours.off[first_hour], hours.weekday[first_hour] >= 5, (covered[:, 6:22] > 0).all(axis=1)
    seen = {}
    for holiday in np.flatnonzero(off & ~weekend & whole & (profiles.sum(axis=1) >= _FEWEST_TRIPS)):
        near = whole & (np.abs(days - days[holiday]) <= _DAYS_AROUND)
        sums = np.array([profiles[holiday], profiles[near & ~off].sum(axis=0), profiles[near & weekend].sum(axis=0)])
        # Roots, because chance then disturbs every hour alike.
        own, working, resting = np.sqrt(sums / (sums.sum(axis=1, keepdims=True) + 1e-9))
        if sums.any(axis=1).all() and (contrast := (resting - working) @ (resting - working)) > 0.01:
            seen[days[holiday]] = np.clip((own - working) @ (resting - working) / contrast, 0, 1)
    return Observance(np.array(list(seen), np.int64), np.array(list(seen.values()), np.float32))
