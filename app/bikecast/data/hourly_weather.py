"""The weather of any set of hours, which need not be consecutive."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from bikecast.clock import Clock
from bikecast.data.arrays import Integers
from bikecast.data.history import Floats
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WeatherRow


@dataclass(frozen=True)
class Weather:
    hours: Integers
    """Ascending, each once."""
    values: Floats
    """hours x WEATHER_COLUMNS."""
    position: tuple[float, float] | None = None

    @classmethod
    def of(cls, hours: Integers, values: Floats, position: tuple[float, float] | None = None) -> Weather:
        """Where an hour comes more than once, each column takes the last value that is known."""
        distinct, place = np.unique(np.asarray(hours, np.int64), return_inverse=True)
        merged = np.full((len(distinct), values.shape[1]), np.nan, np.float32)
        row, column = np.nonzero(~np.isnan(values))
        merged[place[row], column] = values[row, column]  # of two values for one cell, the later stays
        is_known = ~np.isnan(merged).all(axis=1)
        return cls(distinct[is_known], merged[is_known], position)

    @classmethod
    def joined(cls, parts: list[Weather]) -> Weather:
        hours = np.concatenate([np.empty(0, np.int64), *(part.hours for part in parts)])
        values = np.concatenate([np.empty((0, len(WEATHER_COLUMNS)), np.float32), *(part.values for part in parts)])
        return cls.of(hours, values, next((part.position for part in parts if part.position), None))

    def between(self, first: int, end: int) -> Floats:
        """A row for each hour, NaN where it is unknown."""
        values = np.full((end - first, len(WEATHER_COLUMNS)), np.nan, np.float32)
        inside = (self.hours >= first) & (self.hours < end)
        values[self.hours[inside] - first] = self.values[inside]
        return values

    def rows(self, clock: Clock, first: int, end: int) -> list[WeatherRow]:
        """Returns the known hours from `first` up to `end`, as a forecast request takes them."""
        rows = []
        for position in np.flatnonzero((self.hours >= first) & (self.hours < end)):
            pairs = zip(WEATHER_COLUMNS, self.values[position].tolist(), strict=True)
            row: dict[str, object] = {
                column: CONDITIONS[int(value)] if column == "condition" else round(value, 4)
                for column, value in pairs
                if not np.isnan(value)
            }
            rows.append(cast(WeatherRow, {"time": clock.time(int(self.hours[position])), **row}))
        return rows
