"""Fits the network that gives the whole system's expected trips."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bikecast.model.demand.distribution import negative_log_likelihood
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.progress import Progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.examples import Examples, learned_by
from bikecast.training.report.findings import Losses

_KNOT_HOURS, _LEVEL_STIFFNESS = 14 * 24, 1500
_LARGE_MISS = 0.6
_BATCH = 512
_FEWEST_STEPS, _STEPS_FOR_A_YEAR = 100, 1300
_PULL = 0.8  # towards the pretrained weights, at a year of counts
_BIAS_PULL = 0.03  # of that: systems differ most in how much rain matters, which is the gates' bias


@dataclass(frozen=True)
class SystemFit:
    network: Ensemble
    losses: Losses
    held_out: Tensor
    """hours x flows: the log total from the member that did not learn the hour, without the level."""
    damping: Tensor
    level: Tensor
    """For each hour, the slow growth that the network was spared. The last is part of its bias."""


class SystemLoss(nn.Module):
    """Scores a network on one system's hourly totals, beside a slow level that takes up the system's growth."""

    def __init__(self, examples: Examples, coverage: Tensor) -> None:
        """`coverage` (hours x flows) is the part of the system that each hour's counts cover."""
        super().__init__()
        self.examples, self.coverage, self.totals = examples, coverage, examples.counts.sum(1)
        self.usable = torch.nonzero(coverage.any(1))[:, 0]
        self.usual = float((self.totals.sum() / coverage.sum()).log())
        self.knots = nn.Parameter(torch.zeros(len(coverage) // _KNOT_HOURS + 2))
        self.log_dispersion = nn.Parameter(torch.tensor([-3.0, -0.3, 1.0]))

    def draw(self, hours: int) -> Tensor:
        return self.usable[torch.randint(len(self.usable), (hours,))]

    def level(self, rows: Tensor) -> Tensor:
        position = (len(self.totals) - 1 - rows) / _KNOT_HOURS  # the first knot is at the last hour
        return torch.lerp(self.knots[position.long()], self.knots[position.long() + 1], position.frac())

    def outputs(self, network: Ensemble, rows: Tensor, blur: float = 0.0) -> tuple[Tensor, Tensor]:
        """Returns each member's log totals (members x rows x flows), without the level, and their damping."""
        weather = self.examples.weather[rows]
        weather[:, : network.plain_inputs] += blur * torch.randn(len(rows), network.plain_inputs)
        second = network.hidden(self.examples.calendar.inputs[rows], weather[None])[1]
        return network.member_outputs(second)[..., : self.totals.size(1)], network.damping(second)

    def forward(self, network: Ensemble, rows: Tensor, offset: Tensor | float = 0.0) -> Tensor:
        """The loss on some hours. `offset` is added to the log totals."""
        log_mean, damping = self.outputs(network, rows, blur=0.15)
        log_mean, totals, coverage = (
            log_mean + self.level(rows)[:, None] + offset,
            self.totals[rows],
            self.coverage[rows],
        )
        size, wet = (log_mean.detach() - self.usual).clamp(-4, 2), torch.tanh(damping.detach())[..., None]
        constant, per_size, per_damping = self.log_dispersion
        dispersion = (constant + per_size * size + per_damping * wet).clamp(-6, 1)
        floor = negative_log_likelihood(totals, (totals + 1e-3).log(), dispersion)  # what the right mean would leave
        miss = negative_log_likelihood(totals, log_mean + coverage.clamp(min=1e-9).log(), dispersion) - floor
        # Large misses count less than a likelihood would have it: a parade or a storm warning is not in the inputs.
        miss = 2 * _LARGE_MISS * ((1 + miss.clamp(min=0) / _LARGE_MISS).sqrt() - 1)
        weights = (coverage > 0) * (size * 0.4).exp()  # dispatch cares most for the busy hours
        learned, steps = learned_by(self.examples.held_out_by[rows]), self.knots.diff()
        wander = ((steps - steps.mean()) ** 2).sum() + steps.mean() ** 2
        fit = (((floor + miss) * weights).mean(-1) * learned).sum() / learned.sum()
        return fit + _LEVEL_STIFFNESS * wander / len(self.usable)

    @torch.no_grad()
    def expected(self, network: Ensemble, rows: Tensor) -> Tensor:
        """Returns the counts that each member expects: members x rows x flows."""
        return (self.outputs(network, rows)[0] + self.level(rows)[:, None]).exp() * self.coverage[rows]

    def errors(self, network: Ensemble, rows: Tensor) -> tuple[float, float]:
        """Returns the absolute error a trip, of the members that learn each hour and of the one that does not."""
        missed, trips = (self.expected(network, rows) - self.totals[rows]).abs().sum(-1), self.totals[rows].sum() + 1
        learned = learned_by(self.examples.held_out_by[rows])
        return float(missed[learned].sum() / (len(missed) - 1) / trips), float(missed[~learned].sum() / trips)


def fit_system(examples: Examples, coverage: Tensor, network: Ensemble, effort: float, progress: Progress) -> SystemFit:
    """Adapts a pretrained network to the hourly totals, as far as there is evidence for."""
    system = SystemLoss(examples, coverage)
    watched = system.usable[torch.randperm(len(system.usable))[:2000]]
    with torch.no_grad():
        seen, due = system.totals[watched].sum(0), system.expected(network, watched).sum(1, keepdim=True)
        network.output_bias.add_(((seen + 1) / (due + 1e-9)).log())

    years = len(system.usable) / 8760
    steps = max(int((_FEWEST_STEPS + _STEPS_FOR_A_YEAR * min(years, 1)) * effort), 40)
    weights = [network.from_calendar, network.from_weather, network.second, network.output]
    pull = _PULL / years
    groups = [
        {"params": weights, "lr": 0.015, "pull": pull},
        {"params": [network.first_bias, network.second_bias], "lr": 0.015, "pull": pull * _BIAS_PULL},
        {"params": [network.output_bias, *system.parameters()], "lr": 0.015},
    ]
    curve, batch = [(0, *system.errors(network, watched))], min(_BATCH, 2 * len(system.usable))
    for step in descend(groups, steps, lambda: system(network, system.draw(batch)), progress):
        if step % (steps // 20) == 0 or step == steps:
            curve.append((step, *system.errors(network, watched)))

    with torch.no_grad():
        hours = torch.arange(len(coverage))
        held_out, damping = (values[examples.held_out_by, hours] for values in system.outputs(network, hours))
        network.output_bias.add_(system.knots[0])
        at_steps, training, unseen = zip(*curve, strict=True)
        return SystemFit(
            network, Losses(at_steps, training, unseen, unit="step"), held_out, damping, system.level(hours)
        )
