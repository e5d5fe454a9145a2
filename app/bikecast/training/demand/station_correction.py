"""Fits how recent counts correct each station's share, on held-out errors."""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from bikecast.model.demand.corrections.stations import StationCorrection
from bikecast.model.demand.distribution import negative_log_likelihood
from bikecast.progress import Progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.station_days import StationDays

_NEXT_HOURS_WEIGHT = 6  # dispatch asks again all day, so a forecast's first two hours are used far more than its others


def fit_station_correction(
    days: StationDays, model: StationCorrection, steps: int, batch: int, pull: float, progress: Progress
) -> None:
    """Fits the correction by the likelihood of the hours, and by the error of the day's running net flow.

    A step looks at `batch` days, and `pull` holds the weights near where they started.
    """
    counts, expected = days.counts, days.expected
    if not len(counts):
        return
    known, log_expected = expected > 0, expected.clamp(min=1e-9).log()
    weights = torch.ones(counts.size(1), 1)
    weights[:2] = _NEXT_HOURS_WEIGHT
    scatter = (expected[:, :24].sum((1, 2), keepdim=True) + 1).sqrt()

    def loss() -> Tensor:
        rows = torch.randint(len(counts), (batch,))
        correction, log_dispersion = model(days.inputs[rows].movedim(-1, 0))
        log_mean = log_expected[rows] + correction
        hourly = (negative_log_likelihood(counts[rows], log_mean, log_dispersion) * weights)[known[rows]].mean()
        # A station is emptied or filled by its running net flow, so that is scored too.
        missed = (counts[rows] - log_mean.exp())[:, :24].cumsum(1) / scatter[rows]
        return hourly + smooth_l1_loss(missed[..., 0], missed[..., -1])

    for _ in descend([{"params": list(model.parameters()), "lr": 0.01, "pull": pull}], steps, loss, progress):
        pass
