"""Each station's arrivals less departures, as its recent counts foretell them.

Two rates that are each nearly right can still differ by a wrong amount, and stock targets rest on that difference.
Counted differences are steadier than counts: riders come back, and a station holds only so many bikes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from bikecast.model.demand.fading import binned, faded, fading_weights
from bikecast.model.demand.station_correction import SLOTS

_USUAL_HOURS, _SAME_HOUR_DAYS, _SAME_WEEK_HOUR_WEEKS = 500.0, 1.5, 6.0
# These days pass with the system's trips, not with the clock: a bike left at night is still there in the morning.
_SURPLUS_DAYS, _RELEASE_DAYS = (0.25, 1.0, 3.0, 12.0), (0.25, 1.0)
_MOST_ONE_SIDED = 0.9
# Where learning starts, from three cities: the weight of the usual net flow, then of each of `NetRecord.terms`.
USUAL_WEIGHTS = (0.35, -0.28, 0.1, -0.34, 0.35, -0.06, -0.1, 0.07, 0.03, 0.06, 0.08)


@dataclass(frozen=True)
class Usual:
    """The net flow of the last weeks. Arrays begin with slots or hours; the other axes are stations and one column."""

    net: Tensor
    evidence: Tensor
    """From 0 to 1."""
    system_trips: Tensor

    def at(self, slot: Tensor) -> "Usual":
        return Usual(self.net[slot], self.evidence[slot], self.system_trips[slot])

    def among(self, trips: Tensor) -> Tensor:
        """A busier day moves more bikes one way, but not in proportion: the docks run out."""
        return self.net * ((trips.sum(-2, keepdim=True) + 1) / (self.system_trips + 1)).sqrt()


@dataclass(frozen=True)
class NetRecord:
    """A surplus is the bikes that a station gained beyond its usual ones."""

    usual: Usual
    surplus: Tensor
    """stations x `_SURPLUS_DAYS`."""
    surplus_by_hour: Tensor
    surplus_by_week_hour: Tensor
    day_passed: Tensor
    """The part of a day's trips that is made within 0 to 24 hours of the last count."""

    @classmethod
    def of(cls, counts: Tensor, exposure: Tensor, slot: Tensor, week_hour: Tensor) -> "NetRecord":
        """From hours x stations x both flows."""
        lasting = _USUAL_HOURS, 24 * _SAME_HOUR_DAYS, 168 * _SAME_WEEK_HOUR_WEEKS
        fading, by_days, by_weeks = fading_weights(len(counts), lasting)
        covered = binned(exposure, slot, SLOTS, fading)
        rates, hours = binned(counts, slot, SLOTS, fading) / covered.clamp(min=1e-3), covered.amin(-1, keepdim=True)
        system_trips = rates.sum((1, 2), keepdim=True)
        gained = torch.addcmul(counts, rates[slot], exposure, value=-1).diff()[..., 0]

        hour, profile = slot % 24, system_trips.view(2, 24).sum(0) + 1e-3
        profile /= profile.sum()
        days_ago = profile[hour].flip(0).cumsum(0).flip(0) - profile[hour] / 2
        surplus = gained.T @ faded(days_ago[:, None] / torch.tensor(_SURPLUS_DAYS))
        # Far past what chance gives, a surplus is a crowd that left by other means, or bikes that a van will take.
        most = 2 * ((rates.sum((0, 2))[:, None] / 2 + 4) * torch.tensor(_SURPLUS_DAYS).clamp(min=1)).sqrt()
        return cls(
            usual=Usual(rates.diff(), hours**2 / (hours**2 + 1), system_trips),
            surplus=most * torch.tanh(surplus / most),
            surplus_by_hour=binned(gained, hour, 24, by_days),
            surplus_by_week_hour=binned(gained, week_hour, 168, by_weeks) / 4,
            day_passed=torch.cat([torch.zeros(1), profile.roll(-int(hour[-1]) - 1).cumsum(0)]),
        )

    def terms(self, week_hour: Tensor, lead: Tensor) -> Tensor:
        """hours x stations x terms, in bikes. A lead of 1 is the hour after the last count."""
        days, hour = (lead.long() - 1) // 24, (lead.long() - 1) % 24
        passed = days[:, None] + self.day_passed[torch.stack([hour, hour + 1], -1)]
        released = -faded(passed[:, None] / torch.tensor(_RELEASE_DAYS)[:, None]).diff()[..., 0]
        repeated = self.surplus_by_hour[week_hour % 24] * faded(days[:, None] / _SAME_HOUR_DAYS)
        by_surplus = (self.surplus[..., None] * released[:, None, None]).flatten(2)
        return torch.cat([by_surplus, repeated[..., None], self.surplus_by_week_hour[week_hour, :, None]], -1)

    def ahead(self, weights: Tensor, slot: Tensor, week_hour: Tensor, lead: Tensor) -> "NetFlow":
        usual = self.usual.at(slot)
        return NetFlow(usual, weights[0] * usual.evidence, self.terms(week_hour, lead) @ weights[1:, None])


@dataclass(frozen=True)
class NetFlow:
    """For some coming hours: how far to draw a forecast's net flow to the usual one, and the bikes to add to it."""

    usual: Usual
    pull: Tensor
    shift: Tensor

    def steadied(self, means: Tensor) -> Tensor:
        """`means` is batch x hours x stations x flows. Each station keeps the sum of its two flows."""
        departures, arrivals = means.split(1, -1)
        trips, own = departures + arrivals, arrivals - departures
        bound = torch.maximum(_MOST_ONE_SIDED * trips, own.abs())
        net = (torch.lerp(own, self.usual.among(trips), self.pull) + self.shift).clamp(-bound, bound)
        return torch.cat([trips - net, trips + net], -1) / 2
