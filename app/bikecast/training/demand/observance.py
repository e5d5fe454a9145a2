"""Measures how much each holiday in the counts looked like a day off."""

import numpy as np

from bikecast.data.history import Floats
from bikecast.model.demand.inputs.calendar import Calendar
from bikecast.model.demand.inputs.observance import Observance

_DAYS_AROUND = 21
_FEWEST_TRIPS = 200


def fit_observance(calendar: Calendar, trips: Floats, counted: Floats) -> Observance:
    """Places each weekday holiday between the working days and the weekends around it, by the shape of its trips.

    `calendar` takes every holiday off. `trips` and `counted` (the exposure) are the system's, for each hour.
    """
    days, first_hour, row = np.unique(calendar.day.numpy(), return_index=True, return_inverse=True)
    profiles, covered = np.zeros((2, len(days), 24))
    np.add.at(profiles, (row, calendar.hour.numpy()), trips)
    covered[row, calendar.hour.numpy()] = counted
    off, weekend = calendar.off.numpy()[first_hour], calendar.weekday.numpy()[first_hour] >= 5
    whole = (covered[:, 6:22] > 0).all(axis=1)
    seen = {}
    for holiday in np.flatnonzero(off & ~weekend & whole & (profiles.sum(axis=1) >= _FEWEST_TRIPS)):
        near = whole & (np.abs(days - days[holiday]) <= _DAYS_AROUND)
        sums = np.array([profiles[holiday], profiles[near & ~off].sum(axis=0), profiles[near & weekend].sum(axis=0)])
        # Roots, because chance then disturbs every hour alike.
        own, working, resting = np.sqrt(sums / (sums.sum(axis=1, keepdims=True) + 1e-9))
        if sums.any(axis=1).all() and (contrast := (resting - working) @ (resting - working)) > 0.01:
            seen[int(days[holiday])] = float(np.clip((own - working) @ (resting - working) / contrast, 0, 1))
    return Observance(seen)
