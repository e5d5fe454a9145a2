"""Replays the correction of the system's total on held-out hours, and fits how wide its interval must be."""

from typing import NamedTuple

import torch
from torch import Tensor

from bikecast.model.demand.corrections.dispersion import DispersionModel
from bikecast.model.demand.corrections.screening import Screening
from bikecast.model.demand.corrections.system import SystemCorrection
from bikecast.model.demand.distribution import pinball, smooth_quantiles
from bikecast.model.demand.settings import DemandSettings
from bikecast.progress import Progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.system import SystemFit

# Mostly the day ahead, which is what dispatch plans by.
LEADS = torch.tensor([1, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 48, 96, 168, 336])
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


class HeldOutForecasts(NamedTuple):
    """Forecasts of the first flow in held-out hours, at each of LEADS, as flat lists."""

    hour: Tensor
    lead: Tensor
    mean: Tensor
    volatility: Tensor


class CorrectionReplay:
    """The system's counts, beside what the members that did not learn them expected."""

    def __init__(self, examples: Examples, fit: SystemFit, coverage: Tensor, settings: DemandSettings) -> None:
        encoder = examples.weather_encoder
        self.has_temperature = "temperature" in encoder.names
        self.correction = SystemCorrection(settings.system, settings.prior(self.has_temperature))
        temperature = encoder.column(examples.weather, "temperature")
        self.counts, self._features = (
            examples.counts.sum(1),
            self.correction.features(examples.calendar, fit.damping, temperature),
        )
        self._expected, self._level = fit.held_out.exp() * coverage, fit.level
        self._screening, self._window_hours = Screening(settings.screening), settings.system.window_hours
        counted = torch.nonzero(coverage.any(1))[:, 0]
        ends = counted[counted >= min(self._window_hours - 1, int(counted[-1]))] + 1
        self.ends: list[int] = ends.flip(0)[:: self._window_hours // 2].tolist()
        """The ends of windows that overlap by half, the latest first."""

    def forecasts(self, correction: SystemCorrection, end: int) -> HeldOutForecasts:
        """Returns the forecasts from every origin in the window up to `end`. One factorisation gives them all."""
        rows = slice(max(end - self._window_hours, 0), end)
        # The level is frozen where the window begins, or the correction would never meet a stale one.
        expected = self._expected[rows] * self._level[rows.start].exp()
        counts, due = self._screening.cap_outliers(self.counts[rows], expected)[0].sum(1), expected.sum(1)
        history = correction.advance(None, self._features[rows])
        factor, innovations, leftovers = correction.whiten(history, counts, due)
        target = torch.arange(len(due))[:, None].expand(-1, len(LEADS))
        origin = target - LEADS
        usable = (origin >= len(due) // 3) & (due > 0)[:, None]
        target, origin = target[usable], origin[usable]
        lingering = correction.lingering(leftovers[origin], target - origin)
        mean = expected[target, 0] * ((factor * innovations).cumsum(1)[target, origin] + lingering).exp()
        volatility = correction.volatility(innovations, due)[origin]
        return HeldOutForecasts(target + rows.start, target - origin, mean, volatility)


def fit_system_correction(
    examples: Examples, fit: SystemFit, coverage: Tensor, settings: DemandSettings, effort: float, progress: Progress
) -> tuple[SystemCorrection, DispersionModel]:
    """Returns the system's correction, and the dispersion that its held-out errors call for."""
    replay = CorrectionReplay(examples, fit, coverage, settings)
    windows = [replay.forecasts(replay.correction, end) for end in replay.ends[: max(int(26 * effort), 2)]]
    forecasts = HeldOutForecasts(*map(torch.cat, zip(*windows, strict=True)))
    dispersion = DispersionModel(settings.dispersion, len(examples.weather_encoder.channels))
    dispersion.usual_log_total.fill_((replay.counts[:, 0].sum() / coverage[:, 0].sum()).log())
    if len(hour := forecasts.hour):
        log_total = (forecasts.mean / coverage[hour, 0].clamp(min=1e-9) + 1e-9).log()
        calendar = examples.calendar
        features = dispersion.hour_features(
            forecasts.lead.float(), forecasts.volatility, calendar.off[hour], calendar.festive[hour]
        )
        inputs = features, log_total, fit.damping[hour]
        _fit_dispersion(dispersion, inputs, forecasts, replay.counts[hour, 0], effort, progress)
    return replay.correction, dispersion


def _fit_dispersion(
    model: DispersionModel,
    inputs: tuple[Tensor, ...],
    forecasts: HeldOutForecasts,
    counts: Tensor,
    effort: float,
    progress: Progress,
) -> None:
    """Lowers the quantile loss of the forecasts. With few days, the weights stay near where they started."""
    priors = [parameter.detach().clone() for parameter in model.parameters()]
    days, usual = len(forecasts.hour.unique()) / 24, counts.mean() + 1e-9

    def loss() -> Tensor:
        rows = torch.randint(len(counts), (2048,))
        none_unknown = torch.zeros(len(model.unknown_weather), len(rows))
        dispersion = model(*(values[rows] for values in inputs), none_unknown)
        quantiles = smooth_quantiles(forecasts.mean[rows], dispersion, _LEVELS)
        # Halfway between counting trips and counting hours, so that the night's interval is honest too.
        losses = pinball(counts[rows], quantiles, _LEVELS) / (forecasts.mean[rows] / usual + 0.05).sqrt()
        strayed = sum(((now - prior) ** 2).sum() for now, prior in zip(model.parameters(), priors, strict=True))
        return (losses.mean() + 1e-9).log() + 0.1 / days * strayed

    for _ in descend([{"params": list(model.parameters()), "lr": 0.1}], max(int(200 * effort), 60), loss, progress):
        pass
