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
_UPSET_SHARE = 0.04


def fit_station_correction(examples: Examples, fit: StationFit, effort: float, progress: Progress) -> StationCorrection:
    origins = max(int(500 * effort), 10)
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
    for _ in descend(groups, max(int(2000 * effort), 80), loss, lambda done: progress(0.5 + 0.5 * done)):
        pass
    return model


def _replay(examples: Examples, fit: StationFit, origins: int, progress: Progress) -> list[Tensor]:
    """Stations' days (days x hours x flows) as seen from random origins: ratios, context, counts, expected counts."""
    chosen = torch.multinomial(
        (examples.counts[-_LAST_HOURS:].sum((0, 2)) + 1e-6).sqrt(), min(examples.counts.size(1), _MOST_STATIONS)
    )
    counts, exposure, levels = examples.counts[:, chosen], examples.exposure[:, chosen], fit.levels[:, chosen]
    shape = fit.held_out_logits(chosen).exp()
    (slot, week_hour), length = slots(examples.hours), len(counts)
    candidates = torch.nonzero(exposure.any((1, 2))[:-1])[-_LAST_HOURS:, 0] + 1
    candidates = candidates[len(candidates) // 20 :]
    cells = []
    for number, origin in enumerate(candidates[torch.randint(len(candidates), (origins,))].tolist()):
        lead = torch.cat([torch.arange(1, 25), torch.randint(25, LONGEST_LEAD + 1, (6,))])
        past, rows = torch.arange(max(origin - RECENT_HOURS, 0), origin), (origin + lead - 1).clamp(max=length - 1)
        hours = torch.cat([past, rows])
        size = levels[max(int(fit.week[origin]) - int(torch.randint(1, 6, ())), 0)].exp()  # as known some weeks before
        seen, expected = _with_upsets(counts[hours], shape[hours] * size, exposure[hours], origin - hours)
        record = station_record(seen[: len(past)], expected[: len(past)], slot[past], week_hour[past])
        seen, expected = (values[len(past) :] * (origin + lead <= length)[:, None, None] for values in (seen, expected))
        features = record.features(slot[rows], week_hour[rows], lead.float())
        cells.append([values.transpose(0, 1)[expected.any((0, 2))] for values in (*features, seen, expected)])
        progress((number + 1) / origins)
    return [torch.cat(parts) for parts in zip(*cells, strict=True)]


def _with_upsets(counts: Tensor, shape: Tensor, exposure: Tensor, age: Tensor) -> tuple[Tensor, Tensor]:
    """Counts and expected counts, as if a few stations had lately changed in size, or opened with no pattern known.

    Both are rare in any history, and must be followed all the same.
    """
    lot, days_ago = torch.rand(shape.size(1), 1), 2 ** (7 * torch.rand(shape.size(1), 1))
    since, resized, opened = age[:, None, None] <= 24 * days_ago, lot < _UPSET_SHARE, lot > 1 - _UPSET_SHARE
    shape = shape * torch.where(resized & since, torch.randn_like(lot).exp(), 1)
    listed = since | ~opened
    counts, shape = counts * listed, torch.where(opened, shape.mean(1, keepdim=True), shape)
    return counts, share_out(counts, shape * exposure * listed)
