"""A station's stock as a random walk: one step down for each pickup, one step up for each return.

Within a period the number of trips is negative binomial, and the chance that a trip is a return leans one way or the
other. The two are set so that the trips, and the returns less the pickups, have the forecast's mean and variance.
Periods are independent. Averaging over the number of steps replaces a matrix exponential, for all stations at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.model.demand.distribution import smooth_quantiles

Integers = NDArray[np.int64]

_COVERED = 0.998  # of a period's possible numbers of trips
_STEP_OVERHEAD = 6_000  # a step's fixed cost, in stock levels
_CACHED_LEVELS = 16_000


@dataclass(frozen=True)
class Demand:
    """Arrays are periods x stations, and `return_chance` is periods x 2 equally likely leans x stations."""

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
        parts = flows / trips[..., None]
        spread = (torch.tensor(dispersion, dtype=torch.float32) * parts**2).sum(-1)
        # Unsure trips explain part of the net flow's variance: all of it, where bikes only leave or only come.
        lean = (spread * parts.prod(-1) / (1 + spread)).sqrt().minimum(parts.amin(-1))
        chance = torch.stack([parts[..., 1] - lean, parts[..., 1] + lean], 1)
        steps = smooth_quantiles(trips, spread, [_COVERED])[:, 0].ceil().clamp(0, 2**30) + 1
        return cls(trips, spread, chance, steps.long().numpy())

    def at(self, stations: Integers) -> "Demand":
        columns = torch.from_numpy(stations)
        arrays = (values[..., columns] for values in (self.trips, self.dispersion, self.return_chance))
        return Demand(*arrays, self.steps[:, stations])  # type: ignore[call-arg, arg-type]

    def odds(self, period: int) -> tuple[Tensor, Tensor]:
        """The chance of exactly n trips, and of more than n, as n x stations. The rare rest counts as the last n."""
        trips, dispersion = self.trips[period].double(), self.dispersion[period].double().clamp(min=1e-9)
        n = torch.arange(int(self.steps[period].max()))[:, None]
        excess = torch.log1p(trips * dispersion)
        ratios = torch.log(trips * (1 + (n - 1) * dispersion) / n) - excess
        ratios[0] = -excess / dispersion
        exactly = ratios.cumsum(0).clamp(min=-40).exp()
        more = (1 - exactly.cumsum(0)).clamp(min=0)
        return torch.cat([exactly, more[-1:]]).float(), more.float()


def walk(values: Tensor, up: Tensor, exactly: Tensor, more: Tensor) -> tuple[Tensor, Tensor]:
    """Averages `values` (levels x kinds x stations) over where a period's steps lead. The outer levels absorb.

    `up` is inner levels x leans x stations. Also gives, as leans x kinds x stations, the lowest inner level's
    value summed over the moments before each step, from which failed trips follow.
    """
    # Adding 1 keeps tiny chances from becoming subnormal numbers, which processors handle slowly.
    buffers = [(values[:, None] + 1).repeat(1, 2, 1, 1) for _ in range(2)]
    old, new = ((buffer[:-2], buffer[2:], buffer[1:-1], buffer[1]) for buffer in buffers)
    average, lowest, up = old[2] * exactly[0], torch.zeros_like(old[3]), up[:, :, None]
    for chance, reached in zip(exactly[1:].unbind(), more.unbind(), strict=True):
        lowest.addcmul_(old[3], reached)
        average.addcmul_(torch.lerp(old[0], old[1], up, out=new[2]), chance)
        old, new = new, old
    inner = (average[:, 0] + average[:, 1]).mul_(0.5).sub_(1).clamp_(0, 1)
    return torch.cat([values[:1], inner, values[-1:]]), lowest - more.sum(0)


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
