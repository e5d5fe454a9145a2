"""A loaded version of a demand model: its TorchScript, and how to make the inputs that it reads."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import FLOWS, Floats
from bikecast.data.weather import WEATHER_COLUMNS, WeatherRow
from bikecast.model import torchscript
from bikecast.model.demand.calendar import Calendar, calendar
from bikecast.model.demand.stored import Facts
from bikecast.model.demand.weather import CHANNELS
from bikecast.model.demand.weather_units import check_units
from bikecast.model.scaling import SCALING_FILE, Scaling


class Pass(NamedTuple):
    """One run of the network; see `DemandNetwork.forward`."""

    log_total: Tensor
    damped: Tensor
    logits: Tensor
    layers: list[Tensor]


class DemandModel:
    def __init__(self, name: str, version: str, manifest: dict[str, Any], files: Mapping[str, bytes]) -> None:
        self.name, self.version, self.manifest = name, version, manifest
        self.facts = Facts.from_files(files)
        self.system, self.stations, self.climate = self.facts.system, self.facts.stations, self.facts.climate
        self.flows: tuple[str, ...] = tuple(manifest["flows"])
        self.flow_positions = [FLOWS.index(flow) for flow in self.flows]
        self.calendar_inputs: list[str] = manifest["features"]["calendar"]
        self.weather_inputs: list[str] = manifest["features"]["weather"]
        self.scaling = Scaling.from_json(files[SCALING_FILE]).of(self.weather_inputs)
        self.network = torchscript.load(files[torchscript.MODEL_FILE])

    @property
    def weather_columns(self) -> tuple[str, ...]:
        """The weather fields that move this model's forecast."""
        used = {column for channel in self.climate.channels for column in CHANNELS[channel]}
        return tuple(column for column in WEATHER_COLUMNS if column in used)

    def check_weather(self, rows: Sequence[WeatherRow]) -> None:
        """Raises InvalidInputError if observed weather is in a wrong unit."""
        check_units(rows, self.facts)

    def calendar(self, first_hour: int, hours: int) -> Calendar:
        return calendar(self.system, first_hour, hours, self.facts.observance)

    def scaled_weather(self, weather: Floats, typical: Floats) -> tuple[Tensor, NDArray[np.bool_]]:
        """`Climate.inputs`, as the network reads them."""
        inputs, unknown = self.climate.inputs(weather, typical)
        return torch.from_numpy(self.scaling.apply(inputs)), unknown

    def run(self, calendar: Tensor, weather: Tensor, scales: list[Tensor] | None = None) -> Pass:
        """Call it within `torchscript.running()`."""
        return Pass(*self.network(calendar, weather, scales))
