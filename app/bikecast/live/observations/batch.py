"""A request's counts and weather, checked against its model's clock and stations and sorted by hour."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, Floats
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WeatherRow
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.request import MAX_HOURS, ObservationsRequest
from bikecast.live.observations.station_ids import StationIds
from bikecast.model.demand.request import MAX_STATIONS

CLOCK_SKEW_SECONDS = 300


class HourlyBatch:
    def __init__(self, request: ObservationsRequest, clock: Clock) -> None:
        self._request, self._clock = request, clock
        self._counted_at = past_moment(clock, request.as_of, "as_of") if request.as_of else time.time()
        self.sent_ids = [row.get("station_id") or WHOLE_SYSTEM for row in request.counts]
        check_station_count(set(self.sent_ids), "counts")
        self._counts, self._shares = _table(request.counts, FLOWS), _table(request.counts, SHARES)
        self._count_rows = _rows_by_hour(clock, [row["time"] for row in request.counts], "counts.{}.time")
        self._complete = _rows_by_hour(clock, request.complete_hours, "complete_hours.{}")
        self._weather = weather_by_hour(clock, request.weather)
        self._parts = {}
        for field, by_hour in (("counts.{}.time", self._count_rows), ("complete_hours.{}", self._complete)):
            for hour, rows in by_hour.items():
                self._parts[hour] = self._part_passed(hour, field.format(rows[0]))
        self.hours = sorted({*self._parts, *self._weather})

    def write(self, number: int, hour: Hour, ids: StationIds) -> None:
        """Adds what the request says of an hour."""
        hour.weather |= self._weather.get(number, {})
        if not (part := self._parts.get(number)):
            return
        rows = self._count_rows.get(number, [])
        station_ids = ids.own_ids([self.sent_ids[row] for row in rows])
        if len(set(station_ids)) < len(rows):
            self._refuse_repeats(number, rows, station_ids)
        listed = hour.rows_of(station_ids)
        hour.post_counts(listed, self._counts[rows], self._shares[rows], part)
        if number in self._complete:
            hour.mark_complete(listed, part)

    def _refuse_repeats(self, hour: int, rows: Sequence[int], station_ids: Sequence[str]) -> None:
        """Raises if two rows state the same field for a station. One of departures beside one of arrivals is fine."""
        first_row: dict[tuple[str, str], int] = {}
        for row, station_id in zip(rows, station_ids, strict=True):
            for field in (*FLOWS, *SHARES):
                if self._request.counts[row].get(field) is None:
                    continue
                if (other := first_row.setdefault((station_id, field), row)) != row:
                    spellings = " or ".join(dict.fromkeys(repr(self.sent_ids[each]) for each in (other, row)))
                    place = f"station {spellings}" if station_id else "the system"
                    message = f"rows {other} and {row} both have the {field} of {place} at {self._clock.iso(hour)}"
                    raise InvalidInputError(f"{message}; send one row with the hour's total", f"counts.{row}")

    def _part_passed(self, hour: int, field: str) -> float:
        passed = (self._counted_at - self._clock.start(hour)) / HOUR_SECONDS
        if passed < 0:
            moment = "`as_of`" if self._request.as_of else "now"
            raise InvalidInputError(f"the hour {self._clock.iso(hour)} begins after {moment}", field)
        if passed < 1 and not self._request.as_of:
            message = f"the hour {self._clock.iso(hour)} is not over; say in `as_of` when the counts were taken"
            raise InvalidInputError(message, field)
        return min(passed, 1)


def weather_by_hour(clock: Clock, rows: Sequence[WeatherRow]) -> dict[int, dict[str, float]]:
    """Returns each hour's values by column, with a condition as its position in CONDITIONS."""
    weather: dict[int, dict[str, float]] = {}
    for hour, positions in _rows_by_hour(clock, [row["time"] for row in rows], "weather.{}.time").items():
        values = weather[hour] = {}
        for position in positions:
            row: Mapping[str, Any] = rows[position]
            for column in WEATHER_COLUMNS:
                if (value := row.get(column)) is None:
                    continue
                value = CONDITIONS.index(value) if column == "condition" else value
                if values.setdefault(column, value) != value:
                    message = f"an earlier row has another {column} for {clock.iso(hour)}; send one row an hour"
                    raise InvalidInputError(message, f"weather.{position}")
    return weather


def past_moment(clock: Clock, moment: datetime, field: str) -> float:
    """Returns the Unix seconds of a moment that must not be in the future."""
    if (seconds := clock.seconds(moment, field)) > time.time() + CLOCK_SKEW_SECONDS:
        raise future_error(clock, moment, field)
    return seconds


def future_error(clock: Clock, moment: datetime, field: str) -> InvalidInputError:
    return InvalidInputError(f"{moment.isoformat()} is in the future (without an offset: in {clock.timezone})", field)


def check_station_count(station_ids: Collection[str], field: str) -> None:
    if len(station_ids) > MAX_STATIONS:
        raise TooLargeError(f"this would make {len(station_ids):,} stations; a model may have {MAX_STATIONS:,}", field)


def _rows_by_hour(clock: Clock, times: Sequence[datetime], field: str) -> dict[int, list[int]]:
    hours: dict[tuple[datetime, int], int] = {}
    rows, first_row = defaultdict[int, list[int]](list), 0
    # Rows mostly come hour by hour, and hashing a datetime is slow. Those that differ only in their fold are equal.
    for key, run in groupby(zip(times, [moment.fold for moment in times], strict=True)):
        if key not in hours:
            if len(hours) == MAX_HOURS:
                message = f"a request may cover up to {MAX_HOURS:,} hours; split it"
                raise TooLargeError(message, field.format(first_row))
            hours[key] = _unambiguous_hour(clock, times[first_row], field.format(first_row))
        end_row = first_row + len(list(run))
        rows[hours[key]].extend(range(first_row, end_row))
        first_row = end_row
    return dict(rows)


def _unambiguous_hour(clock: Clock, moment: datetime, field: str) -> int:
    hour = clock.hour(moment, field)
    if moment.tzinfo is None and clock.time(hour + 1).replace(tzinfo=None) == moment:
        choices = f"{clock.iso(hour)} or {clock.iso(hour + 1)}"
        raise InvalidInputError(f"{moment.isoformat()} occurs twice in {clock.timezone}; write {choices}", field)
    return hour


def _table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> Floats:
    """Returns rows x columns, with NaN for what is left out or null."""
    return np.array([[row.get(column) for row in rows] for column in columns], np.float32).T
