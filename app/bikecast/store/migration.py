"""Opens versions of older formats. Their files stay as they are on disk, and are upgraded each time they are loaded.

In format 1, `model.pt` held the networks alone, and the code of that release did the rest. The upgrade puts the
stored weights into today's modules, with the numbers that this code had (`format_1_settings.json`).
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bikecast.data.system import System
from bikecast.model import torchscript
from bikecast.model.demand.corrections.dispersion import DispersionModel
from bikecast.model.demand.corrections.net_flow import NetFlowCorrection
from bikecast.model.demand.corrections.state import Corrections
from bikecast.model.demand.corrections.station_status import StationLifecycle
from bikecast.model.demand.corrections.stations import StationCorrection, StationRatios
from bikecast.model.demand.corrections.system import SystemCorrection
from bikecast.model.demand.inputs.calendar import CalendarEncoder
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.inputs.observance import Observance
from bikecast.model.demand.inputs.weather import ChannelClimate, WeatherEncoder
from bikecast.model.demand.metadata import FACTS_FILE, RECENT_FILE, TrainingMetadata, pack_arrays, unpack_arrays
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.model.demand.network.expectation import Expectation
from bikecast.model.demand.network.whole import METHODS, DemandNetwork
from bikecast.model.demand.settings import DemandSettings
from bikecast.model.scaling import SCALING_FILE, Scaling
from bikecast.model.table.columns import InputColumns
from bikecast.model.table.model import Target, whole_network
from bikecast.store.store import StoredVersion

# Format 1 kept these by position.
_CHANNELS = ("temperature", "humidity", "wind", "heat", "cloud", "rain", "rain_amount", "snow")
_WEATHER_COLUMNS = (
    *("temperature_c", "precipitation_mm", "snowfall_cm", "humidity_pct", "wind_kmh", "cloud_pct", "condition"),
)
_SETTINGS_FILE = Path(__file__).with_name("format_1_settings.json")


def current_files(stored: StoredVersion) -> Mapping[str, bytes]:
    """Returns a version's files in today's format."""
    if stored.manifest["format_version"] > 1:
        return stored.files
    upgrade = _demand_files if stored.manifest["kind"] == "demand" else _table_files
    with torch.random.fork_rng(devices=[]):  # new modules draw starting weights
        return stored.files | upgrade(stored.manifest, stored.files)


def _table_files(manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> dict[str, bytes]:
    columns, target = InputColumns.model_validate(manifest["columns"]), Target.model_validate(manifest["target"])
    layers = torchscript.load(files[torchscript.MODEL_FILE])
    return torchscript.export(whole_network(layers, columns, target, Scaling.from_json(files[SCALING_FILE])))


def _demand_files(manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> dict[str, bytes]:
    settings = DemandSettings.model_validate_json(_SETTINGS_FILE.read_bytes())
    facts, weights = unpack_arrays(files[FACTS_FILE]), torchscript.load(files[torchscript.MODEL_FILE]).state_dict()
    metadata = TrainingMetadata.from_files({name: content for name, content in files.items() if name != RECENT_FILE})
    weather = _weather_encoder(facts, Scaling.from_json(files[SCALING_FILE]))

    stations = station_correction = net_flow = None
    if metadata.stations:
        stations = _ensemble(weights, "stations")
        station_correction = StationCorrection(StationRatios(settings.stations, settings.dispersion.longest_lead))
        _load_station_correction(station_correction, weights, "station_correction")
        if len(manifest["flows"]) > 1:
            net_flow = NetFlowCorrection(settings.net_flow, weights["net_weights"].tolist())
    status = StationLifecycle(settings.screening, torch.tensor(facts["opened"]), torch.tensor(facts["quiet_since"]))
    system_correction = SystemCorrection(settings.system, settings.prior("temperature" in weather.names))
    dispersion = DispersionModel(settings.dispersion, len(weather.channels))
    _load(dispersion, weights, "spread")
    network = DemandNetwork(
        settings,
        metadata.trained_hours,
        _calendar_encoder(facts, metadata.system, manifest["features"]["calendar"]),
        weather,
        Expectation(_ensemble(weights, "system"), stations),
        Corrections(settings, status, system_correction, station_correction, net_flow),
        dispersion,
    )
    upgraded = torchscript.export(network, METHODS)
    if RECENT_FILE in files:
        recent = unpack_arrays(files[RECENT_FILE])
        by_name = dict(zip(_WEATHER_COLUMNS, recent.pop("weather").T, strict=True))
        upgraded[RECENT_FILE] = pack_arrays(**recent, **by_name)
    return upgraded


def _calendar_encoder(facts: Mapping[str, Any], system: System, names: list[str]) -> CalendarEncoder:
    seen = dict(zip(facts["days"].tolist(), facts["taken_off"].tolist(), strict=True))
    return CalendarEncoder(system, Observance(seen), names)


def _weather_encoder(facts: Mapping[str, Any], scaling: Scaling) -> WeatherEncoder:
    channels = {channel.name: channel for channel in CHANNELS}
    climate = [
        ChannelClimate(channels[name], facts["coefficients"][row].tolist(), facts["limits"][row].tolist())
        for row, name in enumerate(_CHANNELS)
        if facts["known"][row]
    ]
    return WeatherEncoder(climate, scaling)


def _ensemble(weights: Mapping[str, Tensor], part: str) -> Ensemble:
    members, calendar, first = weights[f"{part}.from_calendar"].shape
    _, second, outputs = weights[f"{part}.output"].shape
    damping = weights[f"{part}.second"].size(2) - second
    weather = weights[f"{part}.from_weather"].size(1) + damping
    ensemble = Ensemble(members, calendar, weather, damping, (first, second), outputs)
    _load(ensemble, weights, part)
    return ensemble


def _load(module: nn.Module, weights: Mapping[str, Tensor], part: str) -> None:
    module.load_state_dict({name: weights[f"{part}.{name}"] for name in module.state_dict()})


@torch.no_grad()
def _load_station_correction(correction: StationCorrection, weights: Mapping[str, Tensor], part: str) -> None:
    """The inputs that came with format 3 get no weight."""
    added = ("last_hour", "other_flow_hour", "gained_hour", "next_hour", "youth")
    inputs = [position for position, name in enumerate(correction.ratios.names) if name not in added]
    outputs = [position for position in inputs if position < len(correction.ratio_names)] + [-1]
    correction.hidden.weight.zero_()[:, inputs] = weights[f"{part}.hidden.weight"]
    correction.hidden.bias.copy_(weights[f"{part}.hidden.bias"])
    for name in ("output.weight", "output.bias", "usual_outputs"):
        correction.state_dict()[name].zero_()[outputs] = weights[f"{part}.{name}"]
