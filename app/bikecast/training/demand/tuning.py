"""Fits the settings that all systems share, on several systems' held-out hours."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import DataSet
from bikecast.model.demand.corrections.system import SystemCorrection
from bikecast.model.demand.settings import DemandSettings, ResidualPrior
from bikecast.progress import ignore_progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.examples import examples
from bikecast.training.demand.fit import counted_flows, fit_station_parts
from bikecast.training.demand.pretrained import shipped
from bikecast.training.demand.system import fit_system
from bikecast.training.demand.system_correction import CorrectionReplay

_STEPS = 400
_FLAT_DEVIATION, _FLAT_NOISE = 0.03, {"constant": 0.005, "chance": 1.0, "damping": 0.2, "jump": 0.5}
_FLAT_PERSISTENCE = 0.3
_PULL_TO_FLAT = 1e-4  # holds a number that the data says little about

Window = tuple[CorrectionReplay, int]


class PriorFit(NamedTuple):
    """A fitted prior, and the mean absolute error a trip on the windows that it was not fitted to."""

    prior: ResidualPrior
    error: float
    error_before: float


class SettingsFit(NamedTuple):
    priors: dict[str, PriorFit]
    """By the name of the setting. One that no data set bears on is left out."""
    net_flow_weights: list[float]


def fit_settings(data_sets: Sequence[DataSet], settings: DemandSettings, effort: float = 1) -> SettingsFit:
    """Trains the networks on each data set, with its weather and without, and fits the settings to their errors."""
    torch.manual_seed(0)
    replays, net_flow_weights, shared = [], [], shipped().about.inputs
    for data in data_sets:
        flows = counted_flows(data.history)
        rows = examples(data, flows, settings, shared)
        stations = fit_station_parts(data, rows, settings, shipped(), effort, ignore_progress)
        if stations.net_flow:
            net_flow_weights.append(stations.net_flow.weights)
        blind = replace(data, history=replace(data.history, weather=np.full_like(data.history.weather, np.nan)))
        for view in (rows, examples(blind, flows, settings, shared)) if rows.weather_encoder.fields else (rows,):
            start = shipped().system_network(view.calendar_encoder.names, view.weather_encoder, flows)
            system = fit_system(view, stations.coverage, start, effort, ignore_progress)
            replays.append(CorrectionReplay(view, system, stations.coverage, settings))
    priors = {
        name: _fit_prior(alike, settings, max(int(_STEPS * effort), 1))
        for name, has_temperature in {"prior_with_weather": True, "prior_without_weather": False}.items()
        if (alike := [replay for replay in replays if replay.has_temperature == has_temperature])
    }
    # Each system's weights were drawn towards the present ones, so their mean is a step towards what systems share.
    mean_weights = (
        torch.stack(net_flow_weights).mean(0) if net_flow_weights else torch.tensor(settings.net_flow_weights)
    )
    return SettingsFit(priors, _rounded(mean_weights))


def _fit_prior(replays: Sequence[CorrectionReplay], settings: DemandSettings, steps: int) -> PriorFit:
    """Starts from a flat prior. Of each system's windows, the latest third are kept for the errors."""
    fitted_on: list[list[int]] = [replay.ends[len(replay.ends) // 3 + 1 :] or replay.ends for replay in replays]
    held_out = [(replay, end) for replay in replays for end in replay.ends[: max(len(replay.ends) // 3, 1)]]
    before = replays[0].correction
    flat = ResidualPrior(
        {group: [_FLAT_DEVIATION] * len(before.lifetimes) for group in before.groups}, _FLAT_NOISE, _FLAT_PERSISTENCE
    )
    correction = SystemCorrection(settings.system, flat)
    starts = correction.deviations, correction.noise, correction.persistence
    log_factors = [torch.zeros_like(values, requires_grad=True) for values in starts]

    def apply_factors() -> None:
        correction.deviations, correction.noise, correction.persistence = (
            start * factor.exp() for start, factor in zip(starts, log_factors, strict=True)
        )

    def loss() -> Tensor:
        apply_factors()
        system = int(torch.randint(len(replays), ()))
        window = replays[system], fitted_on[system][int(torch.randint(len(fitted_on[system]), ()))]
        return _error(correction, window).log() + _PULL_TO_FLAT * sum(factor.square().sum() for factor in log_factors)

    for _ in descend([{"params": log_factors, "lr": 0.08}], steps, loss, ignore_progress):
        pass
    with torch.no_grad():
        apply_factors()
        error, error_before = (
            float(np.mean([_error(one, window) for window in held_out])) for one in (correction, before)
        )
    deviations = dict(zip(correction.groups, map(_rounded, correction.deviations), strict=True))
    noise = dict(zip(correction.causes, _rounded(correction.noise), strict=True))
    return PriorFit(ResidualPrior(deviations, noise, round(float(correction.persistence), 2)), error, error_before)


def _error(correction: SystemCorrection, window: Window) -> Tensor:
    """Returns the absolute error a trip, over every forecast within a window."""
    replay, end = window
    forecasts = replay.forecasts(correction, end)
    counts = replay.counts[forecasts.hour, 0]
    return ((forecasts.mean - counts).abs().sum() + 1) / (counts.sum() + 1)


def _rounded(values: Tensor) -> list[float]:
    return [float(f"{value:.2g}") for value in values.tolist()]
