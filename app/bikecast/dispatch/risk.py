"""What each starting stock leads to (Raviv and Kolka's dissatisfaction function), and where the stock is heading."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.dispatch.walk import Demand, Integers, alike, walk, work
from bikecast.errors import TooLargeError

MAX_DOCKS = 500
MAX_WORK = 5_000_000_000  # some seconds: two weeks for 3,000 busy stations
_SAME_FAILURES = 0.002


@dataclass(frozen=True)
class Curves:
    """A last axis of 2 is (pickups, returns)."""

    docks: Integers
    failures: Floats
    """stations x starting stock x 2: the expected failed trips. Infinite past a station's docks."""
    worth: Floats
    """stations x stock x 2, at the start of the `lead` period: the chance that one more bike saves a pickup, and that
    it blocks a return. Its stock axis starts at -1 and ends at the most docks."""

    def targets(self, return_weight: float = 1.0) -> Integers:
        """The best stock; of several that are as good, the middle one."""
        cost = self.failures[..., 0] + return_weight * self.failures[..., 1]
        good = cost <= cost.min(axis=1, keepdims=True) + _SAME_FAILURES * min(return_weight, 1)
        middle: Integers = good.argmax(axis=1) + (good.sum(axis=1) - 1) // 2
        return middle

    def safe_ranges(self, trips: Floats, service_level: float) -> tuple[Integers, Integers]:
        """The lowest and highest stock that serve that share of `trips` (stations x 2). Low > high if none does."""
        enough = self.failures <= (1 - service_level) * trips[:, None] + _SAME_FAILURES
        return self.docks + 1 - enough[..., 0].sum(axis=1), enough[..., 1].sum(axis=1) - 1


@dataclass(frozen=True)
class Course:
    """What becomes of the present stock. Arrays begin with periods x stations."""

    empty: Floats
    """The chance at the period's end, like `full`."""
    full: Floats
    failures: Floats
    """x (pickups, returns)."""
    stock_at_lead: Floats
    """stations x stock: the chances at the start of the `lead` period."""


class Risk:
    """Stations with `docks` usable docks, under a demand."""

    def __init__(self, demand: Demand, docks: Integers) -> None:
        self.docks, self.periods, self._levels = docks, len(demand.trips), int(docks.max()) + 1
        groups = list(alike(demand.steps, docks, np.arange(len(docks))))
        if sum(work(demand.steps[:, group], docks[group]) for group in groups) > MAX_WORK:
            raise TooLargeError("too many trips and docks to follow over so many hours; ask for fewer hours", "hours")
        self._groups = [(group, _Group(demand.at(group), torch.from_numpy(docks[group]))) for group in groups]

    def curves(self, lead: int = 0) -> Curves:
        failures = np.zeros((len(self.docks), self._levels, 2), np.float32)
        worth = np.tile(np.array([0, 1], np.float32), (len(self.docks), self._levels + 1, 1))
        for stations, group in self._groups:
            for whole, part in zip((failures, worth), group.backward(lead), strict=True):
                whole[stations, : part.size(1)] = part.numpy().T
        failures[np.arange(self._levels) > self.docks[:, None]] = np.inf
        return Curves(self.docks, failures, worth)

    def course(self, bikes: Integers, delivered: Integers, lead: int = 0) -> Course:
        """`delivered` is periods x stations: the bikes that vans add, or take, at each period's start."""
        hourly = np.zeros((self.periods, len(self.docks), 4), np.float32)
        stock = np.zeros((len(self.docks), self._levels), np.float32)
        for stations, group in self._groups:
            figures, chances = group.forward(torch.from_numpy(bikes[stations]), delivered[:, stations], lead)
            hourly[:, stations], stock[stations, : len(chances)] = figures.numpy(), chances.T.numpy()
        return Course(hourly[..., 0], hourly[..., 1], hourly[..., 2:], stock)


class _Group:
    """Both directions follow chances whose ends absorb, so stations of unlike size need no boundary of their own."""

    def __init__(self, demand: Demand, docks: Tensor) -> None:
        self.chance, self.docks = demand.return_chance, docks
        self.odds = [demand.odds(period) for period in range(len(self.chance))]
        self.trips = torch.stack([odds.trips for odds in self.odds])
        self.level = torch.arange(-1, int(docks.max()) + 1)[:, None]
        self.outside = (self.level >= docks).float()

    def _walk(self, values: Tensor, period: int, up: Tensor) -> tuple[Tensor, Tensor]:
        # Past a station's docks a step always goes up, where nothing ever changes.
        return walk(values, self.outside[1:-1].maximum(up), self.odds[period])

    def backward(self, lead: int) -> tuple[Tensor, Tensor]:
        """Failures by stock, and a bike's worth, as 2 x levels x stations.

        Two walks that start a bike apart meet when the lower fails a pickup or the higher fails a return.
        """
        worth = at_lead = torch.stack([(self.level < 0).expand_as(self.outside), self.outside])
        when_empty = torch.zeros(2, len(self.docks))
        for period in reversed(range(len(self.chance))):
            worth, lowest = self._walk(worth, period, self.chance[period])
            when_empty.addcmul_(lowest, self.chance[period])
            at_lead = worth if period == lead else at_lead
        failures = torch.cat([when_empty[:, None], worth[:, 1:-1]], 1).cumsum(1)
        failures[0] = ((1 - self.chance) * self.trips).sum(0) - failures[0]
        return failures.clamp(min=0), at_lead

    def forward(self, bikes: Tensor, delivered: Integers, lead: int) -> tuple[Tensor, Tensor]:
        """Periods x stations x (empty, full, failed pickups, failed returns), and the stock's chances at `lead`."""
        at_most = at_lead = (self.level >= bikes).float()
        down, figures = 1 - self.chance, list[Tensor]()
        for period, van in enumerate(torch.from_numpy(delivered[: len(down)])):
            if van.any():
                moved = at_most.gather(0, (self.level + 1 - van).clamp(0, len(at_most) - 1))
                at_most = self.outside.maximum(moved * (self.level >= 0))
            before, at_lead = at_most, at_most if period == lead else at_lead
            at_most, lowest = self._walk(at_most, period, down[period])
            figures += at_most[1], at_most.gather(0, self.docks[None])[0], lowest, (at_most - before).sum(0)
        empty, not_full, lowest, fall = torch.stack(figures).view(len(down), 4, -1).unbind(1)
        # Whatever of the net flow did not change the stock must have failed.
        pickups, net = down * lowest, (self.chance - down) * self.trips
        course = torch.stack([empty, 1 - not_full, pickups, pickups + net + fall], -1)
        return course.clamp(min=0), at_lead.diff(dim=0).clamp(min=0)
