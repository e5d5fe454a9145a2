"""How each station's share of the system's trips has lately strayed from what the network expected."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from bikecast.model.demand.corrections.dispersion import lead_features
from bikecast.model.demand.corrections.fading import accumulate, faded
from bikecast.model.demand.settings import StationSettings

SPANS = ("week", "two_days", "half_day", "hours", "hour")
# The log ratios that correct a share, each with the weight at which learning starts.
RATIOS = {
    "level": 0.9,
    **{f"last_{span}": 0.3 if span == "week" else 0.03 for span in SPANS},
    **{f"other_flow_{span}": 0.03 for span in SPANS},
    "imbalance": 0.03,
    **{f"gained_{span}": 0.0 for span in SPANS},
    "slot": 0.05,
    "near_slots": 0.3,
    "slot_lately": 0.2,
    "week_hour": 0.15,
}
# What says how far each ratio can be trusted.
CONTEXT = (
    *("scatter", "trips_due", "trips_seen", "seen_half_day", "seen_two_days", "second_flow", "slot_volume"),
    *("next_hour", "next_hours", "next_day", "days_ahead", "youth"),
)
_STARTING_LOG_DISPERSION = -2.0


class StationFeatures(NamedTuple):
    """`RATIOS` and `CONTEXT` by name, as far as the past decides them. Each ends in stations x flows."""

    constant: dict[str, Tensor]
    gained: dict[str, Tensor]
    by_slot: dict[str, Tensor]
    by_week_hour: Tensor


def share_out(counts: Tensor, expected: Tensor, trained: int) -> Tensor:
    """Scales `expected` (hours x stations x flows) to each hour's trips at the first `trained` stations."""
    return expected * counts[:, :trained].sum(1, True).div(expected[:, :trained].sum(1, True).clamp(min=1e-9))


class StationRatios(nn.Module):
    """Keeps fading sums of each station's observed and expected trips, and turns them into `RATIOS` and `CONTEXT`."""

    settings: StationSettings
    lifetimes: Tensor
    near_slots: Tensor

    def __init__(self, settings: StationSettings, longest_lead: int) -> None:
        super().__init__()
        self.settings, self.longest_lead = settings, longest_lead
        self.spans, self.names = list(SPANS), [*RATIOS, *CONTEXT]
        self.register_buffer(
            "lifetimes", torch.tensor([*settings.lifetimes, settings.last_hour_lifetime]), persistent=False
        )
        # Neighbouring hours, mostly on the same kind of day.
        apart = ((torch.arange(24)[:, None] - torch.arange(24) + 12) % 24 - 12).abs()
        near = torch.kron(torch.tensor([[1, 0.2], [0.2, 1]]), torch.exp(-apart / 2))
        self.register_buffer("near_slots", near, persistent=False)

    def advance(
        self, earlier: dict[str, Tensor], counts: Tensor, expected: Tensor, slot: Tensor, week_hour: Tensor
    ) -> dict[str, Tensor]:
        """The fading sums by name, after more hours. At the start `earlier` is empty.

        `counts` and `expected` are hours x stations x flows, and 0 where unknown. `expected` comes from `share_out`.
        """
        sums: dict[str, Tensor] = {}
        one_bin, slowest = torch.zeros_like(slot), self.lifetimes[:1]
        for name, values in {"seen": counts, "due": expected}.items():
            sums[name] = accumulate(earlier.get(name), values, self.lifetimes, one_bin, 1)
            sums[f"slot_{name}"] = accumulate(earlier.get(f"slot_{name}"), values, self.lifetimes[:2], slot, 48)
            sums[f"week_{name}"] = accumulate(earlier.get(f"week_{name}"), values, slowest, week_hour, 168)
        sums["slot_hours"] = accumulate(earlier.get("slot_hours"), torch.ones(slot.size(0), 1, 1), slowest, slot, 48)
        # How much the counts scatter around the station's level, and how much chance alone would make them.
        usual = expected * self._level(sums)
        variance = usual + 0.5
        for name, values in {"scatter": (counts - usual).square_(), "chance": usual}.items():
            sums[name] = accumulate(earlier.get(name), values.div_(variance), slowest, one_bin, 1)
        return sums

    def summarise(self, sums: dict[str, Tensor]) -> StationFeatures:
        """The features that the sums give."""
        prior, level = self.settings.prior_trips, self._level(sums)
        seen = {span: sums["seen"][number + 1, 0] for number, span in enumerate(self.spans)}
        due = {span: sums["due"][number + 1, 0] * level for number, span in enumerate(self.spans)}
        surplus = (seen["half_day"] - due["half_day"]) / (due["half_day"] + prior).sqrt()
        constant = {
            "level": level.log(),
            # More returns than usual leave bikes to take, and more pickups leave docks to fill.
            "imbalance": torch.tanh((surplus.flip(-1) - surplus) / 4),
            "scatter": _log_ratio(sums["scatter"][0, 0], sums["chance"][0, 0], 10.0),
            "trips_due": torch.log1p(sums["due"][0, 0]) / 4,
            "trips_seen": torch.log1p(sums["seen"][0, 0]) / 4,
            "seen_half_day": torch.log1p(seen["half_day"]) / 2,
            "seen_two_days": torch.log1p(seen["two_days"]) / 3,
            "second_flow": torch.arange(level.size(-1)).float(),
            "youth": torch.tensor(self.settings.youth),
        }
        gained: dict[str, Tensor] = {}
        trips_a_day = due["week"].sum(-1, keepdim=True) / 7
        for span, trips in seen.items():
            constant[f"last_{span}"] = _log_ratio(trips, due[span], prior)
            constant[f"other_flow_{span}"] = constant[f"last_{span}"].flip(-1)
            # A station holds only so many bikes, so what it has gained it tends to lose.
            one_sided = (trips - trips.flip(-1)) / (trips.sum(-1, keepdim=True) + prior).sqrt()
            gained[f"gained_{span}"] = torch.tanh(one_sided) / (trips_a_day + 1).sqrt()

        slot_seen, late_seen = sums["slot_seen"].unbind()
        slot_due, late_due = (sums["slot_due"] * level).unbind()
        near_seen, near_due = [torch.tensordot(self.near_slots, values, 1) for values in [slot_seen, slot_due]]
        by_slot = {
            "slot": _log_ratio(slot_seen, slot_due, 10.0),
            "near_slots": _log_ratio(near_seen, near_due, 20.0),
            "slot_lately": _log_ratio(late_seen, late_due, prior),
            "slot_volume": torch.log((slot_due + 0.1) / (sums["slot_hours"][0] + 1)) / 2,
        }
        by_week_hour = _log_ratio(sums["week_seen"][0], sums["week_due"][0] * level, 6.0)
        return StationFeatures(constant, gained, by_slot, by_week_hour)

    def inputs(self, features: StationFeatures, slot: Tensor, week_hour: Tensor, lead: Tensor) -> Tensor:
        """Stacks `RATIOS` and then `CONTEXT` for some coming hours: features x hours x stations x flows."""
        named = features.constant.copy()
        named["week_hour"] = features.by_week_hour[week_hour]
        still_there = faded(lead / 24 - 1)[:, None, None]  # a bike can leave only once
        for name, values in features.gained.items():
            named[name] = values * still_there
        for name, values in features.by_slot.items():
            named[name] = values[slot]
        for name, values in lead_features(lead, self.longest_lead).items():
            named[name] = values[:, None, None]
        return torch.stack([named[name].expand_as(named["week_hour"]) for name in self.names])

    def _level(self, sums: dict[str, Tensor]) -> Tensor:
        """Observed over expected across the whole window: stations x flows."""
        return (sums["seen"][0, 0] + self.settings.prior_trips) / (sums["due"][0, 0] + self.settings.prior_trips)


