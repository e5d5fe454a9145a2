"""A request, checked against its model's clock and stations and sorted by hour."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, Floats
from bikecast.data.system import Station, System
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.request import MAX_HOURS, ObservationsRequest

CLOCK_SKEW_SECONDS = 300


class Model(Protocol):
    """What observations need to know of the demand model that they are sent to."""

    name: str
    version: str
    system: System
    stations: tuple[Station, ...]


class Report:
    def __init__(self, model: Model, request: ObservationsRequest) -> None:
        self._clock, self._request = model.system.clock, request
        self._taken = _taken(self._clock, request.as_of)
        self.station_ids, self._station_of_row = _stations(model, request)
        self._counts, self._shares = _table(request.counts, FLOWS), _table(request.counts, SHARES)
        self._count_rows = self._rows_by_hour((row["time"] for row in request.counts), "counts.{}.time")
        self._weather_rows = self._rows_by_hour((row["time"] for row in request.weather), "weather.{}.time")
        self._complete = self._rows_by_hour(request.complete_hours, "complete_hours.{}")
        self._passed = {
            hour: self._part_passed(hour, field.format(rows[0]))
            for field, by_hour in (("counts.{}.time", self._count_rows), ("complete_hours.{}", self._complete))
            for hour, rows in by_hour.items()
        }
        self.hours = sorted({*self._passed, *self._weather_rows})

    def write(self, number: int, hour: Hour, series: NDArray[np.int64]) -> None:
        """Adds what this report says of an hour. `series` is the stored position of each of `station_ids`."""
        passed = self._passed.get(number, 0)
        if passed and number in self._count_rows:
            rows = np.array(self._count_rows[number])
            hour.report(series[self._station_of_row[rows]], self._counts[rows], self._shares[rows], passed)
        if number in self._complete:
            hour.complete = max(hour.complete, passed)
        for position in self._weather_rows.get(number, ()):
            row: Mapping[str, Any] = self._request.weather[position]
            for column in WEATHER_COLUMNS:
                if (value := row.get(column)) is not None:
                    hour.weather[column] = CONDITIONS.index(value) if column == "condition" else value

    def _rows_by_hour(self, times: Iterable[datetime], field: str) -> dict[int, list[int]]:
        hours: dict[tuple[datetime, int], int] = {}
        rows = defaultdict(list)
        for row, moment in enumerate(times):
            # Datetimes that differ only in their fold are equal.
            if (hour := hours.get(key := (moment, moment.fold))) is None:
                if len(hours) == MAX_HOURS:
                    raise TooLargeError(f"a request may cover up to {MAX_HOURS:,} hours; split it", field.format(row))
                hour = hours[key] = self._clock.hour(moment, field.format(row))
            rows[hour].append(row)
        return dict(rows)

    def _part_passed(self, hour: int, field: str) -> float:
        passed = (self._taken - self._clock.start(hour)) / HOUR_SECONDS
        if passed < 0:
            moment = "`as_of`" if self._request.as_of else "now"
            raise InvalidInputError(f"the hour {self._clock.iso(hour)} begins after {moment}", field)
        if passed < 1 and not self._request.as_of:
            message = f"the hour {self._clock.iso(hour)} is not over; say in `as_of` when the counts were taken"
            raise InvalidInputError(message, field)
        return min(passed, 1)


def _taken(clock: Clock, as_of: datetime | None) -> float:
    now = time.time()
    if as_of is None:
        return now
    if (taken := clock.seconds(as_of, "as_of")) > now + CLOCK_SKEW_SECONDS:
        raise InvalidInputError(
            f"{as_of.isoformat()} is in the future (without an offset: in {clock.timezone})", "as_of"
        )
    return taken


def _stations(model: Model, request: ObservationsRequest) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct ids of the counts, and each row's position among them."""
    positions: dict[str, int] = {}
    ids = (row.get("station_id") or WHOLE_SYSTEM for row in request.counts)
    of_row = np.fromiter((positions.setdefault(station_id, len(positions)) for station_id in ids), np.int64)
    system_only = f"{model.name} forecasts the whole system and has no stations"
    for station_id, position in positions.items():
        if (station_id == WHOLE_SYSTEM) == bool(model.stations):
            cause = f"{model.name} forecasts stations, so each count needs one" if model.stations else system_only
            raise InvalidInputError(cause, f"counts.{np.argmax(of_row == position)}.station_id")
    if request.stations and not model.stations:
        raise InvalidInputError(system_only, "stations")
    return list(positions), of_row


def _table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> Floats:
    values = (np.nan if (value := row.get(column)) is None else value for row in rows for column in columns)
    return np.fromiter(values, np.float32).reshape(-1, len(columns))
