"""A station's stock as a random walk: one step down for each pickup, one step up for each return.

A station's two flows are busy and slack together, so within a period they share one unknown factor, which has the
forecast's dispersion. The number of trips is then negative binomial, and each is a return with a known chance.
Periods are independent. Averaging over the number of steps replaces a matrix exponential, for all stations at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.model.demand.distribution import smooth_quantiles

Integers = NDArray[np.int64]

_COVERED = 0.995  # of a period's possible numbers of trips
_STEP_OVERHEAD = 6_000  # a step's fixed cost, in stock levels
_CACHED_LEVELS = 16_000


@dataclass(frozen=True)
class Demand:
    """Arrays are periods x stations."""

    trips: Tensor
    dispersion: Tensor
    return_chance: Tensor
    steps: Integers
    """The most trips worth following."""

    @classmethod
    def of(cls, mean: Floats, dispersion: Floats) -> Self:
        """From periods x stations x (departures, arrivals), as a forecast gives them."""
        flows = torch.tensor(mean, dtype=torch.float32).clamp(min=1e-9)
        trips = flows.sum(-1)
        shared = ((torch.tensor(dispersion, dtype=torch.float32) * flows).sum(-1) / trips).clamp(min=1e-6)
        steps = smooth_quantiles(trips, shared, [_COVERED])[:, 0].ceil().clamp(0, 2**30) + 1
        return cls(trips, shared, flows[..., 1] / trips, steps.long().numpy())

    def at(self, stations: Integers) -> "Demand":
        rows = torch.from_numpy(stations)
        return Demand(
            self.trips[:, rows], self.dispersion[:, rows], self.return_chance[:, rows], self.steps[:, stations]
        )

    def odds(self, period: int) -> "Odds":
        trips, dispersion = self.trips[period], self.dispersion[period]
        n = torch.arange(float(self.steps[period].max()))[:, None]
        excess = trips * dispersion
        ratios = torch.addcmul(trips / (1 + excess), n - 1, excess / (1 + excess)).div_(n).log_()
        ratios[0] = -torch.log1p(excess) / dispersion
        exactly = ratios.cumsum_(0).clamp_(min=-40).exp_()
        more = (1 - exactly.cumsum(0)).clamp_(min=0)
        return Odds((*exactly.unbind(), more[-1]), more.unbind(), more.sum(0))


class Odds(NamedTuple):
    """For each n, each station's chance of exactly n trips in a period, and of more. The last n takes the rest."""

    exactly: tuple[Tensor, ...]
    more: tuple[Tensor, ...]
    trips: Tensor


def walk(values: Tensor, up: Tensor, odds: Odds) -> tuple[Tensor, Tensor]:
    """Averages `values` (... x levels x stations) over where a period's steps lead. The outer levels absorb.

    `up` is the chance of a step up from each inner level. Also gives the lowest inner level's value summed over the
    moments before each step, from which failed trips follow.
    """
    # Adding 1 keeps tiny chances from becoming subnormal numbers, which processors handle slowly.
    old, new = (
        (buffer[..., :-2, :], buffer[..., 2:, :], buffer[..., 1:-1, :], buffer[..., 1, :])
        for buffer in (values + 1, values + 1)
    )
    after, lowest = values + 1, torch.zeros_like(old[3])
    average = after[..., 1:-1, :].mul_(odds.exactly[0])
    for exactly, more in zip(odds.exactly[1:], odds.more, strict=True):
        lowest.addcmul_(old[3], more)
        average.addcmul_(torch.lerp(old[0], old[1], up, out=new[2]), exactly)
        old, new = new, old
    return after.sub_(1).clamp_(0, 1), lowest.sub_(odds.trips)


def work(steps: Integers, docks: Integers) -> int:
    """What it costs to walk these stations together: each goes as far as the busiest, on as many levels."""
    return int(steps.max(axis=1).sum()) * (_STEP_OVERHEAD + len(docks) * (int(docks.max()) + 2))


def alike(steps: Integers, docks: Integers, stations: Integers) -> Iterator[Integers]:
    """Splits `stations` into groups that are quick to walk together."""

    def cost(*groups: Integers) -> int:
        return sum(work(steps[:, group], docks[group]) for group in groups)

    if len(stations) > 1:
        orders = (stations[key.argsort()] for key in (docks[stations], steps[:, stations].sum(axis=0)))
        cuts = {len(stations) // 2, len(stations) * 7 // 8, len(stations) - 1}
        best = min((np.split(order, [cut]) for order in orders for cut in cuts), key=lambda pair: cost(*pair))
        if cost(*best) < cost(stations) or len(stations) * docks[stations].max() > 4 * _CACHED_LEVELS:
            for group in best:
                yield from alike(steps, docks, group)
            return
    yield stations
