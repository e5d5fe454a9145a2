"""Opens versions of older formats. Their files stay as they are on disk, and are upgraded each time they are loaded.

The upgrade puts the stored weights into today's modules. In format 1, `model.pt` held the networks alone, and the code
of that release did the rest, with the numbers in `format_1_settings.json`. In format 2 it knew nothing of events.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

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
_NAMES_SINCE_FORMAT_1 = {
    "system": "expectation.system",
    "stations": "expectation.stations",
    "station_correction": "corrections.stations",
    "net_weights": "corrections.net_flow.weights",
    "spread": "dispersion",
    "opened": "corrections.status.opened",
    "quiet_since": "corrections.status.quiet_since",
    "days": "calendar.observance.days",
    "taken_off": "calendar.observance.taken_off",
    "coefficients": "weather.typical_weights",
    "limits": "weather.limits",
}
_SETTINGS_FILE = Path(__file__).with_name("format_1_settings.json")


class _Stored(NamedTuple):
    """What each format keeps in a way of its own."""

    settings: DemandSettings
    weights: Mapping[str, Tensor]
    """By their names in `DemandNetwork`."""
    channels: Sequence[str]


def current_files(stored: StoredVersion) -> Mapping[str, bytes]:
    """Returns a version's files in today's format."""
    manifest, files = stored.manifest, stored.files
    with torch.random.fork_rng(devices=[]):  # new modules draw starting weights
        if manifest["kind"] != "demand":
            return files | _table_files(manifest, files) if manifest["format_version"] == 1 else files
        if manifest["format_version"] == 1:
            files = files | _recent_by_name(files)
            return files | _demand_files(manifest, files, _format_1(files))
        if manifest["format_version"] == 2:
            return files | _demand_files(manifest, files, _format_2(manifest, files))
    return files


def _table_files(manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> dict[str, bytes]:
    columns, target = InputColumns.model_validate(manifest["columns"]), Target.model_validate(manifest["target"])
    layers = torchscript.load(files[torchscript.MODEL_FILE])
    return torchscript.export(whole_network(layers, columns, target, Scaling.from_json(files[SCALING_FILE])))


def _format_1(files: Mapping[str, bytes]) -> _Stored:
    facts = unpack_arrays(files[FACTS_FILE])
    known = facts["known"]
    facts |= {name: facts[name][known] for name in ("coefficients", "limits")}
    weights = {}
    for name, values in (facts | torchscript.load(files[torchscript.MODEL_FILE]).state_dict()).items():
        part, dot, rest = name.partition(".")
        if part in _NAMES_SINCE_FORMAT_1:
            weights[_NAMES_SINCE_FORMAT_1[part] + dot + rest] = torch.as_tensor(values)
    settings = DemandSettings.model_validate_json(_SETTINGS_FILE.read_bytes())
    return _Stored(settings, weights, list(compress(_CHANNELS, known)))


def _recent_by_name(files: Mapping[str, bytes]) -> dict[str, bytes]:
    if RECENT_FILE not in files:
        return {}
    recent = unpack_arrays(files[RECENT_FILE])
    by_name = dict(zip(_WEATHER_COLUMNS, recent.pop("weather").T, strict=True))
    return {RECENT_FILE: pack_arrays(**recent, **by_name)}


def _format_2(manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> _Stored:
    network = torchscript.load(files[torchscript.MODEL_FILE])
    weights = {
        name: torch.from_numpy(values) for name, values in unpack_arrays(files[torchscript.WEIGHTS_FILE]).items()
    }
    return _Stored(DemandSettings.model_validate(manifest["settings"]), weights, list(network.weather.channels))


def _demand_files(manifest: Mapping[str, Any], files: Mapping[str, bytes], stored: _Stored) -> dict[str, bytes]:
    """Returns a `model.pt` of today's modules, with the stored weights and settings."""
    settings, weights = stored.settings, stored.weights
    metadata = TrainingMetadata.from_files({name: content for name, content in files.items() if name != RECENT_FILE})
    weather = _weather_encoder(stored, Scaling.from_json(files[SCALING_FILE]))
    days, taken_off = (weights[f"calendar.observance.{name}"].tolist() for name in ("days", "taken_off"))
    observance = Observance(dict(zip(days, taken_off, strict=True)))

    stations = station_correction = net_flow = None
    if metadata.stations:
        stations = _ensemble(weights, "expectation.stations")
        station_correction = StationCorrection(StationRatios(settings.stations, settings.dispersion.longest_lead))
        _load_station_correction(station_correction, weights, "corrections.stations")
        if len(manifest["flows"]) > 1:
            net_flow = NetFlowCorrection(settings.net_flow, weights["corrections.net_flow.weights"].tolist())
    opened, quiet_since = (weights[f"corrections.status.{name}"] for name in ("opened", "quiet_since"))
    status = StationLifecycle(settings.screening, opened, quiet_since)
    system_correction = SystemCorrection(settings.system, settings.prior("temperature" in weather.names))
    dispersion = DispersionModel(settings.dispersion, len(weather.channels))
    _load(dispersion, weights, "dispersion")
    network = DemandNetwork(
        settings,
        metadata.trained_hours,
        CalendarEncoder(metadata.system, observance, manifest["features"]["calendar"]),
        weather,
        Expectation(_ensemble(weights, "expectation.system"), stations),
        Corrections(settings, status, system_correction, station_correction, net_flow),
        dispersion,
    )
    return torchscript.export(network, METHODS)


def _weather_encoder(stored: _Stored, scaling: Scaling) -> WeatherEncoder:
    channels = {channel.name: channel for channel in CHANNELS}
    typical, limits = (stored.weights[f"weather.{name}"].tolist() for name in ("typical_weights", "limits"))
    rows = zip(stored.channels, typical, limits, strict=True)
    return WeatherEncoder([ChannelClimate(channels[name], *climate) for name, *climate in rows], scaling)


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
