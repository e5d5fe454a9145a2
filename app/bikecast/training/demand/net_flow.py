"""Fits how far each station's net flow follows its recent counts, by least squares on the day's running sum."""

import torch
from torch import Tensor

from bikecast.model.demand.corrections.net_flow import gap_to_usual
from bikecast.model.demand.corrections.stations import StationCorrection
from bikecast.training.demand.station_days import StationDays

_DAYS_AT_ONCE = 2000
_PRIOR_PRECISION = 30_000.0


@torch.no_grad()
def fit_net_flow_weights(days: StationDays, correction: StationCorrection, prior: Tensor) -> Tensor:
    """Returns the weights of `NetFlowCorrection`. With little data they stay near `prior`.

    Systems differ: where stations never run out, little of a surplus comes back.
    """
    if days.usual_net is None or days.net_evidence is None or days.net_terms is None:
        return prior
    products, moments = _PRIOR_PRECISION * days.overlap * torch.eye(len(prior)), torch.zeros(len(prior))
    for some_days in torch.arange(len(days.counts)).split(_DAYS_AT_ONCE):
        rows = some_days, slice(24)
        exposure = days.exposure[rows]
        mean = days.expected[rows] * correction(days.inputs[rows].movedim(-1, 0))[0].exp()
        evidence = days.net_evidence[rows] * exposure.all(-1, keepdim=True)
        gap = gap_to_usual(days.usual_net[rows], evidence, mean / exposure.clamp(min=1e-3))
        # Busy stations' errors are scaled down less than their noise would ask, since most failed trips are theirs.
        scale = (mean.sum((1, 2), keepdim=True) + 2) ** -0.25
        terms = torch.cat([gap, days.net_terms[rows]], -1) * exposure.mean(-1, keepdim=True) * scale
        terms = terms.cumsum(1).flatten(0, 1)
        missed = ((days.counts[rows] - mean).diff() * scale).cumsum(1).flatten() - terms @ prior
        products += terms.T @ terms
        moments += terms.T @ missed
    weights: Tensor = prior + torch.linalg.solve(products, moments)
    return weights
