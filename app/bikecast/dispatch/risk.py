"""What each starting stock leads to (Raviv and Kolka's dissatisfaction function), and where the stock is heading."""

from dataclasses import dataclass

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.data.history import Floats
from bikecast.dispatch.demand import Demand
from bikecast.dispatch.walk import Future, certain_stock, failures_to_come, level_offsets, stock_to_come

_SAME_FAILURES = 0.002


@dataclass(frozen=True)
class FailureCurves:
    """Expected failed trips by stock. A last axis of 2 is (pickups, returns)."""

    docks: Integers
    unlimited: Integers
    """The stations at which no return can fail."""
    failures: Floats
    """stations x starting stock x 2. Infinite past a station's docks."""
    worth: Floats
    """stations x stock x 2, at the start of the `lead` period: the chance that one more bike saves a pickup, and that
    it blocks a return. Its stock axis starts at -1 and ends at the most docks."""

    def targets(self, return_weight: float = 1.0) -> Integers:
        """Returns the best stock: the middle one of several as good, or the lowest where there is no limit."""
        cost = self.failures[..., 0] + return_weight * self.failures[..., 1]
        good = cost <= cost.min(axis=1, keepdims=True) + _SAME_FAILURES * min(return_weight, 1)
        halfway = (good.sum(axis=1) - 1) // 2
        halfway[self.unlimited] = 0
        targets: Integers = good.argmax(axis=1) + halfway
        return targets

    def safe_ranges(self, trips: Floats, service_level: float) -> tuple[Integers, Integers]:
        """Returns the lowest and highest stock that serve that share of `trips` (stations x 2). Low > high if none."""
        enough = self.failures <= (1 - service_level) * trips[:, None] + _SAME_FAILURES
        return self.docks + 1 - enough[..., 0].sum(axis=1), enough[..., 1].sum(axis=1) - 1


@dataclass(frozen=True)
class StockTrajectory:
    """What becomes of the present stock. Arrays begin with periods x stations."""

    empty: Floats
    """The chance at the period's end, like `full`."""
    full: Floats
    failures: Floats
    """x (pickups, returns)."""
    stock_at_lead: Floats
    """stations x stock: the chances at the start of the `lead` period."""


class Risk:
    """Stations with `docks` usable docks, under a demand. Those that are `unlimited` take every return."""

    def __init__(self, demand: Demand, docks: Integers, unlimited: Integers | None = None) -> None:
        demand.check_work(docks)
        self.docks, self.periods = docks, demand.trips.shape[1]
        self._demand, self._offsets = demand, level_offsets(docks)
        self._unlimited = np.zeros(0, np.int64) if unlimited is None else unlimited
        self._possible = np.arange(docks.max() + 1) <= docks[:, None]

    def curves(self, lead: int = 0) -> FailureCurves:
        """Returns the failures over all periods by starting stock, and a bike's worth at the `lead` period."""
        kept = np.unique([0, lead])
        # kept x stations x stock x 2
        failures = np.zeros((len(kept), *self._possible.shape, 2), np.float32)
        for kind in range(2):
            weights = np.zeros((*self._demand.trips.shape, 2))
            weights[..., kind] = 1
            weights[self._unlimited, :, 1] = 0
            levels = failures_to_come(self._demand, self.docks, weights, Future.without_vans(self._demand), kept)
            failures[:, self._possible, kind] = levels

        worth = np.zeros((len(self.docks), failures.shape[2] + 1, 2), np.float32)
        worth[:, 0] = 1, 0
        worth[:, 1:-1] = (np.diff(failures[-1], axis=1) * [-1, 1]).clip(0, 1)
        worth[np.arange(-1, failures.shape[2]) >= self.docks[:, None]] = 0, 1
        failures[0, ~self._possible] = np.inf
        return FailureCurves(self.docks, self._unlimited, failures[0], worth)

    def trajectory(self, bikes: Integers, delivered: Integers, lead: int = 0) -> StockTrajectory:
        """Follows the present `bikes`. `delivered` is periods x stations: what vans add at each period's start."""
        now = certain_stock(self._offsets, bikes)
        by_station = delivered[: self.periods, : len(self.docks)].T
        later, figures = stock_to_come(self._demand, self.docks, self._offsets, now, by_station, np.array([lead]))
        figures.full[:, self._unlimited] = figures.failed_returns[:, self._unlimited] = 0
        at_lead = np.zeros(self._possible.shape, np.float32)
        at_lead[self._possible] = later[0]
        failures = np.stack([figures.failed_pickups, figures.failed_returns], axis=-1)
        return StockTrajectory(figures.empty, figures.full, failures, at_lead)
