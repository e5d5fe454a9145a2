"""Fits the network that gives the whole system's expected trips."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bikecast.model.demand.distribution import negative_log_likelihood
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.training.demand.descent import Progress, descend
from bikecast.training.demand.examples import MEMBERS, Examples, learned_by
from bikecast.training.report.findings import Losses

# An average of a damping channel, such as the rain of the past day, starts at this cost in log trips.
_AVERAGE_DAMPING = 0.15
_WIDTHS = 32, 16
_KNOT_HOURS, _LEVEL_STIFFNESS = 14 * 24, 1500
_LARGE_MISS = 0.6
_BATCH = 512


@dataclass(frozen=True)
class SystemFit:
    network: Ensemble
    losses: Losses
    held_out: Tensor
    """hours x flows: the log total from the member that did not learn the hour, without the level."""
    damping: Tensor
    level: Tensor
    """For each hour, the slow growth that the network was spared. The last is part of its bias."""


def fit_system(examples: Examples, coverage: Tensor, effort: float, progress: Progress) -> SystemFit:
    """Fits the ensemble to the hourly totals, beside a slow level that takes up the system's growth.

    `coverage` (hours x flows) is the part of the system that each hour's counts cover.
    """
    totals, known = examples.counts.sum(1), coverage > 0
    length, flows = totals.shape
    inputs, damping = examples.weather.size(1), examples.weather_encoder.damping_inputs
    network = Ensemble(MEMBERS, examples.calendar.inputs.size(1), inputs, damping, _WIDTHS, flows)
    usual = float((totals.sum() / coverage.sum()).log())
    with torch.no_grad():
        network.output_bias.fill_(usual)
        network.second[..., network.plain_neurons :] *= 0.1
        costs = {channel.name: channel.damping for channel in CHANNELS}
        for gate, name in enumerate(examples.weather_encoder.names[network.plain_inputs :], network.plain_neurons):
            network.second_bias[..., gate] = math.log(math.expm1(costs.get(name) or _AVERAGE_DAMPING))
    knots = nn.Parameter(torch.zeros(length // _KNOT_HOURS + 2))
    position = (length - 1 - torch.arange(length)) / _KNOT_HOURS  # the first knot is at the last hour
    below, part = position.long(), position.frac()
    log_dispersion = nn.Parameter(torch.tensor([-3.0, -0.3, 1.0]))
    log_coverage, usable = coverage.clamp(min=1e-9).log(), torch.nonzero(known.any(1))[:, 0]

    def level(rows: Tensor) -> Tensor:
        return torch.lerp(knots[below[rows]], knots[below[rows] + 1], part[rows])

    def row_losses(rows: Tensor, blur: float = 0.0) -> tuple[Tensor, Tensor]:
        """Returns, as members x rows, the loss that even the right mean would leave, and the rest."""
        weather = examples.weather[rows]
        weather[:, : network.plain_inputs] += blur * torch.randn(len(rows), network.plain_inputs)
        second = network.hidden(examples.calendar.inputs[rows], weather[None])[1]
        log_mean = network.member_outputs(second) + level(rows)[:, None]
        size, wet = (log_mean.detach() - usual).clamp(-4, 2), torch.tanh(network.damping(second).detach())[..., None]
        dispersion = (log_dispersion[0] + log_dispersion[1] * size + log_dispersion[2] * wet).clamp(-6, 1)
        floor = negative_log_likelihood(totals[rows], (totals[rows] + 1e-3).log(), dispersion)
        miss = negative_log_likelihood(totals[rows], log_mean + log_coverage[rows], dispersion) - floor
        # Large misses count less than a likelihood would have it: a parade or a storm warning is not in the inputs.
        miss = 2 * _LARGE_MISS * ((1 + miss.clamp(min=0) / _LARGE_MISS).sqrt() - 1)
        weights = known[rows] * (size * 0.4).exp()  # dispatch cares most for the busy hours
        return (floor * weights).mean(-1), (miss * weights).mean(-1)

    def loss() -> Tensor:
        rows = usable[torch.randint(len(usable), (_BATCH,))]
        learned = learned_by(examples.held_out_by[rows])
        steps = knots.diff()
        wander = ((steps - steps.mean()) ** 2).sum() + steps.mean() ** 2
        floor, miss = row_losses(rows, blur=0.15)
        total: Tensor = ((floor + miss) * learned).sum() / learned.sum() + _LEVEL_STIFFNESS * wander / len(usable)
        return total

    steps = max(int(1500 * effort), 100)
    weights = [network.from_calendar, network.from_weather, network.second, network.output]
    others = [network.first_bias, network.second_bias, network.output_bias, knots, log_dispersion]
    years = len(usable) / 8760
    decay = 0.4 / max(years, years**0.5)  # a short history needs a firmer hand
    groups = [{"params": weights, "lr": 0.015, "weight_decay": decay}, {"params": others, "lr": 0.015}]
    watched = usable[torch.randperm(len(usable))[:2000]]
    watched_learned, curve = learned_by(examples.held_out_by[watched]), []
    for step in descend(groups, steps, loss, progress):
        if step % (steps // 20) == 0 or step == steps:
            with torch.no_grad():
                losses = row_losses(watched)[1]
            curve.append((step, float(losses[watched_learned].mean()), float(losses[~watched_learned].mean())))

    with torch.no_grad():
        hours = torch.arange(length)
        second = network.hidden(examples.calendar.inputs, examples.weather[None])[1]
        own = examples.held_out_by, hours
        held_out, damping_taken = network.member_outputs(second)[own], network.damping(second)[own]
        network.output_bias.add_(knots[0])
        at_steps, training, unseen = zip(*curve, strict=True)
        return SystemFit(
            network, Losses(at_steps, training, unseen, unit="step"), held_out, damping_taken, level(hours)
        )
