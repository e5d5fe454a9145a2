"""From a data set to the files of a demand model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import FLOWS, DataSet
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network import LAYERS, DemandNetwork, Members
from bikecast.model.demand.recent import RECENT_HOURS
from bikecast.model.demand.stored import Facts
from bikecast.model.demand.weather import CHANNELS, HOURS_BEFORE, padded
from bikecast.model.scaling import SCALING_FILE
from bikecast.training.demand.descent import Progress, part_of
from bikecast.training.demand.examples import MEMBERS, Examples, examples
from bikecast.training.demand.net_flow import fit_net_weights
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


def fit(data: DataSet, seed: int, effort: float, progress: Progress, keep_counts: bool = True) -> Fitted:
    """`effort` scales the steps of every part. The same seed gives the same model."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # sums then come out the same on any number of cores, and the steps are too small for more
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return _fit(data, effort, progress, keep_counts)
    finally:
        torch.set_num_threads(threads)


def _fit(data: DataSet, effort: float, progress: Progress, keep_counts: bool) -> Fitted:
    history = data.history
    flows = [position for position in range(len(FLOWS)) if (history.counts[..., position] > 0).any()]
    rows = examples(data, flows) if flows else None
    if rows is None or not rows.counts.sum((0, 1)).all():
        raise InvalidInputError("the counts hold no trips to learn from")
    stations = station_correction = None
    coverage, begun, net_weights = rows.exposure[:, 0], 0.0, torch.empty(0)
    if data.stations:
        shares = fit_stations(rows, data.stations, effort, part_of(progress, 0, 0.35))
        days = station_days(rows, shares, effort, part_of(progress, 0.35, 0.45))
        station_correction = fit_station_correction(days, effort, part_of(progress, 0.45, 0.55))
        net_weights = fit_net_weights(days, station_correction)
        stations, coverage, begun = shares.network, shares.coverage, 0.55
    rest = part_of(progress, begun, 1)
    system = fit_system(rows, coverage, effort, part_of(rest, 0, 0.75))
    drift, spread = fit_system_correction(rows, system, coverage, effort, part_of(rest, 0.75, 1))
    spread.unknown_weather.copy_(_cost_of_unknown_weather(data, rows, system.network))
    network = DemandNetwork(system.network, stations, drift, spread, station_correction, net_weights)

    counted = (~np.isnan(history.counts)).any(axis=(1, 2))
    spans = np.flatnonzero(np.diff(counted, prepend=False, append=False)).reshape(-1, 2) + history.first_hour
    recent = history.between(history.end_hour - RECENT_HOURS - HOURS_BEFORE, history.end_hour) if keep_counts else None
    facts = Facts(
        data.system, data.stations, rows.climate, rows.observance, spans, rows.opened, rows.quiet_since, recent
    )
    parts = [part for part in (system.network, stations) if part]
    widths = [sum(part.second.size(axis) for part in parts) * MEMBERS for axis in (1, 2)]
    manifest = {
        "kind": "demand",
        "flows": [FLOWS[position] for position in flows],
        "features": {"calendar": rows.calendar_inputs, "weather": list(rows.scaling.names)},
        "layers": dict(zip(LAYERS, widths, strict=True)),
        "members": MEMBERS,
    }
    files = torchscript.export(network) | facts.to_files() | {SCALING_FILE: rows.scaling.to_json()}
    return Fitted(files, manifest, system.losses)


@torch.no_grad()
def _cost_of_unknown_weather(data: DataSet, rows: Examples, network: Members) -> Tensor:
    """For each channel, the dispersion that not knowing it adds: how far the forecast moves when it is hidden."""
    history, climate = data.history, rows.climate
    typical, weights = climate.typical(history.first_hour, len(history.counts)), rows.counts.sum((1, 2))

    def log_total(hidden: tuple[str, ...]) -> Tensor:
        weather = np.where(np.isin(WEATHER_COLUMNS, hidden), np.float32("nan"), history.weather)
        inputs = torch.from_numpy(rows.scaling.apply(climate.inputs(padded(weather), typical)[0]))
        return network.forward(network.hidden(rows.calendar, inputs)[1])[0][:, 0]

    known = log_total(())

    def cost(hidden: tuple[str, ...]) -> Tensor:
        # From the mean absolute change, since a few storms would swell a variance far past the usual interval.
        return (1.25 * ((log_total(hidden) - known).abs() * weights).sum() / weights.sum()) ** 2 + 1e-4

    alone = torch.tensor([float(cost(CHANNELS[channel])) for channel in climate.channels])
    return alone * cost(WEATHER_COLUMNS) / alone.sum()
