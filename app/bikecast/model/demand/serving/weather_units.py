"""Notices weather that was sent in a wrong unit."""

import numpy as np
from numpy.typing import NDArray

from bikecast.data.climate import why_implausible_temperature
from bikecast.data.history import Floats
from bikecast.data.system import System
from bikecast.data.weather import WEATHER_COLUMNS

_TEMPERATURE, _HUMIDITY, _CLOUD = map(WEATHER_COLUMNS.index, ("temperature_c", "humidity_pct", "cloud_pct"))
_ROWS_TO_TELL_CLOUD = 6  # a sky can be 0.5% cloudy, but hardly for hours on end


def wrong_units(system: System, hours: NDArray[np.int64], table: Floats) -> dict[str, str]:
    """Returns the fields of a table (rows x WEATHER_COLUMNS) that cannot be in their unit, each with the reason."""
    faults = {}
    if why := why_implausible_temperature(hours, table[:, _TEMPERATURE], system.clock, system.latitude):
        faults["temperature_c"] = f"{why}; send degrees Celsius"
    humidity, cloud = table[:, _HUMIDITY], table[:, _CLOUD]
    if _is_fraction(humidity).any() and np.nanmax(humidity) <= 1:
        faults["humidity_pct"] = "the humidity is at most 1, like a fraction; send it in percent"
    if _is_fraction(cloud).sum() >= _ROWS_TO_TELL_CLOUD and np.nanmax(cloud) <= 1:
        faults["cloud_pct"] = "the cloud cover is at most 1, like a fraction; send it in percent"
    return faults


def wrong_units_by_request(system: System, hours: NDArray[np.int64], tables: Floats) -> list[list[str]]:
    """Returns the fields of `wrong_units` for each of a batch of tables."""
    # One look at the warmest value of each hour clears a whole batch.
    if _is_fraction(tables[..., [_HUMIDITY, _CLOUD]]).any() or wrong_units(system, hours, np.fmax.reduce(tables)):
        return [list(wrong_units(system, hours, table)) for table in tables]
    return [[] for _ in tables]


def _is_fraction(values: Floats) -> NDArray[np.bool_]:
    return (values > 0) & (values < 1)
