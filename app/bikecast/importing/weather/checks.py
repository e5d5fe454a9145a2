"""Whether weather can be right as it was read: its values for the place and season, and its time of day."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bikecast.clock import Clock
from bikecast.data.climate import why_implausible_temperature
from bikecast.data.hourly_weather import Weather
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.importing.units import quantity
from bikecast.importing.weather.columns import ASSUMED, FROM_OPTION, WeatherColumns

_WARMEST_HOUR = 15.2  # of the daily wave of temperature, on a typical clock
_WARMEST_AFTER_SOLAR_NOON = 2.7
_FITTING_HOURS = 2.5
_IMPOSSIBLE_HOURS = 5
# In so many hours above zero, a real series passes this value. One that does not is in a larger unit.
_LEAST_PEAKS = {"wind_kmh": (336, 12), "precipitation_mm": (100, 1.0)}


@dataclass(frozen=True)
class Locality:
    clock: Clock
    latitude: float | None = None
    longitude: float | None = None


@dataclass(frozen=True)
class WarmestHour:
    """When the days are warmest on the system's clock, beside when they should be."""

    hour: float
    doubt: float
    expected: float
    utc_offset: float
    margin: float

    def distance(self, shift: float = 0) -> float:
        """Returns how many hours from the expected one it would be if all times were `shift` hours later."""
        return abs((self.hour + shift - self.expected + 12) % 24 - 12)

    def is_wrong(self) -> bool:
        """Says whether times that were taken as local, for want of any other sign, cannot be local."""
        is_better_in_utc = self.distance(self.utc_offset) <= self.distance()
        return self.distance() - self.doubt > (self.margin if is_better_in_utc else _IMPOSSIBLE_HOURS)

    def is_mended_by(self, shift: float) -> bool:
        """Says whether the times are clearly off, and would be right `shift` hours later."""
        is_visible = abs(shift) > _FITTING_HOURS  # climates differ by as much as a smaller shift
        return is_visible and self.distance() - self.doubt > _FITTING_HOURS > self.distance(shift)


def warmest_hour(weather: Weather, place: Locality) -> WarmestHour | None:
    """Returns the peak of the daily wave of temperature, or None if there are too few days or no wave."""
    if len(weather.hours) < 48:
        return None
    first, end = int(weather.hours[0]), int(weather.hours[-1]) + 1
    series = pd.Series(weather.between(first, end)[:, WEATHER_COLUMNS.index("temperature_c")])
    wall = place.clock.wall_hours(first, end - first)
    swing = (series - series.rolling(24, center=True, min_periods=7).mean()).to_numpy()
    is_known = ~np.isnan(swing)
    waves = (swing * np.exp(2j * np.pi * wall / 24))[is_known]
    _, day, readings = np.unique(np.flatnonzero(is_known) // 24, return_inverse=True, return_counts=True)
    daily = (np.bincount(day, waves.real) + 1j * np.bincount(day, waves.imag)) / readings
    if len(daily) < 2 or abs(daily.mean()) < 0.15:
        return None
    hours_a_radian = 24 / (2 * np.pi)
    # Fronts move single days' peaks about, so few days prove less.
    doubt = 2 * daily.std() / np.sqrt(2 * (len(daily) - 1)) / abs(daily.mean()) * hours_a_radian
    hour = float(np.angle(daily.mean()) * hours_a_radian % 24)
    offset = float((wall - np.arange(first, end)).mean())
    if place.longitude is None:
        return WarmestHour(hour, doubt, _WARMEST_HOUR, offset, margin=2.7)
    solar_noon = 12 + offset - place.longitude / 15
    return WarmestHour(hour, doubt, solar_noon + _WARMEST_AFTER_SOLAR_NOON, offset, margin=1.7)


def check_zone(name: str, warmest: WarmestHour | None, place: Locality, option: str, is_guess: bool) -> None:
    """Stops if the days are warmest at an hour at which they cannot be.

    A zone that the file or the user has stated is doubted only if a mix-up of UTC and local time explains the hour.
    """
    if warmest is None:
        return
    fault = f"{name}: its days are warmest at {warmest.hour:.0f}:00 in {place.clock.timezone}"
    if warmest.is_mended_by(warmest.utc_offset) or (is_guess and warmest.is_wrong()):
        likeness = "which looks like" if warmest.distance(warmest.utc_offset) < _FITTING_HOURS else "as in"
        raise InvalidInputError(f"{fault}, so its times cannot be local; name their zone, {likeness} {option} UTC")
    if not is_guess and warmest.is_mended_by(-warmest.utc_offset):
        raise InvalidInputError(
            f"{fault}, so its times look local and not like UTC; use {option} {place.clock.timezone},"
            " and take any Z or offset out of the file"
        )


def check_values(weather: Weather, columns: WeatherColumns, place: Locality) -> None:
    """Stops if a column cannot be in the unit that was taken for it. The user's own `--unit` settles it."""
    for role, chosen in columns.units.items():
        column = quantity(role)
        values, fault = weather.values[:, WEATHER_COLUMNS.index(column)], None
        if role == "temperature_c" and chosen.reason != FROM_OPTION:
            fault = why_implausible_temperature(weather.hours, values, place.clock, place.latitude)
        elif column in _LEAST_PEAKS and chosen.reason == ASSUMED and columns[role].lower() != column:
            hours, least_peak = _LEAST_PEAKS[column]
            above_zero = values[values > 0]
            if len(above_zero) >= hours and above_zero.min() < above_zero.max() < least_peak:
                fault = f"it never reaches {least_peak} {chosen.unit.name}"
        if fault:
            raise InvalidInputError(f"{columns.table.name}, column {columns[role]!r}: {fault}; {columns.advice(role)}")
