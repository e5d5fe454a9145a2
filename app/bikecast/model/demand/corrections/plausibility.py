"""Which hours' counts can be true at all, for the system as a whole.

The system's correction believes a residual in proportion to its size, and rightly: real bad days foretell the next.
So counts that neither weather nor calendar can explain are kept from it altogether, until they have lasted.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d, pad

from bikecast.model.demand.corrections.runs import convincing_runs, day_sums, run_totals
from bikecast.model.demand.settings import DoubtSettings


class HourlyTotals(NamedTuple):
    """The trained stations together, with a row for each hour."""

    counts: Tensor
    """hours x flows, like `due`. Both are 0 where nothing is known."""
    due: Tensor
    expected: Tensor
    """The network's trips for the whole system, counted or not."""
    missing: Tensor
    """See `missing_share`."""
    damping: Tensor
    festive: Tensor
    rain_unknown: Tensor


def missing_share(counts: Tensor, expected: Tensor) -> Tensor:
    """For each hour, the share of its trips that was due where none was counted, beyond what chance leaves empty.

    Weather thins the trips out at all stations. A feed that loses some stations, or one flow, leaves holes.
    """
    counts, expected = counts.flatten(1), expected.flatten(1)
    shares = expected / expected.sum(1, keepdim=True).clamp(min=1e-9)
    # The chance of no trip under a negative binomial with a dispersion of a half: riders travel in groups.
    by_chance = (shares * (counts.sum(1, keepdim=True) / 2)).add_(1).square_().reciprocal_()
    return ((counts == 0).float().sub_(by_chance).mul_(shares)).sum(1)


class Plausibility(nn.Module):
    """The rules for the whole system. Each argument has a row for each hour."""

    settings: DoubtSettings

    def __init__(self, settings: DoubtSettings) -> None:
        super().__init__()
        self.settings = settings

    def shut_hours(self, trips: Tensor, due: Tensor) -> Tensor:
        """Marks the long runs with next to no trips. Staff move a few bikes even when the system is shut."""
        idle = trips <= self.settings.shut_share * due
        long = run_totals(due > 0, idle) >= self.settings.shut_hours
        return long & (run_totals(due, idle) >= self.settings.shut_trips)

    def forward(self, totals: HourlyTotals) -> dict[str, Tensor]:
        """Marks the hours that cannot be true, by reason. An hour has one reason at most."""
        settings, trips, due = self.settings, totals.counts.sum(1), totals.due.sum(1)
        shut = self.shut_hours(trips, due)
        counted, running = due > 0, (due > 0) & ~shut
        level = _recent_level(trips * running, due * running)

        leeway = settings.festive_factor**totals.festive * settings.unknown_rain_factor**totals.rain_unknown
        leeway = leeway * torch.exp(-settings.damping_power * totals.damping).clamp(min=settings.least_weather_factor)
        fewest = settings.lowest_share * leeway * level * due
        # Rain may keep nobody home, and a night's crowd is many times the night's usual trips.
        usual_hour = day_sums(due) / day_sums(counted).clamp(min=1)
        most = level.clamp(min=1) * (settings.highest_times * due * totals.damping.exp() + usual_hour)
        too_few = self._beyond(trips, fewest, 2 * fewest, counted, 1.0)
        too_many = self._beyond(trips, most, most / 1.5, counted, -1.0)
        # A change that lasts is believed. Its run has wide bounds, so that chance does not cut it into short ones.
        too_few = too_few & ~self._lasting(_shortfall(trips, level * due / 2) * counted, running)
        too_many = too_many & ~self._lasting(-_shortfall(trips, level * due * 1.5) * counted, running)
        holes = self._convincing((totals.missing - settings.missing_share) * trips.clamp(max=200) / 4)

        shifted = self._shifted(trips * running, due * running, totals.expected) & running
        too_few = (too_few | shut | holes) & counted & ~shifted
        return {"too_few": too_few, "too_many": too_many & counted & ~shifted & ~too_few, "shifted": shifted}

    def _beyond(self, trips: Tensor, bound: Tensor, near: Tensor, counted: Tensor, sign: float) -> Tensor:
        """Marks the runs below a bound (above it, if `sign` is -1), with the hours next to them that come `near`."""
        beyond = self._convincing(sign * _shortfall(trips, bound) * counted)
        close = self._convincing(sign * _shortfall(trips, near) * counted)
        return run_totals(beyond, beyond | close) > 0

    def _convincing(self, evidence: Tensor) -> Tensor:
        return convincing_runs(evidence, self.settings.evidence)

    def _lasting(self, evidence: Tensor, running: Tensor) -> Tensor:
        return run_totals(running, self._convincing(evidence)) >= self.settings.lasting_hours

    def _shifted(self, trips: Tensor, due: Tensor, expected: Tensor) -> Tensor:
        """Marks each stretch of 24 hours whose shape is that of the expected one, moved by whole hours."""
        hours = trips.size(0)
        source = torch.arange(hours)[:, None] - torch.arange(-12, 13)
        source = torch.where(source >= hours, source - 24, source).clamp(0, hours - 1)  # yesterday for the hours ahead
        moved = expected[source] * (due / expected)[:, None]
        # The misfit is the Kullback-Leibler divergence between the two shapes, so a day's level plays no part.
        total = day_sums(trips)[:, None].clamp(min=1e-9)
        misfit = day_sums(torch.xlogy(trips[:, None], (trips[:, None] + 1e-9) / (moved + 1e-9))) / total
        misfit = misfit - torch.log(total / day_sums(moved).clamp(min=1e-9))
        in_place, best = misfit[:, 12], misfit.amin(1)
        chance = 12 / total[:, 0]  # half of a chi-square with a degree of freedom for each hour
        usual = self.settings.usual_misfit + chance
        ends = (best < usual) & (in_place > self.settings.shifted_times * best) & (in_place > best + usual + chance)
        ends = ends & (day_sums(due > 0) >= 16)
        return max_pool1d(pad(ends.float(), [0, 23])[None], 24, 1)[0] > 0


def _shortfall(trips: Tensor, bound: Tensor) -> Tensor:
    """The Poisson evidence that the true rate is below the bound. It is negative for a count above it."""
    bound = bound.clamp(min=1e-9)
    return torch.sign(bound - trips) * (bound - trips + torch.xlogy(trips, trips / bound))


def _recent_level(trips: Tensor, due: Tensor) -> Tensor:
    """For each hour, the median of observed over expected among the seven days before it."""
    day_due = day_sums(due)
    ratio = ((day_sums(trips) + 5) / (day_due + 5)).masked_fill(day_sums(due > 0) < 12, math.nan)
    # Days without counts are taken to be like the others, or like the training data if few are known.
    usual = torch.cat([ratio[23::24], torch.ones(3)]).nanmedian()
    days_before = torch.arange(ratio.size(0))[:, None] - 1 - 24 * torch.arange(7)
    ratios = ratio[days_before.clamp(min=0)]
    return torch.where(ratios.isnan() | (days_before < 0), usual, ratios).median(1).values
