"""Each station's recent arrivals less departures, which a forecast's own difference is drawn towards.

Two rates that are each nearly right can still differ by a wrong amount, and stock targets rest on that difference.
Counted differences are steadier than counts: a station holds only so many bikes, so their errors cancel over a day.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from bikecast.model.demand.station_correction import SLOTS, binned, fading_weights

_FADING_HOURS = 400.0
_WEIGHT = 0.4
_MOST_ONE_SIDED = 0.9


@dataclass(frozen=True)
class NetFlow:
    """Arrays begin with slots or hours. The others are stations and one column."""

    net: Tensor
    weight: Tensor
    system_trips: Tensor

    @classmethod
    def of(cls, counts: Tensor, exposure: Tensor, slot: Tensor) -> "NetFlow":
        """From hours x stations x both flows."""
        fading = fading_weights(len(counts), (_FADING_HOURS,))[0]
        covered = binned(exposure, slot, SLOTS, fading)
        rates, hours = binned(counts, slot, SLOTS, fading) / covered.clamp(min=1e-3), covered.amin(-1, keepdim=True)
        return cls(rates.diff(), _WEIGHT * hours**2 / (hours**2 + 1), rates.sum((1, 2), keepdim=True))

    def at(self, slot: Tensor) -> "NetFlow":
        return NetFlow(self.net[slot], self.weight[slot], self.system_trips[slot])

    def steadied(self, means: Tensor) -> Tensor:
        """`means` is batch x hours x stations x flows. Each station keeps the sum of its two flows."""
        departures, arrivals = means.split(1, -1)
        trips = departures + arrivals
        # A busier day moves more bikes one way, but not in proportion: the docks run out.
        usual = self.net * ((trips.sum(2, keepdim=True) + 1) / (self.system_trips + 1)).sqrt()
        bound = torch.maximum(_MOST_ONE_SIDED * trips, (arrivals - departures).abs())
        net = torch.lerp(arrivals - departures, usual, self.weight).clamp(-bound, bound)
        return torch.cat([trips - net, trips + net], -1) / 2
