"""Fits the network that shares an hour's trips out among the stations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.system import Station
from bikecast.model.demand.corrections.fading import faded
from bikecast.model.demand.inputs.neighbours import neighbour_weights, station_positions
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.progress import Progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.examples import Examples, learned_by
from bikecast.training.demand.pretrained import MEMBERS

WEEK = 168
_OWN_PATTERN_TRIPS, _OWN_LEVEL_TRIPS = 300, 10  # with this many trips, a station counts as much as its neighbours
_RECENT_HOURS, _HELD_OUT_HOURS = 60 * 24, 6 * WEEK
_CELLS_A_STEP = 200_000
_FEWEST_STEPS, _STEPS_FOR_A_YEAR = 150, 1000
_PULL = 1.5  # towards the pretrained neurons, at a year of counts or more
_OWN_WEIGHTS_COST = 40


@dataclass(frozen=True)
class StationFit:
    network: Ensemble
    coverage: Tensor
    """hours x flows: the expected share of the stations that were counted."""
    held_out_by: Tensor
    second: Tensor
    """The last hidden layer, members x hours x neurons."""
    week: Tensor
    levels: Tensor
    """weeks x stations x flows: each station's log size as known by the end of a week, less the last week's."""

    def held_out_logits(self, stations: Tensor) -> Tensor:
        """Returns these stations' logits from the member that did not learn each hour: hours x stations x flows."""
        flows = self.levels.size(-1)
        outputs = (flows * stations[:, None] + torch.arange(flows)).flatten()
        by_member = self.network.member_outputs(self.second, outputs)
        return by_member[self.held_out_by, torch.arange(len(self.week))].view(-1, len(stations), flows)


