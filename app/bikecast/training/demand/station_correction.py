"""Fits how recent counts correct each station's share, on held-out errors."""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from bikecast.model.demand.distribution import negative_log_likelihood
from bikecast.model.demand.recent import RECENT_HOURS
from bikecast.model.demand.spread import LONGEST_LEAD
from bikecast.model.demand.station_correction import StationCorrection, share_out, slots, station_record
from bikecast.training.demand.descent import Progress, descend
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.stations import StationFit

_MOST_STATIONS = 64  # the same weights serve every station, so a sample of them is enough
_LAST_HOURS = 365 * 24


def fit_station_correction(examples: Examples, fit: StationFit, effort: float, progress: Progress) -> StationCorrection:
    origins = max(int(300 * effort), 10)
    ratios, context, counts, expected = _replay(examples, fit, origins, lambda done: progress(0.5 * done))
    model = StationCorrection()
    if not len(counts):
        return model
    known, log_expected = expected > 0, expected.clamp(min=1e-9).log()
    scatter = (expected[:, :24].sum((1, 2), keepdim=True) + 1).sqrt()

    def loss() -> Tensor:
        rows = torch.randint(len(counts), (48,))
        correction, log_dispersion = model(ratios[rows], context[rows])
        log_mean = log_expected[rows] + correction
        hourly = negative_log_likelihood(counts[rows], log_mean, log_dispersion)[known[rows]].mean()
        # A station is emptied or filled by its running net flow, so that is scored too.
        missed = (counts[rows] - log_mean.exp())[:, :24].cumsum(1) / scatter[rows]
        return hourly + smooth_l1_loss(missed[..., 0], missed[..., -1])

    groups = [{"params": list(model.parameters()), "lr": 0.01, "weight_decay": 0.1}]
    for _ in descend(groups, max(int(1200 * effort), 80), loss, lambda done: progress(0.5 + 0.5 * done)):
        pass
    return model


def _replay(examples: Examples, fit: StationFit, origins: int, progress: Progress) -> list[Tensor]:
    """Stations' days (days x hours x flows) as seen from random origins: ratios, context, counts, expected counts."""
    chosen = torch.multinomial(
        (examples.counts[-_LAST_HOURS:].sum((0, 2)) + 1e-6).sqrt(), min(examples.counts.size(1), _MOST_STATIONS)
    )
    counts, levels = examples.counts[:, chosen], fit.levels[:, chosen]
    shape = fit.held_out_logits(chosen).exp() * examples.exposure[:, chosen]
    (slot, week_hour), length = slots(examples.hours), len(counts)
    candidates = torch.nonzero(shape.any((1, 2))[:-1])[-_LAST_HOURS:, 0] + 1
    candidates = candidates[len(candidates) // 20 :]
    cells = []
    for number, origin in enumerate(candidates[torch.randint(len(candidates), (origins,))].tolist()):
        # Sizes are as they were known some weeks before. A few are far off from some hour on, as when a station opens
        # or moves: that is rare in any history, and must be followed all the same.
        level = levels[max(int(fit.week[origin]) - int(torch.randint(1, 6, ())), 0)]
        error = torch.randn(len(chosen), 1) * (torch.rand(len(chosen), 1) < 0.04)
        past = slice(max(origin - RECENT_HOURS, 0), origin)
        since = origin - 24 * 2 ** (7 * torch.rand(len(chosen), 1))
        sizes = (level + error * (torch.arange(past.start, origin)[:, None, None] >= since)).exp()
        size = sizes[-1]
        record = station_record(counts[past], share_out(counts[past], shape[past] * sizes), slot[past], week_hour[past])
        lead = torch.cat([torch.arange(1, 25), torch.randint(25, LONGEST_LEAD + 1, (6,))])
        rows = (origin + lead - 1).clamp(max=length - 1)
        seen = counts[rows] * (origin + lead <= length)[:, None, None]
        expected = share_out(seen, shape[rows] * size)
        features = record.features(slot[rows], week_hour[rows], lead.float())
        cells.append([values.transpose(0, 1)[expected.any((0, 2))] for values in (*features, seen, expected)])
        progress((number + 1) / origins)
    return [torch.cat(parts) for parts in zip(*cells, strict=True)]
