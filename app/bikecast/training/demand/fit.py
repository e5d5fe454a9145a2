"""From a data set to the files of a demand model."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import FLOWS, DataSet, History
from bikecast.errors import InvalidInputError
from bikecast.model.demand.corrections.net_flow import NetFlowCorrection
from bikecast.model.demand.corrections.state import Corrections
from bikecast.model.demand.corrections.stations import StationCorrection, StationRatios
from bikecast.model.demand.metadata import TrainingMetadata
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.model.demand.network.expectation import Expectation
from bikecast.model.demand.network.whole import DemandNetwork
from bikecast.model.demand.request import HOURS_BEFORE
from bikecast.model.demand.settings import DemandSettings, default_settings
from bikecast.progress import Progress, part_of
from bikecast.training.demand.climate import weather_inputs, weather_ranges
from bikecast.training.demand.events import learn_crowds
from bikecast.training.demand.examples import Examples, examples
from bikecast.training.demand.fitted import Fitted
from bikecast.training.demand.net_flow import fit_net_flow_weights
from bikecast.training.demand.pretrained import Pretrained, shipped
from bikecast.training.demand.station_correction import fit_station_correction
from bikecast.training.demand.station_days import held_out_sample, station_days
from bikecast.training.demand.stations import fit_stations
from bikecast.training.demand.system import fit_system
from bikecast.training.demand.system_correction import fit_system_correction
from bikecast.training.demand.youth import settings_for

# With fewer days than the first, a system's own errors only mislead the pretrained corrections of the stations.
_FEWEST_DAYS, _DAYS_FOR_FULL_EFFORT = 28, 240
_ORIGINS, _CORRECTION_STEPS, _CORRECTION_PULL = 500, 1000, 2.0


@dataclass(frozen=True)
class StationParts:
    """The parts of a model that share trips out. A model of a whole system has none of them."""

    coverage: Tensor
    """hours x flows: the part of the system that each hour's counts cover."""
    network: Ensemble | None = None
    correction: StationCorrection | None = None
    net_flow: NetFlowCorrection | None = None


def fit(
    data: DataSet,
    seed: int,
    effort: float,
    progress: Progress,
    keep_counts: bool = True,
    pretrained: Pretrained | None = None,
) -> Fitted:
    """Fits every part of a demand model. `effort` scales their steps, and the same seed gives the same model."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # sums then come out the same on any number of cores, and the steps are too small for more
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return _fit(data, pretrained or shipped(), effort, progress, keep_counts)
    finally:
        torch.set_num_threads(threads)


def counted_flows(history: History) -> list[int]:
    """Returns the positions in FLOWS of those that have trips."""
    return [position for position in range(len(FLOWS)) if (history.counts[..., position] > 0).any()]


def station_corrections(
    settings: DemandSettings, pretrained: Pretrained, flows: int
) -> tuple[StationCorrection, NetFlowCorrection | None]:
    """Returns the stations' corrections as they are before a system's own errors are known."""
    ratios = StationRatios(settings.stations, settings.dispersion.longest_lead)
    net_flow = NetFlowCorrection(settings.net_flow, settings.net_flow_weights) if flows == len(FLOWS) else None
    return pretrained.station_correction(ratios), net_flow


def fit_station_parts(
    data: DataSet, rows: Examples, settings: DemandSettings, pretrained: Pretrained, effort: float, progress: Progress
) -> StationParts:
    """Fits the stations' network, and then both corrections on its held-out errors."""
    if not data.stations:
        return StationParts(coverage=rows.exposure[:, 0])
    network = pretrained.station_network(
        rows.calendar_encoder.names, rows.weather_encoder.names, rows.counts[0].numel()
    )
    shares = fit_stations(rows, data.stations, network, effort, part_of(progress, 0, 0.6))
    correction, net_flow = station_corrections(settings, pretrained, rows.counts.size(-1))
    if (days_counted := rows.hours_counted / 24) >= _FEWEST_DAYS:
        effort *= min(days_counted / _DAYS_FOR_FULL_EFFORT, 1)
        sample, origins = held_out_sample(rows, shares), max(int(_ORIGINS * effort), 10)
        window_hours = settings.state.window_hours
        days = station_days(sample, correction.ratios, net_flow, window_hours, origins, part_of(progress, 0.6, 0.8))
        steps, pull = int(_CORRECTION_STEPS * effort), _CORRECTION_PULL * 365 / days_counted
        fit_station_correction(days, correction, steps, batch=48, pull=pull, progress=part_of(progress, 0.8, 1))
        if net_flow:
            net_flow.weights = fit_net_flow_weights(days, correction, net_flow.weights)
    return StationParts(shares.coverage, shares.network, correction, net_flow)


def _fit(data: DataSet, pretrained: Pretrained, effort: float, progress: Progress, keep_counts: bool) -> Fitted:
    history, flows, shared = data.history, counted_flows(data.history), pretrained.about.inputs
    rows = examples(data, flows, default_settings(), shared) if flows else None
    if rows is None or not rows.counts.sum((0, 1)).all():
        raise InvalidInputError("the counts hold no trips to learn from")
    settings = settings_for(default_settings(), rows.hours_counted, pretrained.about)
    begun = 0.55 if data.stations else 0
    stations = fit_station_parts(data, rows, settings, pretrained, effort, part_of(progress, 0, begun))
    rest = part_of(progress, begun, 1)
    start = pretrained.system_network(rows.calendar_encoder.names, rows.weather_encoder, flows)
    system = fit_system(rows, stations.coverage, start, effort, part_of(rest, 0, 0.75))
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
    learn_crowds(data, flows, network)
    ranges = weather_ranges(history.weather, shared)
    return Fitted.of(network, settings, flows, metadata, rows.scaling, ranges, system.losses)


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
