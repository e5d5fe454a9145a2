"""The negative binomial distribution of a count, whose variance is `mean + dispersion * mean**2`."""

from collections.abc import Sequence
from statistics import NormalDist

import torch
from torch import Tensor

_MAX_SKEW = 3.0  # the approximation below fails past it, where nearly every count is 0 anyway


def negative_log_likelihood(count: Tensor, log_mean: Tensor, log_dispersion: Tensor) -> Tensor:
    """Returns minus the log of each count's probability."""
    size, log_odds = torch.exp(-log_dispersion), log_mean + log_dispersion
    choices = torch.lgamma(count + size) - torch.lgamma(size) - torch.lgamma(count + 1)
    return (count + size) * torch.nn.functional.softplus(log_odds) - count * log_odds - choices


def smooth_quantiles(mean: Tensor, dispersion: Tensor, levels: Sequence[float]) -> Tensor:
    """Returns unrounded quantiles, with an axis of levels before the last.

    They are Wilson and Hilferty's cube of a normal quantile, matched in mean, variance and skew.
    """
    normal = torch.tensor([NormalDist().inv_cdf(level) for level in levels]).unsqueeze(-1)
    mean, excess = mean.unsqueeze(-2), (dispersion * mean).unsqueeze(-2)
    deviation = (mean * (1 + excess) + 1e-12).sqrt()
    sixth = ((1 + 2 * excess) / deviation).clamp(max=_MAX_SKEW) / 6
    scale = deviation / (3 * sixth)
    return torch.addcmul(mean - scale, torch.addcmul(1 - sixth * sixth, sixth, normal) ** 3, scale)


def quantiles(mean: Tensor, dispersion: Tensor, levels: Sequence[float]) -> Tensor:
    """Returns whole quantiles that never cross. Whether one is 0 is exact: that decides most station-hours."""
    chance_of_none = torch.exp(-torch.log1p(dispersion * mean) / dispersion).unsqueeze(-2)
    some = chance_of_none < torch.tensor(levels).unsqueeze(-1)
    return smooth_quantiles(mean, dispersion, levels).round_().clamp_(1, 2**30).mul_(some).int()


def pinball(count: Tensor, forecasts: Tensor, levels: Sequence[float]) -> Tensor:
    """Twice the mean pinball loss over the levels, which at the median alone is the absolute error."""
    level, error = torch.tensor(levels).unsqueeze(-1), count.unsqueeze(-2) - forecasts
    return 2 * torch.maximum(level * error, (level - 1) * error).mean(-2)
