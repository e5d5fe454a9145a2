"""How the whole system has lately strayed from what the network expected, and how long that will last.

The log of observed over expected is a regression on a few features of the hour (its time of day, the kind of day, the
rain). Each coefficient is a sum of parts that fade at different speeds, so this is a Gaussian process: a surprise that
has lasted two hours is soon forgotten, and one that came back every morning for weeks stays.
"""

import numpy as np
import torch
from torch import Tensor, nn

from bikecast.data.history import Floats
from bikecast.model.demand.calendar import Calendar, waves
from bikecast.model.demand.fading import faded

DRIFT_HOURS = 5 * 168
FADING_HOURS = (2.5, 12.0, 72.0, 500.0, 1e7)
# For each group of features: how many there are, and the prior deviation of a coefficient at each of FADING_HOURS.
GROUPS = {
    "level": (1, (0.045, 0.063, 0.02, 0.13, 0.15)),
    "hour": (24, (0.008, 0.009, 0.011, 0.015, 0.006)),
    "time of day": (4, (0.007, 0.02, 0.021, 0.01, 0.003)),
    "hour by kind of day": (48, (0.008, 0.008, 0.04, 0.015, 0.006)),
    "time by kind of day": (14, (0.007, 0.007, 0.03, 0.012, 0.005)),
    "weekday": (7, (0.008, 0.015, 0.025, 0.005, 0.004)),
    "festive": (1, (0.4, 0.13, 0.25, 0.03, 0.01)),
    "damping": (1, (0.6, 0.38, 0.14, 0.035, 0.025)),
    "temperature": (1, (0.008, 0.007, 0.02, 0.02, 0.012)),
}
# Without the temperature a network explains less of the seasons, so more of the day's shape is left to drift.
_WITHOUT_WEATHER = {
    "level": (0.02, 0.054, 0.063, 0.14, 0.3),
    "hour": (0.009, 0.01, 0.011, 0.06, 0.006),
    "time of day": (0.007, 0.011, 0.008, 0.03, 0.044),
    "hour by kind of day": (0.009, 0.009, 0.036, 0.04, 0.008),
    "time by kind of day": (0.006, 0.006, 0.013, 0.027, 0.009),
    "festive": (0.24, 0.08, 0.11, 0.02, 0.01),
}
# What an hour's own noise is made of: a constant, chance, damping, and a jump away from the hours before.
_NOISE, _NOISE_WITHOUT_WEATHER = (0.0025, 1.8, 0.2, 0.5), (0.01, 0.5, 0.2, 0.64)
WEATHER_FEATURES = 2  # the last groups, which change with a request's weather


def calendar_features(hours: Calendar) -> Floats:
    """hours x features, in the order of GROUPS."""
    hour, constant = np.eye(24)[hours.hour], np.ones((len(hours.hour), 1))
    smooth = np.array(list(waves("day", hours.hour / 24, 3).values())).T
    off, level_and_smooth = hours.off[:, None], np.hstack([constant, smooth])
    by_kind = [hour * off, hour * ~off, level_and_smooth * off, level_and_smooth * ~off]
    columns = [constant, hour, smooth[:, :4], *by_kind, np.eye(7)[hours.weekday], hours.festive[:, None]]
    return np.hstack(columns, dtype=np.float32)


def weather_features(damped: Tensor, weather: Tensor, has_temperature: bool) -> Tensor:
    """(..., WEATHER_FEATURES) from the network's damping and its scaled weather inputs."""
    return torch.stack([-damped, weather[..., 0] if has_temperature else torch.zeros_like(damped)], -1)


def surprise(counts: Tensor, expected: Tensor) -> Tensor:
    """Log of observed over expected, padded and corrected so that small counts, 0 included, leave it unbiased."""
    padded = expected + 2
    return (torch.log((counts + 2) / padded) + expected / (2 * padded**2)) * padded / expected.clamp(min=0.1)


class Drift(nn.Module):
    fading: Tensor
    variances: Tensor
    noise: Tensor

    def __init__(self, has_temperature: bool) -> None:
        super().__init__()
        changed = {} if has_temperature else _WITHOUT_WEATHER
        deviations = [changed.get(group, usual) for group, (size, usual) in GROUPS.items() for _ in range(size)]
        self.register_buffer("fading", torch.tensor(FADING_HOURS))
        self.register_buffer("variances", torch.tensor(deviations).T.contiguous() ** 2)
        self.register_buffer("noise", torch.tensor(_NOISE if has_temperature else _NOISE_WITHOUT_WEATHER))

    def whiten(self, features: Tensor, surprises: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
        """The Cholesky factor of the hours' covariance, and what was new in each hour. 0 `expected` is unknown."""
        hours = torch.arange(features.size(0))
        earlier = torch.stack([surprises, surprises[(hours - 1).clamp(min=0)], surprises[(hours - 2).clamp(min=0)]])
        jump = surprises - earlier.median(0).values
        causes = [torch.ones_like(jump), 1 / (expected + 1e-4), features[:, -2] ** 2, jump**2]
        covariance = torch.diag(self.noise @ torch.stack(causes))
        for speed in range(self.variances.size(0)):
            # Row i holds the lags i, i - 1, ..., 0, 1, ...
            fade = faded(hours / self.fading[speed])
            by_lag = torch.cat([fade.flip(0), fade[1:]]).unfold(0, hours.size(0), 1).flip(0)
            covariance = torch.addcmul(covariance, (features * self.variances[speed]) @ features.T, by_lag)
        factor = torch.linalg.cholesky(covariance)
        return factor, torch.linalg.solve_triangular(factor, surprises[:, None], upper=False)[:, 0]

    def unrest(self, news: Tensor, expected: Tensor) -> Tensor:
        """After each hour: the log of how large the past week's news was, against the usual 1."""
        weights = torch.exp(torch.arange(news.size(0)) / 168.0) * (expected > 0)
        usual = 24 * torch.exp(torch.arange(news.size(0)) / 168.0)
        return torch.log(((weights * news.abs().clamp(max=4.0)).cumsum(0) / 0.8 + usual) / (weights.cumsum(0) + usual))

    def forward(self, features: Tensor, surprises: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients in the last hour (speeds x features), and the unrest then."""
        factor, news = self.whiten(features, surprises, expected)
        weights = torch.linalg.solve_triangular(factor.T, news[:, None], upper=True)[:, 0]
        age = torch.arange(features.size(0)).flip(0)
        lasting = faded(age / self.fading[:, None]) * weights
        return self.variances * (lasting @ features), self.unrest(news, expected)[-1]
