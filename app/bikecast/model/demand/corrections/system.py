"""How the whole system has lately strayed from what the network expected, and how long that will last.

The log of observed over expected is a regression on a few features of the hour (its time of day, the kind of day, the
rain). Each coefficient is a sum of parts that fade at different speeds, so this is a Gaussian process: a residual that
has lasted two hours is soon forgotten, and one that came back every morning for weeks stays.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.linalg import cholesky, solve_triangular
from torch.nn.functional import one_hot

from bikecast.model.demand.corrections.fading import faded, fading_weights
from bikecast.model.demand.inputs.calendar import Calendar, waves
from bikecast.model.demand.settings import ResidualPrior, SystemSettings


class SystemHistory(NamedTuple):
    """The last hours that the process reads, whatever their counts."""

    features: Tensor
    """hours x features."""
    covariance: Tensor
    """hours x hours, without noise. Only its lower triangle holds."""


class Innovations(NamedTuple):
    """What each hour showed that the hours before it had not."""

    factor: Tensor
    """The Cholesky factor of the hours' covariance."""
    whitened: Tensor
    leftovers: Tensor
    """The part of each hour's residual that was at first put down to noise other than chance."""


class SystemPosterior(NamedTuple):
    """What the process has learned by the last hour."""

    coefficients: Tensor
    """lifetimes x features."""
    leftover: Tensor
    """See `Innovations.leftovers`."""
    volatility: Tensor
    balance: Tensor
    """For each flow, the log of how far it ran above the other. Stock targets rest on their difference."""
    covariance: Tensor
    """features x features: how unsure the lasting coefficients are, as far as that is down to the model's youth."""


class SystemOffsets(NamedTuple):
    """The correction of some coming hours, before their weather is known. Each has a row for each hour."""

    by_calendar: Tensor
    """hours x flows."""
    per_damping: Tensor
    per_temperature: Tensor
    dispersion: Tensor
    """What is added to the system's dispersion while the correction still has much to learn."""


def calendar_features(calendar: Calendar) -> dict[str, Tensor]:
    """The groups of features that the calendar gives, each hours x features. A prior has a row for each group."""
    hour, constant = one_hot(calendar.hour, 24).float(), torch.ones(calendar.hour.size(0), 1)
    smooth = torch.stack(list(waves("day", calendar.hour / 24, 3).values()), -1)
    level_and_smooth, off = torch.cat([constant, smooth], -1), calendar.off[:, None]
    return {
        "level": constant,
        "hour": hour,
        "time_of_day": smooth[:, :4],
        "hour_by_kind_of_day": torch.cat([hour * off, hour * ~off], -1),
        "time_by_kind_of_day": torch.cat([level_and_smooth * off, level_and_smooth * ~off], -1),
        "weekday": one_hot(calendar.weekday, 7).float(),
        "festive": calendar.festive[:, None].float(),
    }


def log_residual(counts: Tensor, expected: Tensor) -> Tensor:
    """The log of observed over expected, padded and corrected so that small counts, 0 included, leave it unbiased."""
    padded = expected + 2
    return (torch.log((counts + 2) / padded) + expected / (2 * padded**2)) * padded / expected.clamp(min=0.1)


