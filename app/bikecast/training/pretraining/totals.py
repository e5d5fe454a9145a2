"""Fits the network of an average system's total, and measures how far systems stray from it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bikecast.model.demand.corrections.system import SystemCorrection, calendar_features
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.model.demand.settings import default_settings
from bikecast.progress import ignore_progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.pretrained import SharedInputs, new_system_network
from bikecast.training.demand.system import SystemLoss

_BATCH, _OWN_SHAPE_COST = 160, 0.01
_WINDOW_HOURS, _KNOWN_HOURS = 14 * 24, 3 * 24
_STARTING_DEVIATION, _PULL = 0.15, 0.002  # a few systems say little about some groups


def fit_average_system(systems: Sequence[SystemLoss], shared: SharedInputs, effort: float) -> Ensemble:
    """Fits one network to all systems. Each has a level and a shape of the day of its own beside it."""
    network = new_system_network(shared.calendar, shared.weather, shared.damping, flows=2)
    features = [calendar_features(system.examples.calendar)["time_by_kind_of_day"] for system in systems]
    own_shapes = torch.zeros(len(systems), features[0].size(1), 1, requires_grad=True)

    def loss() -> Tensor:
        total = _OWN_SHAPE_COST * own_shapes.square().sum()
        for system, of_hours, shape in zip(systems, features, own_shapes - own_shapes.mean(0), strict=True):
            rows = system.draw(_BATCH)
            total = total + system(network, rows, system.usual + of_hours[rows] @ shape)
        return total

    weights = [network.from_calendar, network.from_weather, network.second, network.output]
    others = [network.first_bias, network.second_bias, network.output_bias, own_shapes]
    others += [parameter for system in systems for parameter in system.parameters()]
    groups = [{"params": weights, "lr": 0.015, "weight_decay": 0.2}, {"params": others, "lr": 0.015}]
    for _ in descend(groups, int(1500 * effort), loss, ignore_progress):
        pass
    return network.requires_grad_(False)


def fit_deviations(systems: Sequence[SystemLoss], shared: SharedInputs, effort: float) -> dict[str, float]:
    """Returns the lasting deviation, for each group of the correction's features, that forecasts fortnights best.

    Each system is met by a network of the others, as a new one would be, and forecast daily from its fourth day.
    """
    settings, temperature = default_settings(), shared.weather.index("temperature")
    windows = []
    for system in systems:
        network = fit_average_system([other for other in systems if other is not system], shared, effort / 4)
        rows, hours = system.examples, torch.arange(len(system.totals))
        correction = SystemCorrection(settings.system, settings.prior("temperature" in rows.weather_encoder.names))
        log_total, damping = (values.mean(0) for values in system.outputs(network, hours))
        features = correction.features(rows.calendar, damping, rows.weather[:, temperature])
        counts, due = system.totals.sum(1), (log_total.exp() * system.coverage).sum(1)
        windows.append((system, correction, correction.deviations, features, counts, due))
    log_factors = torch.zeros(len(correction.groups), requires_grad=True)

    def loss() -> Tensor:
        system, correction, usual, features, counts, due = windows[int(torch.randint(len(windows), ()))]
        first = min(int(system.draw(1)), len(due) - _WINDOW_HOURS)
        features, counts, due = (values[first : first + _WINDOW_HOURS] for values in (features, counts, due))
        lasting = torch.hypot(usual[:, -1], _STARTING_DEVIATION * log_factors.exp())
        correction.deviations = torch.cat([usual[:, :-1], lasting[:, None]], 1)
        due = due * (counts[:_KNOWN_HOURS].sum() + 1) / (due[:_KNOWN_HOURS].sum() + 1)
        factor, innovations, _ = correction.whiten(correction.advance(None, features), counts, due)
        target = torch.arange(_KNOWN_HOURS, _WINDOW_HOURS)
        mean = due[target] * (factor * innovations).cumsum(1)[target, target // 24 * 24 - 1].exp()
        error: Tensor = ((mean - counts[target]).abs().sum() + 1).log()
        return error + _PULL * log_factors.square().sum()

    for _ in descend([{"params": [log_factors], "lr": 0.1}], int(400 * effort), loss, ignore_progress):
        pass
    deviations = (_STARTING_DEVIATION * log_factors.exp()).tolist()
    return {group: round(deviation, 3) for group, deviation in zip(correction.groups, deviations, strict=True)}
