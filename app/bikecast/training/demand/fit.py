"""From a data set to the files of a demand model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import FLOWS, DataSet, History
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.corrections.net_flow import NetFlowCorrection
from bikecast.model.demand.corrections.state import Corrections
from bikecast.model.demand.corrections.stations import StationCorrection, StationRatios
from bikecast.model.demand.metadata import TrainingMetadata
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.ensemble import LAYERS, Ensemble
from bikecast.model.demand.network.expectation import Expectation
from bikecast.model.demand.network.whole import METHODS, DemandNetwork
from bikecast.model.demand.request import HOURS_BEFORE
from bikecast.model.demand.settings import DemandSettings, default_settings
from bikecast.model.scaling import SCALING_FILE
from bikecast.training.demand.climate import weather_inputs
from bikecast.training.demand.descent import Progress, part_of
from bikecast.training.demand.examples import MEMBERS, Examples, examples
from bikecast.training.demand.net_flow import fit_net_flow_weights
from bikecast.training.demand.station_correction import fit_station_correction
from bikecast.training.demand.station_days import station_days
from bikecast.training.demand.stations import fit_stations
from bikecast.training.demand.system import fit_system
from bikecast.training.demand.system_correction import fit_system_correction
from bikecast.training.report.findings import Losses


@dataclass(frozen=True)
class Fitted:
    files: dict[str, bytes]
    manifest: dict[str, Any]
    losses: Losses

    def load(self, name: str = "unsaved") -> DemandModel:
        return DemandModel(name, "0", self.manifest, self.files)


@dataclass(frozen=True)
class StationParts:
    """The parts of a model that share trips out. A model of a whole system has none of them."""

    coverage: Tensor
    """hours x flows: the part of the system that each hour's counts cover."""
    network: Ensemble | None = None
    correction: StationCorrection | None = None
    net_flow: NetFlowCorrection | None = None


def fit(data: DataSet, seed: int, effort: float, progress: Progress, keep_counts: bool = True) -> Fitted:
    """Fits every part of a demand model. `effort` scales their steps, and the same seed gives the same model."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # sums then come out the same on any number of cores, and the steps are too small for more
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return _fit(data, default_settings(), effort, progress, keep_counts)
    finally:
        torch.set_num_threads(threads)


def counted_flows(history: History) -> list[int]:
    """Returns the positions in FLOWS of those that have trips."""
    return [position for position in range(len(FLOWS)) if (history.counts[..., position] > 0).any()]


def fit_station_parts(
    data: DataSet, rows: Examples, settings: DemandSettings, effort: float, progress: Progress
) -> StationParts:
    """Fits the stations' network, and then both corrections on its held-out errors."""
    if not data.stations:
        return StationParts(coverage=rows.exposure[:, 0])
    shares = fit_stations(rows, data.stations, effort, part_of(progress, 0, 0.6))
    ratios = StationRatios(settings.stations, settings.dispersion.longest_lead)
    has_both_flows = rows.counts.size(-1) == len(FLOWS)
    net_flow = NetFlowCorrection(settings.net_flow, settings.net_flow_weights) if has_both_flows else None
    window_hours = settings.state.window_hours
    days = station_days(rows, shares, ratios, net_flow, window_hours, effort, part_of(progress, 0.6, 0.8))
    correction = fit_station_correction(days, ratios, effort, part_of(progress, 0.8, 1))
    if net_flow:
        net_flow.weights = fit_net_flow_weights(days, correction, net_flow.weights)
    return StationParts(shares.coverage, shares.network, correction, net_flow)


def _fit(data: DataSet, settings: DemandSettings, effort: float, progress: Progress, keep_counts: bool) -> Fitted:
    history, flows = data.history, counted_flows(data.history)
    rows = examples(data, flows, settings) if flows else None
    if rows is None or not rows.counts.sum((0, 1)).all():
        raise InvalidInputError("the counts hold no trips to learn from")
    begun = 0.55 if data.stations else 0
    stations = fit_station_parts(data, rows, settings, effort, part_of(progress, 0, begun))
    rest = part_of(progress, begun, 1)
    system = fit_system(rows, stations.coverage, effort, part_of(rest, 0, 0.75))
    correction, dispersion = fit_system_correction(
        rows, system, stations.coverage, settings, effort, part_of(rest, 0.75, 1)
    )
    dispersion.unknown_weather.copy_(_cost_of_unknown_weather(history, rows, system.network))

    counted = (~np.isnan(history.counts)).any(axis=(1, 2))
    spans = np.flatnonzero(np.diff(counted, prepend=False, append=False)).reshape(-1, 2) + history.first_hour
    recent = history.between(history.end_hour - settings.state.window_hours - HOURS_BEFORE, history.end_hour)
    metadata = TrainingMetadata(data.system, data.stations, spans, recent if keep_counts else None)
    network = DemandNetwork(
        settings,
        metadata.trained_hours,
        rows.calendar_encoder,
        rows.weather_encoder,
        Expectation(system.network, stations.network),
        Corrections(settings, rows.status, correction, stations.correction, stations.net_flow),
        dispersion,
    )
    ensembles = [ensemble for ensemble in (system.network, stations.network) if ensemble]
    widths = [sum(ensemble.second.size(axis) for ensemble in ensembles) * MEMBERS for axis in (1, 2)]
    manifest = {
        "kind": "demand",
        "flows": [FLOWS[position] for position in flows],
        "features": {"calendar": rows.calendar_encoder.names, "weather": rows.weather_encoder.names},
        "layers": dict(zip(LAYERS, widths, strict=True)),
        "members": MEMBERS,
        "settings": settings.document(),
    }
    files = torchscript.export(network, METHODS) | metadata.to_files() | {SCALING_FILE: rows.scaling.to_json()}
    return Fitted(files, manifest, system.losses)


@torch.no_grad()
def _cost_of_unknown_weather(history: History, rows: Examples, network: Ensemble) -> Tensor:
    """Returns, for each channel, the dispersion that not knowing it adds: how far hiding it moves the forecast."""
    encoder, weights = rows.weather_encoder, rows.counts.sum((1, 2))

    def log_total(hidden: tuple[str, ...]) -> Tensor:
        inputs = weather_inputs(encoder, history, hidden)
        return network.forward(network.hidden(rows.calendar.inputs, inputs[None])[1])[:, 0]

    known = log_total(())

    def cost(hidden: tuple[str, ...]) -> Tensor:
        # From the mean absolute change, since a few storms would swell a variance far past the usual interval.
        return (1.25 * ((log_total(hidden) - known).abs() * weights).sum() / weights.sum()) ** 2 + 1e-4

    alone = torch.tensor([float(cost(tuple(fields))) for fields in encoder.channels.values()])
    return alone * cost(tuple(encoder.fields)) / alone.sum()
