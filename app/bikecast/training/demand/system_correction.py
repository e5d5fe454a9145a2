"""Replays the correction of the system's total on held-out hours, and fits how wide its interval must be."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bikecast.model.demand import drift, spread
from bikecast.model.demand.distribution import pinball, smooth_quantiles
from bikecast.model.demand.drift import DRIFT_HOURS, Drift
from bikecast.model.demand.recent import believable
from bikecast.model.demand.spread import LONGEST_LEAD, Spread
from bikecast.training.demand.descent import Progress, descend
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.system import SystemFit

# Mostly the day ahead, which is what dispatch plans by.
LEADS = torch.tensor([1, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 48, 96, 168, LONGEST_LEAD])
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class _Forecasts:
    """Forecasts of held-out hours at each of LEADS, as flat lists."""

    hour: Tensor
    lead: Tensor
    mean: Tensor
    unrest: Tensor


class _Replay:
    def __init__(self, examples: Examples, fit: SystemFit, coverage: Tensor) -> None:
        by_weather = drift.weather_features(fit.damped, examples.weather, examples.climate.has_temperature)
        self.features = torch.cat([torch.from_numpy(drift.calendar_features(examples.hours)), by_weather], -1)
        self.counts, self.expected, self.level = examples.counts.sum(1), fit.held_out.exp() * coverage, fit.level
        counted = torch.nonzero(coverage.any(1))[:, 0]
        self.ends = counted[counted >= min(DRIFT_HOURS - 1, int(counted[-1]))] + 1

    def forecasts(self, model: Drift, end: int) -> _Forecasts:
        """One factorisation of a window gives the forecast from every origin within it."""
        rows = slice(max(end - DRIFT_HOURS, 0), end)
        # The level is frozen where the window begins, or the correction would never meet a stale one.
        expected = self.expected[rows] * self.level[rows.start].exp()
        total, expected = believable(self.counts[rows], expected).sum(1), expected.sum(1)
        factor, news = model.whiten(self.features[rows], drift.surprise(total, expected), expected)
        target, origin = (
            torch.arange(len(news))[:, None].expand(-1, len(LEADS)),
            torch.arange(len(news))[:, None] - LEADS,
        )
        usable = (origin >= len(news) // 3) & (expected > 0)[:, None]
        target, origin = target[usable], origin[usable]
        correction = (factor * news).cumsum(1)[target, origin]
        mean = self.expected[rows][target, 0] * (self.level[rows.start] + correction).exp()
        return _Forecasts(target + rows.start, target - origin, mean, model.unrest(news, expected)[origin])


def fit_system_correction(
    examples: Examples, fit: SystemFit, coverage: Tensor, effort: float, progress: Progress
) -> tuple[Drift, Spread]:
    replay, model = _Replay(examples, fit, coverage), Drift(examples.climate.has_temperature)
    ends = replay.ends.flip(0)[:: DRIFT_HOURS // 2][: max(int(26 * effort), 2)]
    windows = [vars(replay.forecasts(model, int(end))).values() for end in ends]
    forecasts = _Forecasts(*map(torch.cat, zip(*windows, strict=True)))
    return model, _fit_spread(examples, fit, coverage, forecasts, effort, progress)


def _fit_spread(
    examples: Examples, fit: SystemFit, coverage: Tensor, forecasts: _Forecasts, effort: float, progress: Progress
) -> Spread:
    model = Spread(len(examples.climate.channels))
    hour, counts = forecasts.hour, examples.counts[..., 0].sum(1)[forecasts.hour]
    off, festive = (torch.from_numpy(flags).float()[hour] for flags in (examples.hours.off, examples.hours.festive))
    features = spread.hour_features(forecasts.lead.float(), forecasts.unrest, off, festive)
    log_total = (forecasts.mean / coverage[hour, 0].clamp(min=1e-9) + 1e-9).log()
    model.usual_log_total.fill_((examples.counts[..., 0].sum() / coverage[:, 0].sum()).log())
    if not len(hour):
        return model
    priors = [parameter.detach().clone() for parameter in model.parameters()]
    days, usual = len(hour.unique()) / 24, counts.mean() + 1e-9

    def loss() -> Tensor:
        rows = torch.randint(len(hour), (2048,))
        unknown = torch.zeros(len(model.unknown_weather), len(rows))
        dispersion = model(features[rows], log_total[rows], fit.damped[hour[rows]], unknown)
        quantiles = smooth_quantiles(forecasts.mean[rows], dispersion, _LEVELS)
        # Halfway between counting trips and counting hours, so that the night's interval is honest too.
        losses = pinball(counts[rows], quantiles, _LEVELS) / (forecasts.mean[rows] / usual + 0.05).sqrt()
        strayed = sum(((now - prior) ** 2).sum() for now, prior in zip(model.parameters(), priors, strict=True))
        return (losses.mean() + 1e-9).log() + 0.1 / days * strayed

    for _ in descend([{"params": list(model.parameters()), "lr": 0.1}], max(int(200 * effort), 60), loss, progress):
        pass
    return model
