"""The weather that a network can know. A new weather input is one row of CHANNELS."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import softplus


def _as_given(fields: list[Tensor]) -> Tensor:
    return fields[0]


def _logarithm(fields: list[Tensor]) -> Tensor:
    return torch.log1p(fields[0])


def _warmth(fields: list[Tensor]) -> Tensor:
    """The temperature, levelling off at 25 °C, where warmth stops bringing riders out."""
    return fields[0] - softplus(fields[0] - 25, beta=1 / 3)


def _heat(fields: list[Tensor]) -> Tensor:
    """Tens of degrees past 29 °C. A model that has seen only a spring must know too that heat keeps riders in."""
    return softplus(fields[0] - 29, beta=1 / 3) / 10


def _implied(condition: Tensor, values: list[float]) -> Tensor:
    """The value that stands for each of `CONDITIONS`, and NaN for an unknown one."""
    return torch.tensor(values + [math.nan])[condition.nan_to_num(float(len(values))).long()]  # noqa: RUF005


def _cloud_cover(fields: list[Tensor]) -> Tensor:
    percent, condition = fields
    return torch.where(percent.isnan(), _implied(condition, [0.15, 0.75, 0.95, 1.0]), percent / 100)


def _millimetres(fields: list[Tensor]) -> Tensor:
    """A gauge may read 0 in an hour that is called rainy. Any amount above that is the better witness."""
    measured, condition = fields
    return torch.where(measured > 0, measured, torch.fmax(measured, _implied(condition, [0.0, 0.0, 1.0, 4.0])))


def _wetness(fields: list[Tensor]) -> Tensor:
    """The rain on a scale from 0 to 1, since whether it rains matters more than how much."""
    millimetres = _millimetres(fields)
    return millimetres / (millimetres + 0.3)


def _rain_amount(fields: list[Tensor]) -> Tensor:
    return torch.log1p(_millimetres(fields))


@dataclass(frozen=True)
class Channel:
    """One quantity of the weather, and the inputs that are made from it."""

    name: str
    fields: tuple[str, ...]
    """The request fields that can supply it."""
    persistence_hours: float
    """How long a departure from typical weather lasts once nothing more is known."""
    measure: Callable[[list[Tensor]], Tensor] = _as_given
    """From the values of `fields`. NaN is unknown."""
    averages: Mapping[str, float] = field(default_factory=dict)
    """Further inputs: means that fade over so many hours, behind the hour if negative and ahead of it if positive."""
    damping: float | None = None
    """For what can only lower demand: the log trips that one unit is taken to cost before any data is seen."""
    has_cycles: bool = True
    """Whether its typical value changes with the hour and the season."""
    in_rain: float | None = None
    """Its usual value in steady rain. Networks learn a part of the rain's effect from it."""

    @property
    def input_names(self) -> list[str]:
        return [self.name, *(f"{self.name}_{average}" for average in self.averages)]


_RAIN_FIELDS = ("precipitation_mm", "condition")
# Roads stay wet, and riders plan for the way back.
_RAIN_AVERAGES = {"last_hour": -0.8, "past_hours": -4, "past_day": -14, "ahead": 3}

# Those with `damping` come last.
CHANNELS = (
    Channel("temperature", ("temperature_c",), 60, _warmth, {"past_day": -16, "ahead": 6}),
    Channel("humidity", ("humidity_pct",), 12, averages={"past_hours": -5}, in_rain=93),
    Channel("wind", ("wind_kmh",), 8),
    Channel("heat", ("temperature_c",), 24, _heat, damping=0.3),
    Channel("cloud", ("cloud_pct", "condition"), 8, _cloud_cover, damping=0.1, has_cycles=False, in_rain=0.95),
    Channel("rain", _RAIN_FIELDS, 3, _wetness, _RAIN_AVERAGES, damping=0.35, has_cycles=False),
    Channel("rain_amount", _RAIN_FIELDS, 2, _rain_amount, damping=0.25, has_cycles=False),
    Channel("snow", ("snowfall_cm",), 2, _logarithm, {"past_days": -40}, damping=0.15),
)
