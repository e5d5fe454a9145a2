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
from bikecast.training.demand.descent import Progress, descend
from bikecast.training.demand.examples import MEMBERS, Examples, learned_by

WEEK = 168
_OWN_PATTERN_TRIPS, _OWN_LEVEL_TRIPS = 150, 10  # with this many trips, a station counts as much as its neighbours
_RECENT_HOURS, _HELD_OUT_HOURS = 60 * 24, 6 * WEEK
_CELLS_A_STEP = 200_000
_WIDTHS = 32, 24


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


def fit_stations(examples: Examples, stations: Sequence[Station], effort: float, progress: Progress) -> StationFit:
    """Fits the ensemble by the multinomial likelihood of each hour's trips among the stations that were counted."""
    counts, exposure = examples.counts, examples.exposure
    length, size, flows = counts.shape
    week = (torch.arange(length) + -length % WEEK) // WEEK
    levels = _weekly_levels(counts, exposure, week)
    inputs = examples.calendar.inputs.size(1), examples.weather.size(1)
    network = Ensemble(MEMBERS, *inputs, 0, _WIDTHS, size * flows)
    totals = counts.sum((1, 2))
    # Hours are drawn by the root of their trips: a night hour costs as much to work out and says little.
    chance = totals.sqrt()
    recency = 1 + 2 * torch.exp(-torch.arange(length).flip(0) / _RECENT_HOURS)  # stations' patterns change
    recency /= (recency * totals).sum() / totals.sum()
    # Long runs are held out, or the correction would never meet a pattern that has gone stale.
    held_out_by = torch.arange(length).flip(0) // min(_HELD_OUT_HOURS, length // MEMBERS) % MEMBERS
    batch = int(np.clip(_CELLS_A_STEP // (MEMBERS * size * flows), 24, 128))
    steps = max(int(1200 * effort), 100)
    draws = iter(torch.multinomial(chance * recency, steps * batch, replacement=True).view(steps, batch))
    station_trips = counts.sum(0)

    def loss() -> Tensor:
        rows = next(draws)
        weather = examples.weather[rows]
        second = network.hidden(examples.calendar.inputs[rows], (weather + 0.3 * torch.randn_like(weather))[None])[1]
        logits = network.member_outputs(second)
        offered, seen = (exposure[rows] * levels[week[rows]].exp()).flatten(1), counts[rows].flatten(1)
        each_flow = torch.eye(flows).repeat(size, 1)
        sums = (logits.clamp(max=20).exp() * offered) @ each_flow
        likelihood = (logits * seen).sum(-1) - ((seen @ each_flow) * (sums + 1e-9).log()).sum(-1)
        fit = (likelihood * learned_by(held_out_by[rows]) / chance[rows]).mean() * (chance * recency).sum()
        return (10 * (network.output**2).sum() / MEMBERS - fit) / totals.sum()

    shared = [network.from_calendar, network.from_weather, network.second]
    others = [network.first_bias, network.second_bias, network.output, network.output_bias]
    groups = [
        {"params": shared, "lr": 0.015, "weight_decay": 0.7},
        {"params": others, "lr": 0.015, "eps": 1e-12},
    ]
    for _ in descend(groups, steps, loss, progress):
        pass

    with torch.no_grad():
        second = network.hidden(examples.calendar.inputs, examples.weather[None])[1]
        usual = (second * (totals / totals.sum())[:, None]).sum(1, keepdim=True)
        network.output_bias.add_(levels[-1].flatten())
        _lean_on_neighbours(network, usual, stations, station_trips)
        coverage = torch.cat([
            (network(part).view(-1, size, flows).softmax(1) * counted).sum(1)
            for part, counted in zip(second.split(1000, 1), exposure.split(1000), strict=True)
        ])  # fmt: skip
    network.requires_grad_(False)
    return StationFit(network, coverage, held_out_by, second, week, levels - levels[-1])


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
