"""From a request's rows of weather to arrays whose last axis is WEATHER_COLUMNS. NaN is unknown."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WeatherRow
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE

_CONDITION_CODES = {condition: float(code) for code, condition in enumerate(CONDITIONS)} | {None: np.nan}


def weather_table(rows: Sequence[WeatherRow]) -> Floats:
    """The rows' values, rows x columns."""
    named = set().union(*rows)
    table = np.full((len(rows), len(WEATHER_COLUMNS)), np.nan, np.float32)
    for position, column in enumerate(WEATHER_COLUMNS):
        if column in named:
            values: list[Any] = [row.get(column) for row in rows]
            table[:, position] = list(map(_CONDITION_CODES.__getitem__, values)) if column == "condition" else values
    return table


def with_margins(weather: Floats) -> Floats:
    """Hours of weather as a batch of one, with unknown hours around them where a network looks."""
    return np.pad(weather, ((HOURS_BEFORE, HOURS_AFTER), (0, 0)), constant_values=np.nan)[None]


def place(weather: Floats, table: Floats, offsets: NDArray[np.int64]) -> None:
    """Writes the known values of `table` (batch x rows x columns) over `weather`, each row at its offset."""
    inside = (offsets >= 0) & (offsets < weather.shape[1])
    known = ~np.isnan(table) & inside[:, None]
    request, row, column = known.nonzero()
    weather[request, offsets[row], column] = table[known]  # of two values for one hour, the later stays


def add_provided(weather: Floats, provided: Floats, channels: Iterable[Sequence[str]]) -> NDArray[np.bool_]:
    """Fills what `weather` (hours x columns) leaves out, and returns the hours that told a model nothing before.

    `channels` has the fields of each quantity that the model knows.
    """
    missing = np.isnan(weather)
    fillable, told_nothing = missing.copy(), np.ones(len(weather), bool)
    for fields in channels:
        columns = np.isin(WEATHER_COLUMNS, fields)
        left_out = np.asarray(missing[:, columns].all(axis=1))
        # A provider's millimetres must not overrule the caller's condition, nor the other way round.
        fillable[:, columns] &= left_out[:, None]
        told_nothing &= left_out
    np.copyto(weather, provided, where=fillable)
    return told_nothing
