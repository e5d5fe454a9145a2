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
    absurd: Tensor
    """The share of the trips that was due where the count is absurd. `counts` and `due` are without those."""
    damping: Tensor
    festive: Tensor
    rain_unknown: Tensor


def missing_share(counts: Tensor, expected: Tensor) -> Tensor:
    """For each hour, the share of its trips that was due at stations that counted none, beyond chance.

    Both are hours x stations. Weather thins the trips out at all stations, but a feed that loses some leaves holes.
    """
    shares = expected / expected.sum(1, keepdim=True).clamp(min=1e-9)
    # The chance of no trip under a negative binomial with a dispersion of a third: riders travel in groups.
    by_chance = 1 / (1 + shares * (counts.sum(1, keepdim=True) / 3)) ** 3
    return (((counts == 0).float() - by_chance) * shares).sum(1)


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
        level = _recent_level(_day_ratios(trips * running, due * running))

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
        holes = self._convincing((totals.missing - settings.missing_share) * trips.clamp(max=200) / 2)
        # Every trip that begins also ends, so no weather takes one flow away and leaves the other.
        busier_flow = (totals.counts / (totals.due + 1)).amax(1, keepdim=True)
        one_sided = _shortfall(totals.counts, settings.lowest_share * busier_flow * totals.due).amax(1)
        holes = holes | self._convincing(one_sided * counted)

        shifted = self._shifted(trips * running, due * running, totals.expected) & running
        absurd = totals.absurd > 0.5
        too_few = (too_few | shut | holes) & counted & ~shifted & ~absurd
        too_many = (too_many & counted | absurd) & ~shifted & ~too_few
        return {"too_few": too_few, "too_many": too_many, "shifted": shifted}

    def level_shifts(self, counts: Tensor, due: Tensor) -> Tensor:
        """For each hour, how often so far a steep and lasting change began or ended, given the believed totals."""
        trips, due = counts.sum(1), due.sum(1)
        usual, times, counted = _usual_level(_day_ratios(trips, due)) * due, self.settings.level_shift_times, due > 0
        fallen = self._lasting(_shortfall(trips, usual / times) * counted, counted)
        risen = self._lasting(-_shortfall(trips, usual * times) * counted, counted)
        regime = risen.float() - fallen.float()
        return (regime.diff(prepend=regime[:1]) != 0).cumsum(0).float()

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


def _day_ratios(trips: Tensor, due: Tensor) -> Tensor:
    """Observed over expected in the day that ends with each hour, or NaN if most of it is unknown."""
    return ((day_sums(trips) + 5) / (day_sums(due) + 5)).masked_fill(day_sums(due > 0) < 12, math.nan)


def _usual_level(day_ratios: Tensor) -> Tensor:
    """The median day's ratio. With few days known it is 1, as in the training data."""
    return torch.cat([day_ratios[23::24], torch.ones(3)]).nanmedian()


def _recent_level(day_ratios: Tensor) -> Tensor:
    """For each hour, the median ratio of the seven days before it. A day without counts is taken as a usual one."""
    days_before = torch.arange(day_ratios.size(0))[:, None] - 1 - 24 * torch.arange(7)
    ratios = day_ratios[days_before.clamp(min=0)]
    return torch.where(ratios.isnan() | (days_before < 0), _usual_level(day_ratios), ratios).median(1).values
