"""Fits how far each station's net flow follows its recent counts, by least squares on the day's running sum."""

import torch
from torch import Tensor

from bikecast.model.demand.net_flow import USUAL_WEIGHTS
from bikecast.model.demand.station_correction import StationCorrection
from bikecast.training.demand.station_days import StationDays

_DAYS_AT_ONCE = 2000
_PRIOR_PRECISION = 30_000.0


@torch.no_grad()
def fit_net_weights(days: StationDays, correction: StationCorrection) -> Tensor:
    """Systems differ: where stations never run out, little of a surplus comes back. Little data keeps the prior."""
    prior = torch.tensor(USUAL_WEIGHTS)
    if days.net is None:
        return prior
    products, moments = _PRIOR_PRECISION * days.overlap * torch.eye(len(prior)), torch.zeros(len(prior))
    for rows in torch.arange(len(days.counts)).split(_DAYS_AT_ONCE):
        ratios, context, counts, expected, exposure, net = (
            values[rows, :24]
            for values in (days.ratios, days.context, days.counts, days.expected, days.exposure, days.net)
        )
        mean = expected * correction(ratios, context)[0].exp()
        own = (mean / exposure.clamp(min=1e-3)).diff()
        pull = (net[..., :1] - own) * net[..., 1:2] * exposure.all(-1, keepdim=True)
        # Busy stations' errors are scaled down less than their noise would ask, since most failed trips are theirs.
        scale = (mean.sum((1, 2), keepdim=True) + 2) ** -0.25
        terms = (torch.cat([pull, net[..., 2:]], -1) * exposure.mean(-1, keepdim=True) * scale).cumsum(1).flatten(0, 1)
        missed = ((counts - mean).diff() * scale).cumsum(1).flatten() - terms @ prior
        products += terms.T @ terms
        moments += terms.T @ missed
    weights: Tensor = prior + torch.linalg.solve(products, moments)
    return weights
