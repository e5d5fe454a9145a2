"""Which temperatures can be right for a place and a season."""

import re
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike

from bikecast.clock import Clock

# The warmest mean of a day, in °C, that any town at these latitudes sees. They are generous: records must pass.
_LATITUDES = (20, 30, 40, 50, 60)
_WARMEST_IN_WINTER = (38, 30, 26, 21, 16)
_WARMEST_IN_SUMMER = (46, 46, 42, 36, 32)
_COLDEST_IN_SUMMER = 0
_ARCTIC_LATITUDE = 62
_WARMEST_DAY_OF_YEAR = 200  # in the north
_ZONE_REACH_DEGREES = 10  # a zone reaches about this far beyond the city that names it
_AFTERNOON_ABOVE_MEAN = 8
_HOURS_FOR_A_MEAN = 18


def why_implausible_temperature(
    hours: ArrayLike, temperature_c: ArrayLike, clock: Clock, latitude: float | None = None
) -> str | None:
    """Returns why these cannot be degrees Celsius at this place and season, or None if they can.

    NaN is unknown. Without a latitude, that of the time zone's city stands in, with a wide margin.
    """
    temperature_c = np.asarray(temperature_c, np.float64)
    is_known = ~np.isnan(temperature_c)
    reach = _ZONE_REACH_DEGREES if latitude is None else 0
    if latitude is None:
        latitude = _zone_latitudes().get(clock.timezone)
    if latitude is None or not is_known.any():
        return None
    days, which, readings = np.unique(np.asarray(hours)[is_known] // 24, return_inverse=True, return_counts=True)
    means = np.bincount(which, temperature_c[is_known]) / readings
    summer = (1 + np.copysign(1, latitude) * np.cos(2 * np.pi * (days - _WARMEST_DAY_OF_YEAR) / 365.2425)) / 2
    in_winter = np.interp(abs(latitude) - reach, _LATITUDES, _WARMEST_IN_WINTER)
    in_summer = np.interp(abs(latitude) - reach, _LATITUDES, _WARMEST_IN_SUMMER)
    margin = np.where(readings < _HOURS_FOR_A_MEAN, _AFTERNOON_ABOVE_MEAN, 0)
    too_warm = means > in_winter + summer * (in_summer - in_winter) + margin
    too_cold = (summer > 0.9) & (abs(latitude) < _ARCTIC_LATITUDE) & (means < _COLDEST_IN_SUMMER - margin)
    for faulty, verdict in ((too_warm, "too warm"), (too_cold, "too cold")):
        if faulty.any():
            day = faulty.argmax()
            date = np.datetime64(int(days[day]), "D")
            return f"a mean of {means[day]:.0f} °C on {date} is {verdict} for the place and season"
    return None


@cache
def _zone_latitudes() -> dict[str, float]:
    """Returns the latitude, in whole degrees, of the city that names each time zone."""
    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8")
    return {zone: float(degrees) for degrees, zone in re.findall(r"^\w\w\t([-+]\d\d)\S+\t(\S+)", table, re.MULTILINE)}
