"""Stations' days as they looked beforehand, from random hours of the history: what the corrections learn from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bikecast.data.history import FLOWS
from bikecast.model.demand.net_flow import NetRecord
from bikecast.model.demand.recent import RECENT_HOURS
from bikecast.model.demand.spread import LONGEST_LEAD
from bikecast.model.demand.station_correction import share_out, slots, station_record
from bikecast.training.demand.descent import Progress
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.stations import StationFit

_MOST_STATIONS = 64  # the same weights serve every station, so a sample of them is enough
_LAST_HOURS = 120 * 24  # how far counts can be trusted changes with the season and as a system grows
_UPSET_SHARE = 0.04


@dataclass(frozen=True)
class StationDays:
    """Arrays begin with days x hours: the next 24, then a few later ones. The first five go on with the flows."""

    overlap: float
    """How often an hour of the history occurs among a station's days."""
    ratios: Tensor
    context: Tensor
    counts: Tensor
    expected: Tensor
    exposure: Tensor
    net: Tensor | None = None
    """The usual net flow, its evidence, then `NetRecord.terms`. None unless both flows are counted."""


def station_days(examples: Examples, fit: StationFit, effort: float, progress: Progress) -> StationDays:
    origins = max(int(500 * effort), 10)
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
        upset = _with_upsets(counts[hours], shape[hours] * size, exposure[hours], origin - hours)
        seen, due, covered = (values[: len(past)] for values in upset)
        coming, expected, open_ = (values[len(past) :] * (origin + lead <= length)[:, None, None] for values in upset)
        record = station_record(seen, due, slot[past], week_hour[past])
        arrays = [*record.features(slot[rows], week_hour[rows], lead.float()), coming, expected, open_]
        if counts.size(-1) == len(FLOWS):
            net = NetRecord.of(seen, covered, slot[past], week_hour[past])
            usual, trips = net.usual.at(slot[rows]), (expected / open_.clamp(min=1e-3)).sum(-1, keepdim=True)
            arrays.append(torch.cat([usual.among(trips), usual.evidence, net.terms(week_hour[rows], lead)], -1))
        cells.append([values.transpose(0, 1)[expected.any((0, 2))] for values in arrays])
        progress((number + 1) / origins)
    return StationDays(1 + 24 * origins / max(len(candidates), 1), *map(torch.cat, zip(*cells, strict=True)))


def _with_upsets(counts: Tensor, shape: Tensor, exposure: Tensor, age: Tensor) -> tuple[Tensor, ...]:
    """Counts, expected counts and exposure, as if a few stations had lately changed in size, or just opened.

    Both are rare in any history, and must be followed all the same.
    """
    lot, days_ago = torch.rand(shape.size(1), 1), 2 ** (7 * torch.rand(shape.size(1), 1))
    since, resized, opened = age[:, None, None] <= 24 * days_ago, lot < _UPSET_SHARE, lot > 1 - _UPSET_SHARE
    shape = shape * torch.where(resized & since, torch.randn_like(lot).exp(), 1)
    listed = since | ~opened
    counts, shape = counts * listed, torch.where(opened, shape.mean(1, keepdim=True), shape)
    return counts, share_out(counts, shape * exposure * listed), exposure * listed
