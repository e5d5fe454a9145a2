"""A loaded version of a demand model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import FLOWS, Floats
from bikecast.data.identity import Identity
from bikecast.data.weather import WEATHER_COLUMNS, WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.inputs.hours import Hours, hours_of
from bikecast.model.demand.metadata import TrainingMetadata
from bikecast.model.demand.serving.weather_rows import weather_table
from bikecast.model.demand.serving.weather_units import wrong_units


class DemandModel:
    """A version's `model.pt`, with what is known of its training.

    `network` is a scripted `DemandNetwork`. Call it within `torchscript.running()`.
    """

    def __init__(self, name: str, version: str, manifest: dict[str, Any], files: Mapping[str, bytes]) -> None:
        self.name, self.version, self.manifest = name, version, manifest
        self.metadata = TrainingMetadata.from_files(files)
        self.system, self.stations = self.metadata.system, self.metadata.stations
        self.network = torchscript.load(files[torchscript.MODEL_FILE])
        self.flows: tuple[str, ...] = tuple(manifest["flows"])
        self.flow_positions = [FLOWS.index(flow) for flow in self.flows]
        self.weather_columns: tuple[str, ...] = tuple(self.network.weather.fields)
        """The weather fields that move this model's forecast."""
        self.weather_channels: dict[str, list[str]] = self.network.weather.channels
        """Each quantity of the weather that it knows, with the fields that can supply it."""
        self._weather_positions = [WEATHER_COLUMNS.index(column) for column in self.weather_columns]
        ranges = manifest.get("weather_ranges", {})
        self._lowest, self._highest = np.array(
            [ranges.get(name, (np.nan,) * 2) for name in WEATHER_COLUMNS], np.float32
        ).T

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.system, self.stations, self.metadata.recent)

    def check_weather(self, rows: Sequence[WeatherRow]) -> None:
        """Raises InvalidInputError if observed weather is in a wrong unit."""
        times = enumerate(row["time"] for row in rows)
        hours = np.array([self.system.clock.hour(time, f"weather.{row}.time") for row, time in times], np.int64)
        for field, reason in wrong_units(self.system, hours, weather_table(rows)).items():
            raise InvalidInputError(f"{field}: {reason}", "weather")

    def unfamiliar_weather(self, weather: Floats) -> list[list[str]]:
        """Returns, for each of a batch (x hours x WEATHER_COLUMNS), the fields that no training saw such values of."""
        outside = ((weather < self._lowest) | (weather > self._highest)).any(axis=1)
        return [list(compress(WEATHER_COLUMNS, fields)) for fields in np.asarray(outside).tolist()]

    def hours(self, first_hour: int, count: int) -> Hours:
        """Returns consecutive hours of the system's clock, as the network takes them."""
        return hours_of(self.system, first_hour, count)

    def weather_tensor(self, weather: Floats) -> Tensor:
        """Picks the fields that the network reads from an array that ends in WEATHER_COLUMNS."""
        return torch.from_numpy(weather.take(self._weather_positions, axis=-1))
