"""How each station's share of the system's trips has lately strayed from what the network expected."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from bikecast.model.demand.calendar import Calendar
from bikecast.model.demand.fading import binned, faded, fading_weights
from bikecast.model.demand.spread import lead_features

_LEVEL_HOURS = (600.0, 168.0, 48.0, 12.0, 3.0)
_PRIOR_TRIPS = 4.0  # pads each ratio, so that a handful of trips moves it little
RATIOS, CONTEXT = 18, 10
SLOTS = 48
# Where learning starts: each ratio's weight, in the order of `StationRecord.features`, and the log dispersion.
_USUAL_OUTPUTS = (0.9, 0.3, *[0.03] * 8, *[0.0] * 4, 0.05, 0.3, 0.2, 0.15, -2.0)


@dataclass(frozen=True)
class StationRecord:
    """Log ratios of observed to expected. Arrays end in stations x flows x features."""

    overall: Tensor
    gained: Tensor
    context: Tensor
    by_slot: Tensor
    """One row for each of `slots`: three ratios, and last how busy the slot is."""
    by_week_hour: Tensor

    def features(self, slot: Tensor, week_hour: Tensor, lead: Tensor) -> tuple[Tensor, Tensor]:
        """The ratios and their context, as hours x stations x flows x features."""
        by_slot, cells = self.by_slot[slot], (len(slot), *self.overall.shape[:2], -1)
        still_there = faded(lead / 24 - 1)[:, None, None, None]  # a bike can leave only once
        ratios = [
            self.overall.expand(cells),
            self.gained * still_there,
            by_slot[..., :-1],
            self.by_week_hour[week_hour],
        ]
        context = [self.context.expand(cells), by_slot[..., -1:], lead_features(lead)[:, None, None].expand(cells)]
        return torch.cat(ratios, -1), torch.cat(context, -1)


def slots(hours: Calendar) -> tuple[Tensor, Tensor]:
    """Each hour's place among the 48 of a working day and a day off, and among the 168 of a week."""
    return torch.from_numpy(hours.hour + 24 * hours.off), torch.from_numpy(hours.hour + 24 * hours.weekday)


def share_out(counts: Tensor, expected: Tensor) -> Tensor:
    """`expected` (hours x stations x flows), scaled to the trips that each hour really had."""
    return expected * (counts.sum(1, keepdim=True) / expected.sum(1, keepdim=True).clamp(min=1e-9))


def station_record(counts: Tensor, expected: Tensor, slot: Tensor, week_hour: Tensor) -> StationRecord:
    """From hours x stations x flows, both 0 where unknown. `expected` comes from `share_out`."""
    fading = fading_weights(len(counts), _LEVEL_HOURS)
    seen, due = torch.tensordot(fading, counts, 1), torch.tensordot(fading, expected, 1)
    level = (seen[0] + _PRIOR_TRIPS) / (due[0] + _PRIOR_TRIPS)

    def ratio(seen: Tensor, due: Tensor, prior: float = _PRIOR_TRIPS) -> Tensor:
        return torch.log((seen + prior) / (due * level + prior))

    recent = ratio(seen[1:], due[1:])
    surplus = (seen[3] - due[3] * level) / (due[3] * level + _PRIOR_TRIPS).sqrt()
    # More returns than usual leave bikes to take, and more pickups leave docks to fill.
    imbalance = torch.tanh((surplus.flip(-1) - surplus) / 4)
    # A station holds only so many bikes, so what it has gained it tends to lose.
    gained = torch.tanh((seen[1:] - seen[1:].flip(-1)) / (seen[1:].sum(-1, keepdim=True) + _PRIOR_TRIPS).sqrt())
    trips_a_day = (due[1] * level).sum(-1, keepdim=True) / 7
    overall = torch.stack([level.log(), *recent, *recent.flip(-1), imbalance], -1)
    gained = (gained / (trips_a_day + 1).sqrt()).movedim(0, -1)

    usual = expected * level
    variance = usual + 0.5
    scatter = torch.tensordot(fading[0], (counts - usual).square_().div_(variance), 1)
    chance = torch.tensordot(fading[0], usual.div_(variance), 1)
    second_flow = torch.arange(level.size(-1)).expand_as(level)
    context = [torch.log((scatter + 10) / (chance + 10)), torch.log1p(due[0]) / 4, torch.log1p(seen[0]) / 4]
    context += [torch.log1p(seen[3]) / 2, torch.log1p(seen[2]) / 3, second_flow]

    slot_seen, slot_due = (binned(values, slot, SLOTS, fading[0]) for values in (counts, expected))
    late_seen, late_due = (binned(values, slot, SLOTS, fading[1]) for values in (counts, expected))
    near = _near_slots()
    hours_in_slot = binned(torch.ones(len(slot), 1, 1), slot, SLOTS, fading[0])
    by_slot = [
        ratio(slot_seen, slot_due, 10.0),
        ratio(torch.tensordot(near, slot_seen, 1), torch.tensordot(near, slot_due, 1), 20.0),
        ratio(late_seen, late_due),
        torch.log((slot_due * level + 0.1) / (hours_in_slot + 1)) / 2,
    ]
    week_seen, week_due = (binned(values, week_hour, 168, fading[0]) for values in (counts, expected))
    by_week_hour = ratio(week_seen, week_due, 6.0)
    return StationRecord(overall, gained, torch.stack(context, -1), torch.stack(by_slot, -1), by_week_hour[..., None])


def _near_slots() -> Tensor:
    """48 x 48 weights of neighbouring hours, mostly on the same kind of day."""
    apart = np.abs((np.arange(24)[:, None] - np.arange(24) + 12) % 24 - 12)
    return torch.from_numpy(np.kron([[1, 0.2], [0.2, 1]], np.exp(-apart / 2))).float()


class StationCorrection(nn.Module):
    """Weighs the ratios by how much evidence they hold and how far ahead the hour is. No evidence, no correction."""

    usual_outputs: Tensor

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.hidden = nn.Linear(RATIOS + CONTEXT, width)
        self.output = nn.Linear(width, RATIOS + 1)
        self.register_buffer("usual_outputs", torch.tensor(_USUAL_OUTPUTS))
        with torch.no_grad():
            self.output.weight.mul_(0.05)
            self.output.bias.zero_()

    def forward(self, ratios: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to the log of a station's share, and the log of its dispersion given the system's total."""
        common = ratios.clamp(-1.0, 1.0)
        outputs = self.output(silu(self.hidden(torch.cat([common, context], -1)))) + self.usual_outputs
        # A level that is far off is too rare to learn a weight for, and too plain to doubt.
        far_off = ratios[..., 0] - common[..., 0]
        return (outputs[..., :-1].clamp(-1.2, 1.2) * common).sum(-1) + far_off, outputs[..., -1].clamp(-7.0, 1.5)