class StationCorrection(nn.Module):
    """Weighs the ratios by how much evidence they hold and how far ahead the hour is. No evidence, no correction."""

    usual_outputs: Tensor

    def __init__(self, ratios: StationRatios, width: int = 24) -> None:
        super().__init__()
        self.ratios, self.ratio_names = ratios, list(RATIOS)
        self.hidden = nn.Linear(len(RATIOS) + len(CONTEXT), width)
        self.output = nn.Linear(width, len(RATIOS) + 1)
        with torch.no_grad():
            self.output.weight.mul_(0.05)
            self.output.bias.zero_()
        self.register_buffer("usual_outputs", torch.tensor([*RATIOS.values(), _STARTING_LOG_DISPERSION]))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to the log of a station's share, and the log of its dispersion given the system's total.

        `inputs` is from `StationRatios.inputs`: features x any cells.
        """
        cells, count = inputs.shape[1:], len(self.ratio_names)
        inputs = inputs.flatten(1)
        ratios = inputs[:count].clamp(-1.0, 1.0)
        hidden = silu(torch.addmm(self.hidden.bias[:, None], self.hidden.weight, torch.cat([ratios, inputs[count:]])))
        outputs = torch.addmm((self.output.bias + self.usual_outputs)[:, None], self.output.weight, hidden)
        weights, log_dispersion = outputs[:count].clamp(-1.2, 1.2), outputs[count].clamp(-7.0, 1.5)
        # A level that is far off is too rare to learn a weight for, and too plain to doubt.
        level = self.ratio_names.index("level")
        correction = (weights * ratios).sum(0) + inputs[level] - ratios[level]
        return correction.view(cells), log_dispersion.view(cells)


def _log_ratio(seen: Tensor, due: Tensor, prior_trips: float) -> Tensor:
    return torch.log((seen + prior_trips) / (due + prior_trips))
