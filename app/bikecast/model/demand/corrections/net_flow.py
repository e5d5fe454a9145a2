"""Each station's arrivals less departures, as its recent counts foretell them.

Two rates that are each nearly right can still differ by a wrong amount, and stock targets rest on that difference.
Counted differences are steadier than counts: riders come back, and a station holds only so many bikes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bikecast.model.demand.corrections.fading import accumulate, faded
from bikecast.model.demand.settings import NetFlowSettings


class UsualNetFlow(NamedTuple):
    """The net flow of the last weeks. Each is slots or hours x stations x 1."""

    net: Tensor
    evidence: Tensor
    """From 0 to 1."""
    system_trips: Tensor


class NetFlowFeatures(NamedTuple):
    """What the past says. A surplus is the bikes that a station gained beyond its usual ones."""

    usual: UsualNetFlow
    surplus: Tensor
    """stations x `surplus_days`."""
    surplus_by_hour: Tensor
    surplus_by_week_hour: Tensor
    day_passed: Tensor
    """The part of a day's trips that is made within 0 to 24 hours of the last count."""


def usual_in(usual: UsualNetFlow, slot: Tensor) -> UsualNetFlow:
    """The usual net flow of each hour, given its slot."""
    return UsualNetFlow(usual.net[slot], usual.evidence[slot], usual.system_trips[slot])


def scaled_net_flow(usual: UsualNetFlow, means: Tensor) -> Tensor:
    """The usual net flow, given the trained stations' means. A busier day moves more bikes, but the docks run out."""
    return usual.net * ((means.sum([-2, -1], keepdim=True) + 1) / (usual.system_trips + 1)).sqrt()


def gap_to_usual(scaled: Tensor, evidence: Tensor, means: Tensor) -> Tensor:
    """How far the net flow of `means` is from `scaled_net_flow`, as far as there is evidence for that."""
    return (scaled - means.diff()) * evidence


