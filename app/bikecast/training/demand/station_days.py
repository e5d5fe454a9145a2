"""Stations' days as they looked beforehand, from random hours of the history: what the corrections learn from."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from bikecast.model.demand.corrections.net_flow import NetFlowCorrection, scaled_net_flow, usual_in
from bikecast.model.demand.corrections.stations import StationRatios, share_out
from bikecast.model.demand.inputs.calendar import Calendar, slots, week_hours
from bikecast.progress import Progress
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.stations import StationFit

_MOST_STATIONS = 64  # the same weights serve every station, so a sample of them is enough
_LAST_HOURS = 120 * 24  # how far counts can be trusted changes with the season and as a system grows
_UPSET_SHARE = 0.04


@dataclass(frozen=True)
class StationDays:
    """Arrays begin with days x hours: the next 24, then a few later ones."""

    overlap: float
    """How often an hour of the history occurs among a station's days."""
    inputs: Tensor
    """... x flows x the features of `StationRatios.inputs`."""
    counts: Tensor
    """... x flows, like `expected` and `exposure`."""
    expected: Tensor
    exposure: Tensor
    usual_net: Tensor | None = None
    """... x 1, like its evidence. These three are None unless both flows are counted."""
    net_evidence: Tensor | None = None
    net_terms: Tensor | None = None


class StationSample(NamedTuple):
    """Some stations' counts, beside a network's idea of them. Each has a row for each hour, or for each week."""

    counts: Tensor
    exposure: Tensor
    calendar: Calendar
    shape: Tensor
    """Like `counts`, in proportion to what the network expects."""
    week: Tensor
    levels: Tensor
    """As in `StationFit`."""
    origins: Tensor
    """The hours from which a forecast may be made."""


def held_out_sample(examples: Examples, fit: StationFit) -> StationSample:
    """Returns some stations as seen by the members that did not learn each hour, with origins in the last months."""
    chosen = torch.multinomial(
        (examples.counts[-_LAST_HOURS:].sum((0, 2)) + 1e-6).sqrt(), min(examples.counts.size(1), _MOST_STATIONS)
    )
    counts, exposure, shape = (
        examples.counts[:, chosen],
        examples.exposure[:, chosen],
        fit.held_out_logits(chosen).exp(),
    )
    origins = torch.nonzero(exposure.any((1, 2))[:-1])[-_LAST_HOURS:, 0] + 1
    levels = fit.levels[:, chosen]
    return StationSample(counts, exposure, examples.calendar, shape, fit.week, levels, origins[len(origins) // 20 :])


def station_days(
    sample: StationSample,
    ratios: StationRatios,
    net_flow: NetFlowCorrection | None,
    window_hours: int,
    origins: int,
    progress: Progress,
) -> StationDays:
    """Draws so many `origins`, and at each gives the corrections the `window_hours` before it."""
    counts, exposure, calendar, shape, week, levels, candidates = sample
    slot, week_hour, length = slots(calendar), week_hours(calendar), len(counts)
    drawn: dict[str, list[Tensor]] = defaultdict(list)
    for number, origin in enumerate(candidates[torch.randint(len(candidates), (origins,))].tolist()):
        lead = torch.cat([torch.arange(1, 25), torch.randint(25, ratios.longest_lead + 1, (6,))])
        past, rows = torch.arange(max(origin - window_hours, 0), origin), (origin + lead - 1).clamp(max=length - 1)
        hours = torch.cat([past, rows])
        size = levels[max(int(week[origin]) - int(torch.randint(1, 6, ())), 0)].exp()  # as known some weeks before
        upset = _with_upsets(counts[hours], shape[hours] * size, exposure[hours], origin - hours)
        seen, due, covered = (values[: len(past)] for values in upset)
        coming, expected, open_ = (values[len(past) :] * (origin + lead <= length)[:, None, None] for values in upset)

        features = ratios.summarise(ratios.advance({}, seen, due, slot[past], week_hour[past]))
        inputs = ratios.inputs(features, slot[rows], week_hour[rows], lead.float()).movedim(0, -1)
        day = {"inputs": inputs, "counts": coming, "expected": expected, "exposure": open_}
        if net_flow:
            sums = net_flow.advance({}, seen, covered, slot[past], week_hour[past])
            net_features = net_flow.summarise(sums, int(calendar.hour[origin - 1]), counts.size(1))
            usual = usual_in(net_features.usual, slot[rows])
            day["usual_net"] = scaled_net_flow(usual, expected / open_.clamp(min=1e-3))
            day["net_evidence"], day["net_terms"] = usual.evidence, net_flow.terms(net_features, week_hour[rows], lead)
        for name, values in day.items():
            drawn[name].append(values.transpose(0, 1)[expected.any((0, 2))])
        progress((number + 1) / origins)
    overlap = 1 + 24 * origins / max(len(candidates), 1)
    return StationDays(overlap, **{name: torch.cat(days) for name, days in drawn.items()})


def _with_upsets(counts: Tensor, shape: Tensor, exposure: Tensor, age: Tensor) -> tuple[Tensor, ...]:
    """Returns counts, expected counts and exposure, as if a few stations had lately changed in size, or just opened.

    Both are rare in any history, and must be followed all the same.
    """
    lot, days_ago = torch.rand(shape.size(1), 1), 2 ** (7 * torch.rand(shape.size(1), 1))
    since, resized, opened = age[:, None, None] <= 24 * days_ago, lot < _UPSET_SHARE, lot > 1 - _UPSET_SHARE
    shape = shape * torch.where(resized & since, torch.randn_like(lot).exp(), 1)
    listed = since | ~opened
    counts, shape = counts * listed, torch.where(opened, shape.mean(1, keepdim=True), shape)
    return counts, share_out(counts, shape * exposure * listed, shape.size(1)), exposure * listed
