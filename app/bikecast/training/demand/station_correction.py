"""Fits how recent counts correct each station's share, on held-out errors."""

import torch
from torch import Tensor

from bikecast.model.demand.distribution import negative_log_likelihood
from bikecast.model.demand.recent import RECENT_HOURS
from bikecast.model.demand.spread import LONGEST_LEAD
from bikecast.model.demand.station_correction import StationCorrection, share_out, slots, station_record
from bikecast.training.demand.descent import Progress, descend
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.knobs import K
from bikecast.training.demand.stations import StationFit

_MOST_STATIONS = 64  # the same weights serve every station, so a sample of them is enough
_LAST_HOURS = 365 * 24


def fit_station_correction(examples: Examples, fit: StationFit, effort: float, progress: Progress) -> StationCorrection:
    origins = max(int(K("origins", 160) * effort), 10)
    ratios, context, counts, expected = _replay(examples, fit, origins, lambda done: progress(0.5 * done))
    model = StationCorrection()
    if not len(counts):
        return model
    log_expected = expected.log()

    def loss() -> Tensor:
        rows = torch.randint(len(counts), (K("cbatch", 2048),))
        correction, log_dispersion = model(ratios[rows], context[rows])
        return negative_log_likelihood(counts[rows], log_expected[rows] + correction, log_dispersion).mean()

    groups = [{"params": list(model.parameters()), "lr": K("clr", 0.01), "weight_decay": K("cwd", 0.05)}]
    for _ in descend(groups, max(int(K("csteps", 600) * effort), 80), loss, lambda done: progress(0.5 + 0.5 * done)):
        pass
    return model


def _replay(examples: Examples, fit: StationFit, origins: int, progress: Progress) -> list[Tensor]:
    """Station-hours as seen from random origins: their ratios, context, counts and expected counts."""
    chosen = torch.multinomial(
        (examples.counts[-_LAST_HOURS:].sum((0, 2)) + 1e-6).sqrt(), min(examples.counts.size(1), _MOST_STATIONS)
    )
    counts, levels = examples.counts[:, chosen], fit.levels[:, chosen]
    shape = fit.held_out_logits(examples, chosen).exp() * examples.exposure[:, chosen]
    (slot, week_hour), length = slots(examples.hours), len(counts)
    candidates = torch.nonzero(shape.any((1, 2))[:-1])[-_LAST_HOURS:, 0] + 1
    candidates = candidates[len(candidates) // 20 :]
    cells = []
    for number, origin in enumerate(candidates[torch.randint(len(candidates), (origins,))].tolist()):
        # Sizes are as they were known some weeks before, and a few are far off, as a new station's is.
        level = levels[max(int(fit.week[origin]) - int(torch.randint(1, 6, ())), 0)]
        size = (level + torch.randn(len(chosen), 1) * (torch.rand(len(chosen), 1) < 0.03)).exp()
        past = slice(max(origin - RECENT_HOURS, 0), origin)
        record = station_record(counts[past], share_out(counts[past], shape[past] * size), slot[past], week_hour[past])
        lead = torch.cat([torch.arange(1, 25), torch.randint(25, LONGEST_LEAD + 1, (6,))])
        lead = lead[origin + lead <= length]
        rows = origin + lead - 1
        expected = share_out(counts[rows], shape[rows] * size)
        features = record.features(slot[rows], week_hour[rows], lead.float())
        cells.append([values[expected > 0] for values in (*features, counts[rows], expected)])
        progress((number + 1) / origins)
    return [torch.cat(parts) for parts in zip(*cells, strict=True)]
