"""The failures to come at each station, by stock and time, given that vans may also come later."""

import numpy as np

from bikecast.dispatch.arrays import Integers, Reals
from bikecast.dispatch.plans.problem import Problem, Tuning
from bikecast.dispatch.walk import Future, failures_to_come, level_offsets


class Values:
    """`failures` is period boundaries x levels. Each station has levels for every number of docks asked about."""

    def __init__(self, problem: Problem, tuning: Tuning) -> None:
        self.demand = problem.demand
        self.minute_price = tuning.minute_price
        self._future = _future(problem, tuning, self.minute_price)
        self._weights = np.repeat(problem.stations.failure_weights[:, None], self.demand.trips.shape[1], axis=1)
        last = problem.boundaries.searchsorted(problem.minutes + tuning.lookahead_minutes)
        self._kept = np.arange(last + 1)
        self.failures = np.zeros((len(self._kept), 0), np.float32)
        stations = problem.stations
        self._offsets = np.full((len(stations), (stations.docks + stations.broken + stations.flat).max() + 1), -1)

    def offsets(self, stations: Integers, docks: Integers) -> Integers:
        """Returns where the levels of these stations begin, had they these docks. New ones are added to `failures`."""
        new = self._offsets[stations, docks] < 0
        if new.any():
            station, size = np.unique([stations[new], docks[new]], axis=1).copy()
            self._offsets[station, size] = self.failures.shape[1] + level_offsets(size)[:-1]
            added = failures_to_come(self.demand.at(station), size, self._weights[station], self._future, self._kept)
            self.failures = np.hstack([self.failures, added])
        offsets: Integers = self._offsets[stations, docks]
        return offsets


def _future(problem: Problem, tuning: Tuning, minute_price: float) -> Future:
    hours = np.diff(problem.boundaries) / 60
    return Future(
        discount=np.exp(-hours / tuning.fade_hours),
        visit_chance=-np.expm1(-tuning.visits_an_hour * hours) * _vans_about(problem, tuning),
        visit_price=minute_price * tuning.visit_minutes,
        bike_price=minute_price * problem.pace.minutes_per_bike * tuning.bike_share,
    )


def _vans_about(problem: Problem, tuning: Tuning) -> Reals:
    """Returns 1 for the periods at whose end vans work: in these shifts, and each day again after a rest."""
    end = max(spell.end for van in problem.vans for spell in van.spells)
    after = problem.boundaries[1:] - end
    return ((after < 0) | (after % (24 * 60) >= 60 * tuning.rest_hours)).astype(np.float64)
