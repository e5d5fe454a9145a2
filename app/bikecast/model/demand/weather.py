"""From weather in real units, with any part missing, to a network's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WeatherRow
from bikecast.model.demand.calendar import waves
from bikecast.model.demand.observance import YEAR_DAYS

# An hour's inputs look this far around it: roads stay wet, and riders plan for the way back.
HOURS_BEFORE, HOURS_AFTER = 48, 8

# A channel is a quantity that the network knows, with the request fields that can supply it.
CHANNELS = {
    "temperature": ("temperature_c",),
    "humidity": ("humidity_pct",),
    "wind": ("wind_kmh",),
    "heat": ("temperature_c",),
    "cloud": ("cloud_pct", "condition"),
    "rain": ("precipitation_mm", "condition"),
    "rain_amount": ("precipitation_mm", "condition"),
    "snow": ("snowfall_cm",),
}
# These can only lower the system's demand, so they come last and are not centred.
DAMPING = ("heat", "cloud", "rain", "rain_amount", "snow")
_WARM_C, _HOT_C = 25, 29
# How long a departure from typical weather lasts once nothing more is known.
_PERSISTENCE_HOURS = np.array([[60], [12], [8], [24], [8], [3], [2], [2]], np.float32)
# What each of CONDITIONS stands for, and last, an unknown one.
_CONDITION_MM = np.array([0, 0, 1, 4, np.nan], np.float32)
_CONDITION_CLOUD = np.array([0.15, 0.75, 0.95, 1, np.nan], np.float32)
_CONDITION_CODES = {condition: float(code) for code, condition in enumerate(CONDITIONS)} | {None: np.nan}


def _fading(hours: float, ahead: bool = False) -> Floats:
    away = np.arange(-HOURS_BEFORE, HOURS_AFTER + 1) * (1 if ahead else -1)
    weights = np.where(away > 0, np.exp(-np.abs(away) / hours), 0)
    return np.asarray(weights / weights.sum(), np.float32)


_AVERAGES = {
    "temperature": {"past_day": _fading(16), "ahead": _fading(6, ahead=True)},
    "humidity": {"past_hours": _fading(5)},
    "rain": {"last_hour": _fading(0.8), "past_hours": _fading(4), "past_day": _fading(14), "ahead": _fading(3, True)},
    "snow": {"past_days": _fading(40)},
}
_AVERAGING = {channel: np.stack(list(averages.values()), 1) for channel, averages in _AVERAGES.items()}


def weather_table(rows: Sequence[WeatherRow]) -> Floats:
    """rows x WEATHER_COLUMNS."""
    named = set().union(*rows)
    table = np.full((len(rows), len(WEATHER_COLUMNS)), np.nan, np.float32)
    for position, column in enumerate(WEATHER_COLUMNS):
        if column in named:
            values: list[Any] = [row.get(column) for row in rows]
            table[:, position] = list(map(_CONDITION_CODES.__getitem__, values)) if column == "condition" else values
    return table


def padded(weather: Floats, before: int = HOURS_BEFORE, unknown: int = 0) -> Floats:
    """hours x columns as a batch of one, with the margins that `Climate.inputs` reads and `unknown` hours more."""
    return np.pad(weather, ((before, unknown + HOURS_AFTER), (0, 0)), constant_values=np.nan)[None]


def place(weather: Floats, table: Floats, offsets: NDArray[np.int64]) -> None:
    """Writes the known values of `table` (batch x rows x columns) over `weather`, each row at its offset."""
    inside = (offsets >= 0) & (offsets < weather.shape[1])
    known = ~np.isnan(table) & inside[:, None]
    request, row, column = known.nonzero()
    weather[request, offsets[row], column] = table[known]  # of two values for one hour, the later stays


def channel_values(weather: Floats) -> Floats:
    """From (..., hours, WEATHER_COLUMNS) to (..., CHANNELS, hours)."""
    temperature, millimetres, snow_cm, humidity, wind, cloud_pct, condition = np.moveaxis(weather, -1, 0)
    code = np.fmin(condition, len(CONDITIONS)).astype(np.intp)
    # A gauge may read 0 in an hour that is called rainy; any amount above that is the better witness.
    implied = _CONDITION_MM[code]
    millimetres = np.where(millimetres > 0, millimetres, np.fmax(millimetres, implied))
    cloud = np.where(np.isnan(cloud_pct), _CONDITION_CLOUD[code], cloud_pct / 100)
    rain = millimetres / (millimetres + 0.3)
    # Warmth stops bringing riders out, and heat keeps them in. A model that has seen only a spring must know that too.
    warmth, heat = temperature - _above(temperature, _WARM_C), _above(temperature, _HOT_C) / 10
    return np.stack([warmth, humidity, wind, heat, cloud, rain, np.log1p(millimetres), np.log1p(snow_cm)], axis=-2)


def _above(temperature: Floats, limit: float) -> Floats:
    """Degrees past a limit that begins softly."""
    degrees: Floats = 3 * np.log1p(np.exp((temperature - limit) / 3))
    return degrees


def climate_terms(first_hour: int, hours: int) -> Floats:
    """terms x hours: a constant, the daily cycle, and last the yearly one."""
    days = np.arange(first_hour, first_hour + hours) / 24
    columns = {"constant": np.ones(hours)} | waves("day", days, 2) | waves("year", days / YEAR_DAYS, 1)
    return np.array(list(columns.values()), np.float32)


@dataclass(frozen=True)
class Climate:
    """The weather that a model was trained in. Arrays have a row for each of CHANNELS."""

    known: NDArray[np.bool_]
    coefficients: Floats
    """Typical values, as weights of `climate_terms`."""
    limits: Floats
    """The lowest and the highest value that the network is asked about."""

    @cached_property
    def channels(self) -> list[str]:
        return [channel for channel, known in zip(CHANNELS, self.known, strict=True) if known]

    @property
    def has_temperature(self) -> bool:
        """If so, it is the first input."""
        return bool(self.known[0])

    @property
    def input_channels(self) -> dict[str, str]:
        """Each input's name, in order, with the channel that it comes from."""
        return {
            name: channel
            for channel in self.channels
            for name in (channel, *(f"{channel}_{average}" for average in _AVERAGES.get(channel, ())))
        }

    def typical(self, first_hour: int, hours: int) -> Floats:
        """CHANNELS x the hours that `inputs` reads for this window."""
        return self.coefficients @ climate_terms(first_hour - HOURS_BEFORE, HOURS_BEFORE + hours + HOURS_AFTER)

    def inputs(self, weather: Floats, typical: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The unscaled inputs (batch x hours x inputs), and which channels were unknown (batch x channels x hours).

        `weather` is batch x hours x WEATHER_COLUMNS, with HOURS_BEFORE and HOURS_AFTER around the window.
        """
        values, typical = channel_values(weather)[:, self.known], typical[self.known]
        unknown, position = np.isnan(values), np.arange(values.shape[-1], dtype=np.float32)
        last_known = np.maximum.accumulate(np.where(unknown, 0, position), axis=-1)
        anomaly = np.take_along_axis(np.where(unknown, 0, values - typical), last_known.astype(np.intp), axis=-1)
        values = typical + anomaly * np.exp((last_known - position) / _PERSISTENCE_HOURS[self.known])
        values = np.clip(values, self.limits[self.known, :1], self.limits[self.known, 1:])
        window = slice(HOURS_BEFORE, -HOURS_AFTER)
        around = sliding_window_view(values, HOURS_BEFORE + 1 + HOURS_AFTER, axis=-1)
        columns = [np.zeros((len(weather), around.shape[2], 0), np.float32)]
        for row, channel in enumerate(self.channels):
            columns.append(values[:, row, window, None])
            if channel in _AVERAGES:
                columns.append(np.ascontiguousarray(around[:, row]) @ _AVERAGING[channel])
        return np.concatenate(columns, axis=-1), unknown[..., window]
