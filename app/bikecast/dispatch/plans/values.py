"""The failures to come at each station, by stock and time, given that vans will also come later.

Later visits are not routed. Each station may buy one now and then, and the price of a van's minute is set for each
time of day so that the stations together buy about the minutes that the vans have. A stop that can wait for a quiet
hour is then worth little now, and one that prepares for a rush hour is worth much.
"""

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.dispatch.plans.problem import RoutingProblem, Tuning
from bikecast.dispatch.walk import Future, certain_stock, failures_to_come, level_offsets, stock_to_come

_SAMPLED_STATIONS = 96  # enough to set prices by
_FIRST_PRICE = 0.15  # failed trips a minute
_PRICE_ROUNDS, _PRICE_STEP = 3, 0.5
_PRICE_SMOOTHING_MINUTES = 120
_PRICED_MINUTES = 30 * 60  # nearer to the forecast's end, stations buy too little to go by
_LONGEST_DETOUR_MINUTES = 60


class Values:
    """`failures` is period boundaries x levels. Each station has levels for every number of docks asked about."""

    def __init__(self, problem: RoutingProblem, tuning: Tuning) -> None:
        self._problem, self._tuning, stations = problem, tuning, problem.stations
        self._minutes = np.diff(problem.boundaries)
        self._weights = np.repeat(stations.failure_weights[:, None], len(self._minutes), axis=1)
        self._vans = _vans_at_work(problem, tuning)
        # Spread evenly from the quietest station to the busiest.
        count = min(len(stations), _SAMPLED_STATIONS)
        ranks = (2 * np.arange(count) + 1) * len(stations) // (2 * count)
        sample = problem.demand.trips.sum(axis=1).argsort(kind="stable")[ranks]
        self._visit_minutes = _visit_minutes(problem, tuning, sample)
        self.minute_prices = tuning.price_markup * self._clearing_prices(sample)
        """For each period, in failed trips."""
        self._kept = np.arange(problem.boundaries.searchsorted(problem.minutes + tuning.lookahead_minutes) + 1)
        self.failures = np.zeros((len(self._kept), 0), np.float32)
        self._offsets = np.full((len(stations), stations.all_docks.max() + 1), -1)

    def offsets(self, stations: Integers, docks: Integers) -> Integers:
        """Returns where the levels of these stations begin, had they these docks. New ones are added to `failures`."""
        new = self._offsets[stations, docks] < 0
        if new.any():
            station, size = np.unique([stations[new], docks[new]], axis=1).copy()
            self._offsets[station, size] = self.failures.shape[1] + level_offsets(size)[:-1]
            demand, future = self._problem.demand.at(station), self._future(station, self.minute_prices)
            added = failures_to_come(demand, size, self._weights[station], future, self._kept)
            self.failures = np.hstack([self.failures, added])
        offsets: Integers = self._offsets[stations, docks]
        return offsets

    def _clearing_prices(self, sample: Integers) -> Reals:
        """Returns the price of a minute, by period, at which the sample buys its share of the vans' time."""
        problem, stations = self._problem, self._problem.stations
        ends, boundaries = problem.boundaries[1:], np.arange(len(problem.boundaries))
        nearness = np.exp(-0.5 * ((ends[:, None] - ends) / _PRICE_SMOOTHING_MINUTES) ** 2) * (ends < _PRICED_MINUTES)
        on_offer = nearness @ (self._vans * self._minutes) * len(sample) / len(stations)
        demand, docks = problem.demand.at(sample), stations.docks[sample]
        offsets = level_offsets(docks)
        now = certain_stock(offsets, stations.bikes[sample])
        prices = np.full(len(ends), _FIRST_PRICE)
        for _ in range(_PRICE_ROUNDS):
            future = self._future(sample, prices)
            failures = failures_to_come(demand, docks, self._weights[sample], future, boundaries)
            _, figures = stock_to_come(demand, docks, offsets, now, offers=(future, failures))
            bought = figures.visits @ self._visit_minutes[sample]
            bought += problem.pace.minutes_per_bike * figures.bikes_moved.sum(axis=1)
            prices *= np.clip((nearness @ bought + 1e-9) / (on_offer + 1e-9), 0.2, 5) ** _PRICE_STEP
        return prices

    def _future(self, stations: Integers, minute_prices: Reals) -> Future:
        problem, tuning, hours = self._problem, self._tuning, self._minutes / 60
        per_minute = minute_prices + problem.costs.per_minute
        return Future(
            discount=np.exp(-hours / tuning.fade_hours),
            visit_chance=-np.expm1(-tuning.offers_an_hour * hours) * (self._vans > 0),
            visit_price=problem.costs.per_stop + np.outer(self._visit_minutes[stations], per_minute),
            bike_price=per_minute * problem.pace.minutes_per_bike * tuning.bike_markup,
        )


def _vans_at_work(problem: RoutingProblem, tuning: Tuning) -> Reals:
    """Counts the vans at each period's end: in the shifts asked about, and each day again after a rest."""
    ends = problem.boundaries[1:]
    vans = np.zeros(len(ends))
    for van in problem.vans:
        if van.spells:
            since_shift = ends - van.spells[-1].end
            in_shift = (ends >= van.spells[0].begin) & (since_shift < 0)
            vans += in_shift | ((since_shift > 0) & (since_shift % (24 * 60) >= 60 * tuning.rest_hours))
    return vans


def _visit_minutes(problem: RoutingProblem, tuning: Tuning, sample: Integers) -> Reals:
    """Returns what a visit to each station takes before any bike is moved: the stop, and a drive from nearby."""
    drives = np.sort(problem.travel.minutes(sample, np.arange(len(problem.stations))), axis=0)
    nearby = max(2, round(tuning.nearby_stations * len(sample) / len(problem.stations)))
    minutes: Reals = problem.pace.stop_minutes + drives[:nearby].clip(max=_LONGEST_DETOUR_MINUTES).mean(axis=0)
    return minutes