class SystemCorrection(nn.Module):
    """The Gaussian process. Its features are `calendar_features`, then the damping and the temperature."""

    settings: SystemSettings
    lifetimes: Tensor
    deviations: Tensor
    group_of_feature: Tensor
    noise: Tensor
    persistence: Tensor

    def __init__(self, settings: SystemSettings, prior: ResidualPrior) -> None:
        super().__init__()
        one_hour = Calendar(*(torch.zeros(1, dtype=kind) for kind in 3 * [torch.int64] + 3 * [torch.bool]))
        sizes = {group: values.size(1) for group, values in calendar_features(one_hour).items()}
        self.settings, self.groups, self.causes = settings, [*sizes, "damping", "temperature"], list(prior.noise)
        # The more counts training had, the more of the coefficients' uncertainty is in the dispersion that it fitted.
        self.unsure_share = settings.youth**2
        groups = [position for position, group in enumerate(self.groups) for _ in range(sizes.get(group, 1))]
        self.register_buffer("group_of_feature", torch.tensor(groups))
        self.register_buffer("lifetimes", torch.tensor(settings.lifetimes))
        self.register_buffer("deviations", torch.tensor([prior.deviations[group] for group in self.groups]))
        self.register_buffer("noise", torch.tensor(list(prior.noise.values())))
        self.register_buffer("persistence", torch.tensor(prior.persistence), persistent=False)

    def features(self, calendar: Calendar, damping: Tensor, temperature: Tensor) -> Tensor:
        """Each hour's features, given the network's damping and its scaled temperature in each hour."""
        groups = calendar_features(calendar)
        groups["damping"], groups["temperature"] = -damping[:, None], temperature[:, None]
        return torch.cat([groups[name] for name in self.groups], -1)

    def advance(self, earlier: SystemHistory | None, features: Tensor) -> SystemHistory:
        """The history after hours with these features. Only their rows of the covariance are worked out."""
        new = features[-self.settings.window_hours :]
        old = 0 if earlier is None else min(self.settings.window_hours - new.size(0), earlier.features.size(0))
        size = old + new.size(0)
        features, covariance = new, torch.zeros(size, size)
        if earlier is not None and old > 0:
            features = torch.cat([earlier.features[-old:], new])
            covariance[:old, :old] = earlier.covariance[-old:, -old:]
        lags, variances = torch.arange(size - 1, -size, -1).abs(), self._variances()
        for speed in range(variances.size(0)):
            # Row i holds the lags i, i - 1, ..., 0, 1, ...
            by_lag = faded(lags / self.lifetimes[speed]).unfold(0, size, 1)[: new.size(0)].flip(0)
            covariance[old:].addcmul_((new * variances[speed]) @ features.T, by_lag)
        return SystemHistory(features, covariance)

    def whiten(self, history: SystemHistory, counts: Tensor, expected: Tensor) -> Innovations:
        """Runs the process through the hours. 0 `expected` is unknown."""
        hours, residuals = torch.arange(counts.size(0)), log_residual(counts, expected)
        last_three = torch.stack([residuals[(hours - lag).clamp(min=0)] for lag in range(3)])
        causes = {
            "constant": torch.ones_like(residuals),
            "chance": 1 / (expected + 1e-4),
            "damping": self._of_group(history.features, "damping") ** 2,
            "jump": (residuals - last_three.median(0).values) ** 2,
        }
        noise = self.noise @ torch.stack([causes[name] for name in self.causes])
        factor = cholesky(history.covariance + torch.diag(noise))
        whitened = solve_triangular(factor, residuals[:, None], upper=False)[:, 0]
        not_chance = (noise - self.noise[self.causes.index("chance")] * causes["chance"]) * (expected > 0)
        return Innovations(factor, whitened, not_chance * whitened / factor.diagonal())

    def volatility(self, innovations: Tensor, expected: Tensor) -> Tensor:
        """After each hour: the log of how large the past week's innovations were, against the usual size."""
        recency = torch.exp(torch.arange(innovations.size(0)) / 168.0)
        weights, prior = recency * (expected > 0), 24 * recency
        sizes = innovations.abs().clamp(max=4.0) / 0.8  # a standard normal's mean size
        return torch.log(((weights * sizes).cumsum(0) + prior) / (weights.cumsum(0) + prior))

    def posterior(
        self, history: SystemHistory, counts: Tensor, expected: Tensor, level_shifts: Tensor
    ) -> SystemPosterior:
        """Learns from the hours up to the history's last.

        `counts` and `expected` are hours x flows, and 0 where unknown. `level_shifts` counts those up to each hour: at
        each one the level takes a large step of a random walk.
        """
        features, first = history.features, -history.features.size(0)
        due, shift_variance = expected[first:].sum(1), self.settings.level_shift_variance * level_shifts[first:]
        covariance = history.covariance + torch.minimum(shift_variance[:, None], shift_variance)
        factor, innovations, leftovers = self.whiten(SystemHistory(features, covariance), counts[first:].sum(1), due)
        weights = solve_triangular(factor.T, innovations[:, None], upper=True)[:, 0]
        coefficients = self._variances() * ((fading_weights(features.size(0), self.lifetimes) * weights) @ features)
        coefficients[-1] += (shift_variance @ weights) * (self.group_of_feature == self.groups.index("level"))
        unsure = self.prior().covariance
        if self.unsure_share > 0:
            lasting = self._variances()[-2:].T @ fading_weights(features.size(0), self.lifetimes[-2:])
            explained = solve_triangular(factor, features * lasting.T, upper=False)
            unsure = unsure - self.unsure_share * explained.T @ explained
        volatility = self.volatility(innovations, due)[-1]
        return SystemPosterior(coefficients, leftovers[-1], volatility, self._balance(counts, expected), unsure)

    def prior(self) -> SystemPosterior:
        """What is believed before any count: no correction."""
        unsure = torch.diag(self.unsure_share * self._variances()[-2:].sum(0))
        none = torch.zeros(1)
        return SystemPosterior(torch.zeros_like(self._variances()), none, none, none, unsure)

    def offsets(self, posterior: SystemPosterior, calendar: Calendar, lead: Tensor) -> SystemOffsets:
        """What is left of the posterior at each lead. A lead of 1 is the hour after the last count."""
        coefficients = faded(lead[:, None] / self.lifetimes) @ posterior.coefficients
        features = self.features(calendar, torch.zeros_like(lead), torch.zeros_like(lead))
        by_calendar = (features * coefficients).sum(-1) + self.lingering(posterior.leftover, lead)
        return SystemOffsets(
            by_calendar=by_calendar[:, None] + posterior.balance,
            per_damping=-self._of_group(coefficients, "damping").clamp(min=-self.settings.most_rain_relief),
            per_temperature=self._of_group(coefficients, "temperature"),
            dispersion=((features @ posterior.covariance) * features).sum(-1).clamp(min=0.0).expm1(),
        )

    def lingering(self, leftover: Tensor, lead: Tensor) -> Tensor:
        """What remains of an hour's leftover so many hours later."""
        return leftover * self.persistence ** lead.clamp(1, 24)

    def forward(self, offsets: SystemOffsets, damping: Tensor, temperature: Tensor) -> Tensor:
        """What to add to the log total (batch x hours x flows), given the weather's two features (batch x hours)."""
        by_weather = damping * offsets.per_damping + temperature * offsets.per_temperature
        most = self.settings.most_correction
        return (offsets.by_calendar + by_weather[..., None]).clamp(-most, most)

    def _variances(self) -> Tensor:
        """lifetimes x features."""
        return self.deviations[self.group_of_feature].T ** 2

    def _of_group(self, values: Tensor, group: str) -> Tensor:
        """The column of a group that has one feature."""
        return values[:, self.group_of_feature == self.groups.index(group)][:, 0]

    def _balance(self, counts: Tensor, expected: Tensor) -> Tensor:
        weights = fading_weights(counts.size(0), torch.tensor([self.settings.balance_lifetime]))[0]
        seen, due, prior = weights @ counts, weights @ expected, self.settings.balance_trips
        return torch.log((seen + prior) / (due * seen.sum() / due.sum().clamp(min=1e-9) + prior))