class NetFlowCorrection(nn.Module):
    """Adds `gap_to_usual` and `terms` to the net flow, by weights that each system learns."""

    settings: NetFlowSettings
    weights: Tensor
    lifetimes: Tensor
    surplus_days: Tensor
    release_days: Tensor

    def __init__(self, settings: NetFlowSettings, weights: Sequence[float]) -> None:
        super().__init__()
        self.settings = settings
        lifetimes = [settings.usual_hours, *(24 * days for days in (settings.same_hour_days, *settings.surplus_days))]
        self.register_buffer("weights", torch.tensor(weights))
        self.register_buffer("lifetimes", torch.tensor(lifetimes), persistent=False)
        self.register_buffer("surplus_days", torch.tensor(settings.surplus_days), persistent=False)
        self.register_buffer("release_days", torch.tensor(settings.release_days), persistent=False)

    def advance(
        self, earlier: dict[str, Tensor], counts: Tensor, exposure: Tensor, slot: Tensor, week_hour: Tensor
    ) -> dict[str, Tensor]:
        """The fading sums by name, after more hours (hours x stations x both flows). At the start `earlier` is empty.

        A surplus depends on the usual rates, which each new hour changes, so counts and exposure are summed apart.
        """
        usual, shorter = self.lifetimes[:1], self.lifetimes[1:]
        weeks = torch.tensor([168 * self.settings.same_week_hour_weeks])
        net, week_slot = counts.diff(), week_hour + 168 * (slot // 24)  # a holiday has its own rates
        return {
            "counts": accumulate(earlier.get("counts"), counts, usual, slot, 48),
            "exposure": accumulate(earlier.get("exposure"), exposure, usual, slot, 48),
            "late_net": accumulate(earlier.get("late_net"), net, shorter, slot, 48),
            "late_exposure": accumulate(earlier.get("late_exposure"), exposure, shorter, slot, 48),
            "week_net": accumulate(earlier.get("week_net"), net, weeks, week_hour, 168),
            "week_exposure": accumulate(earlier.get("week_exposure"), exposure, weeks, week_slot, 2 * 168),
        }

    def summarise(self, sums: dict[str, Tensor], last_hour_of_day: int, trained: int) -> NetFlowFeatures:
        """The features that the sums give. The first `trained` stations stand for the system."""
        covered = sums["exposure"][0]
        rates, stations = sums["counts"][0] / covered.clamp(min=1e-3), covered.size(1)
        hours = torch.minimum(covered[..., :1], covered[..., 1:])
        system_trips = rates[:, :trained].sum([1, 2], keepdim=True)
        usual = UsualNetFlow(rates.diff(), hours**2 / (hours**2 + 1), system_trips)

        gained = sums["late_net"] - (rates * sums["late_exposure"]).diff()
        gained = gained.view(-1, 2, 24, stations).sum(1)  # lifetimes x hours of the day x stations
        week_due = rates.view(2, 1, 24, stations, 2) * sums["week_exposure"].view(2, 7, 24, stations, 2)
        by_week_hour = sums["week_net"].view(168, stations) - week_due.sum(0).diff().view(168, stations)

        profile = system_trips.view(2, 24).sum(0) + 1e-3
        profile = profile / profile.sum()
        day_passed = torch.cat([torch.zeros(1), profile.roll(-last_hour_of_day - 1).cumsum(0)])
        surplus = self._surplus(gained[1:], profile, last_hour_of_day)
        # Far past what chance gives, a surplus is a crowd that left by other means, or bikes that a van will take.
        most = 2 * ((rates.sum(0).sum(-1, keepdim=True) / 2 + 4) * self.surplus_days.clamp(min=1)).sqrt()
        return NetFlowFeatures(usual, most * torch.tanh(surplus / most), gained[0], by_week_hour / 4, day_passed)

    def terms(self, features: NetFlowFeatures, week_hour: Tensor, lead: Tensor) -> Tensor:
        """The bikes that surpluses may move: hours x stations x terms. A lead of 1 is the hour after the last count."""
        days, hour = (lead.long() - 1) // 24, (lead.long() - 1) % 24
        passed = days[:, None] + features.day_passed[torch.stack([hour, hour + 1], -1)]
        released = -faded(passed[:, None] / self.release_days[:, None]).diff()[..., 0]
        by_surplus = (features.surplus[..., None] * released[:, None, None]).flatten(2)
        same_hour = features.surplus_by_hour[week_hour % 24] * faded(days[:, None] / self.settings.same_hour_days)
        return torch.cat([by_surplus, same_hour[..., None], features.surplus_by_week_hour[week_hour][..., None]], -1)

    def shift(self, terms: Tensor) -> Tensor:
        """The bikes that `terms` add to the net flow: hours x stations x 1."""
        return terms @ self.weights[1:, None]

    def adjust_net_flow(self, means: Tensor, usual: UsualNetFlow, shift: Tensor, trained: int) -> Tensor:
        """The corrected means, batch x hours x stations x flows. Each station keeps the sum of its two flows."""
        trips, own = means[..., :1] + means[..., 1:], means.diff()
        gap = gap_to_usual(scaled_net_flow(usual, means[:, :, :trained]), usual.evidence, means)
        net = own + self.weights[0] * gap + shift
        bound = torch.maximum(self.settings.most_one_sided * trips, own.abs())
        net = net.clamp(-bound, bound)
        return torch.cat([trips - net, trips + net], -1) / 2

    def _surplus(self, gained: Tensor, profile: Tensor, last_hour_of_day: int) -> Tensor:
        """Sums `gained` over the hours of the day, which faded by the clock, as if they had faded with the trips."""
        hours_ago = torch.arange(24)
        hour = (last_hour_of_day - hours_ago) % 24
        days_of_trips_ago = profile[hour].cumsum(0) - profile[hour] / 2
        factors = torch.exp((hours_ago / 24 - days_of_trips_ago) / self.surplus_days[:, None])
        return (gained[:, hour] * factors[..., None]).sum(1).T
