"""Fits how recent counts correct each station's share, on held-out errors."""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from bikecast.model.demand.corrections.stations import StationCorrection, StationRatios
from bikecast.model.demand.distribution import negative_log_likelihood
from bikecast.training.demand.descent import Progress, descend
from bikecast.training.demand.station_days import StationDays


def fit_station_correction(
    days: StationDays, ratios: StationRatios, effort: float, progress: Progress
) -> StationCorrection:
    """Fits the correction by the likelihood of the hours, and by the error of the day's running net flow."""
    model, counts, expected = StationCorrection(ratios), days.counts, days.expected
    if not len(counts):
        return model
    known, log_expected = expected > 0, expected.clamp(min=1e-9).log()
    scatter = (expected[:, :24].sum((1, 2), keepdim=True) + 1).sqrt()

    def loss() -> Tensor:
        rows = torch.randint(len(counts), (48,))
        correction, log_dispersion = model(days.inputs[rows].movedim(-1, 0))
        log_mean = log_expected[rows] + correction
        hourly = negative_log_likelihood(counts[rows], log_mean, log_dispersion)[known[rows]].mean()
        # A station is emptied or filled by its running net flow, so that is scored too.
        missed = (counts[rows] - log_mean.exp())[:, :24].cumsum(1) / scatter[rows]
        return hourly + smooth_l1_loss(missed[..., 0], missed[..., -1])

    groups = [{"params": list(model.parameters()), "lr": 0.01, "weight_decay": 0.1}]
    for _ in descend(groups, max(int(2000 * effort), 80), loss, progress):
        pass
    return model