class StationLoss:
    """Scores a network by the multinomial likelihood of each hour's trips among the stations that were counted."""

    def __init__(self, examples: Examples) -> None:
        self.examples, (length, size, flows) = examples, examples.counts.shape
        self.week = (torch.arange(length) + -length % WEEK) // WEEK
        self.levels = _weekly_levels(examples.counts, examples.exposure, self.week)
        self.totals = examples.counts.sum((1, 2))
        # Long runs are held out, or the correction would never meet a pattern that has gone stale.
        run = int(np.clip(length // MEMBERS, 1, _HELD_OUT_HOURS))
        self.held_out_by = torch.arange(length).flip(0) // run % MEMBERS
        recency = 1 + 2 * torch.exp(-torch.arange(length).flip(0) / _RECENT_HOURS)  # stations' patterns change
        # Hours are drawn by the root of their trips: a night hour costs as much to work out and says little.
        self._chance = self.totals.sqrt() * recency * self.totals.sum() / (recency * self.totals).sum()
        self._batch = int(np.clip(_CELLS_A_STEP // (MEMBERS * size * flows), 24, 128))
        self._each_flow = torch.eye(flows).repeat(size, 1)

    def __call__(self, network: Ensemble, outputs: Tensor | None = None) -> Tensor:
        """The loss a trip on some random hours. `outputs` numbers this system's, in a network that has several."""
        examples, rows = self.examples, torch.multinomial(self._chance, self._batch, replacement=True)
        weather = examples.weather[rows]
        second = network.hidden(examples.calendar.inputs[rows], (weather + 0.3 * torch.randn_like(weather))[None])[1]
        logits, seen = network.member_outputs(second, outputs), examples.counts[rows].flatten(1)
        offered = (examples.exposure[rows] * self.levels[self.week[rows]].exp()).flatten(1)
        sums = (logits.clamp(max=20).exp() * offered) @ self._each_flow
        likelihood = (logits * seen).sum(-1) - ((seen @ self._each_flow) * (sums + 1e-9).log()).sum(-1)
        fit = (likelihood * learned_by(self.held_out_by[rows]) / self.totals[rows].sqrt()).mean() * self._chance.sum()
        weights = network.output if outputs is None else network.output[..., outputs]
        return (_OWN_WEIGHTS_COST * (weights**2).sum() / MEMBERS - fit) / self.totals.sum()


def fit_stations(
    examples: Examples, stations: Sequence[Station], network: Ensemble, effort: float, progress: Progress
) -> StationFit:
    """Gives each station its weights in a pretrained network, and adapts its neurons as far as there is evidence."""
    shares, (_, size, flows) = StationLoss(examples), examples.counts.shape
    years = min(examples.hours_counted / 8760, 1)
    shared = [network.from_calendar, network.from_weather, network.second, network.first_bias, network.second_bias]
    groups = [
        {"params": shared, "lr": 0.015, "pull": _PULL / years**0.75},
        {"params": [network.output, network.output_bias], "lr": 0.015, "eps": 1e-12},
    ]
    steps = max(int((_FEWEST_STEPS + _STEPS_FOR_A_YEAR * years) * effort), 60)
    for _ in descend(groups, steps, lambda: shares(network), progress):
        pass

    with torch.no_grad():
        second = network.hidden(examples.calendar.inputs, examples.weather[None])[1]
        usual = (second * (shares.totals / shares.totals.sum())[:, None]).sum(1, keepdim=True)
        network.output_bias.add_(shares.levels[-1].flatten())
        _lean_on_neighbours(network, usual, stations, examples.counts.sum(0))
        coverage = torch.cat([
            (network(part).view(-1, size, flows).softmax(1) * counted).sum(1)
            for part, counted in zip(second.split(1000, 1), examples.exposure.split(1000), strict=True)
        ])  # fmt: skip
    network.requires_grad_(False)
    return StationFit(network, coverage, shares.held_out_by, second, shares.week, shares.levels - shares.levels[-1])


def _weekly_levels(counts: Tensor, exposure: Tensor, week: Tensor) -> Tensor:
    """Returns each station's log size by the end of each week.

    Stations rise and fade. Given these sizes, the network need only learn their patterns.
    """
    weeks = int(week[-1]) + 1
    seen = torch.zeros(weeks, *counts.shape[1:]).index_add_(0, week, counts)
    due = torch.zeros_like(seen).index_add_(0, week, exposure * counts.sum(1, keepdim=True))
    overall = torch.ones_like(seen[0])
    for _ in range(8):  # a week's trips are shared only among the stations that were open in it
        scaled = due * seen.sum(1, keepdim=True) / (due * overall).sum(1, keepdim=True).clamp(min=1e-9)
        overall = (seen.sum(0) + 0.5) / (scaled.sum(0) + 0.5)
    age = torch.arange(weeks)[:, None] - torch.arange(weeks)
    fading = faded(age / 4) * (age >= 0)
    lately = (torch.tensordot(fading, seen, 1) + 20) / (torch.tensordot(fading, scaled * overall, 1) + 20)
    return torch.log(overall * lately)


def _lean_on_neighbours(network: Ensemble, usual: Tensor, stations: Sequence[Station], trips: Tensor) -> None:
    """Blends the weights of stations with few trips with their neighbours'.

    It also centres them, so that a neuron moves trips between stations and leaves their sum alone.
    """
    size = network.member_outputs(usual)
    weights, size = network.output.unflatten(-1, trips.shape), size.unflatten(-1, trips.shape)
    total = trips.sum(1, keepdim=True)
    own_pattern, own_level = (total / (total + half) for half in (_OWN_PATTERN_TRIPS, _OWN_LEVEL_TRIPS))
    borrowed = neighbour_weights(station_positions(stations), 0, own_pattern[:, 0] ** 4)
    weights, size = torch.lerp(borrowed @ weights, weights, own_pattern), torch.lerp(borrowed @ size, size, own_level)
    network.output.copy_((weights - (weights * size.softmax(2)).sum(2, keepdim=True)).flatten(2))
    network.output_bias.copy_(size.log_softmax(2).flatten(2) - usual @ network.output)
