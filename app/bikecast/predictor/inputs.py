"""From what a Python caller has, such as data frames and numpy values, to the requests that the routes take."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter

from bikecast.clock import Clock
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.plans.request import FORECAST_HOURS
from bikecast.errors import InvalidInputError
from bikecast.importing import read_weather
from bikecast.model.demand import request as requests
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE
from bikecast.predictor.checks import as_invalid_input, naming_the_field

Time = str | date | np.datetime64

_ID_FIELDS = {"id", "station_id", "next_station_id", "stations", "from", "to"}
_WEATHER = TypeAdapter(list[WeatherRow])


class Closure(requests.Closure):
    """A shutdown that is known ahead: `Closure(from_="2026-06-02T06:00", until="2026-06-02T10:30", stations=[128])`."""

    def __init__(self, **fields: Any) -> None:
        with as_invalid_input():
            super().__init__(**_plain_fields(fields))


def build_request[Request: BaseModel](
    shape: type[Request], fields: Mapping[str, Any], clock: Clock | None = None
) -> Request:
    """Returns the request that `fields` describe. With a clock, `weather` may be a long table or a file."""
    if clock is None or fields.get("weather") is None:
        with as_invalid_input():
            return shape.model_validate(_plain_fields(fields))
    request: Any = build_request(shape, {**fields, "weather": None})
    first = clock.current_hour() if request.start is None else clock.hour_at(clock.seconds(request.start, "start"))
    if isinstance(weather := fields["weather"], str | PathLike):
        rows = weather_from_file(Path(weather), clock, first, request.hours)
    else:
        rows = _weather_from_rows(weather, clock, _weather_end(first, request.hours))
    with_weather: Request = request.model_copy(update={"weather": rows})
    return with_weather


def parse_hour(time: Time, clock: Clock, field: str) -> int:
    """Returns the hour that starts at `time`, which is local if it has no zone."""
    try:
        moment = datetime.fromisoformat(_plain(time))
    except ValueError, TypeError:
        raise InvalidInputError(f"{field}: {time!r} is not a time such as 2025-06-01T07:00", field) from None
    with naming_the_field():
        return clock.hour(moment, field)


def weather_from_file(
    path: Path,
    clock: Clock,
    first: int,
    hours: int,
    timezone: str | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    **reading: Any,
) -> tuple[WeatherRow, ...]:
    """Returns a file's weather in and around the `hours` from `first`. It must have some of them.

    The other arguments are those of `read_weather`.
    """
    weather = read_weather(path, clock, timezone, date_order, **reading)
    if not weather.rows(clock, first, first + hours):
        raise InvalidInputError(f"{path} has no weather for the {hours} hours from {clock.iso(first)}", "weather")
    return tuple(weather.rows(clock, first - HOURS_BEFORE, _weather_end(first, hours)))


def _weather_end(first: int, hours: int) -> int:
    """Returns the first hour whose weather cannot matter. A plan looks further, and starts at any minute."""
    return first + max(hours, FORECAST_HOURS) + 1 + HOURS_AFTER


def _weather_from_rows(weather: Any, clock: Clock, end: int) -> tuple[WeatherRow, ...]:
    """Returns the latest rows before the hour `end`, as many as a request may hold."""
    with as_invalid_input("weather"):
        rows = _WEATHER.validate_python(_plain(weather, "weather"))
    by_hour, seen = {}, set()
    for number, row in enumerate(rows):
        time, field = row["time"], f"weather.{number}.time"
        if time.tzinfo is None:
            # A table of local times has the autumn's repeated hour twice, and may have the one that spring skips.
            earlier, later = (time.replace(tzinfo=clock.zone, fold=fold) for fold in (0, 1))
            if earlier.timestamp() > later.timestamp():
                continue
            time = later if time in seen else earlier
            seen.add(row["time"])
        hour = clock.hour(time, field)
        if hour in by_hour:
            raise InvalidInputError(f"{field}: a second row for {clock.iso(hour)}; give one row an hour", field)
        by_hour[hour] = row | {"time": clock.time(hour)}
    wanted = sorted(hour for hour in by_hour if hour < end)[-requests.MAX_WEATHER_ROWS :]
    return tuple(by_hour[hour] for hour in wanted)


def _plain_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns keyword arguments as plain values. None means the default; NaN does not, as it is more likely a slip."""
    plain = {}
    for name, value in fields.items():
        if name == "stations" and isinstance(value, str | Real):
            value = [value]
        if value is not None:
            plain[name] = _plain(value, name)
    return plain


def _plain(value: Any, field: str = "") -> Any:
    """Returns `value` as JSON would hold it, with ids as text. A row's missing values are left out."""
    if isinstance(value, pd.DataFrame):
        value = _records(value, field)
    if isinstance(value, BaseModel | bytes):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(item, key) for key, item in value.items() if not _is_missing(item)}
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, pd.Period):
        value = value.start_time
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item, field) for item in value]
    if type(value) in (int, float) and math.isfinite(value):
        if field in _ID_FIELDS and value == int(value):
            return str(int(value))
        if field == "quantiles":
            return round(value, 6)  # they name columns, and np.arange(0.1, 1, 0.1) holds 0.30000000000000004
    return value


def _records(frame: pd.DataFrame, field: str) -> list[dict[Any, Any]]:
    """Returns a frame's rows. An index counts as a column if it holds times or is named `time` or `station_id`."""
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InvalidInputError(f"{field}: the frame has two columns named {repeated!r}", field)
    if field == "rows":  # a table model's columns have any names, and its index is no input
        return frame.to_dict("records")
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.rename_axis("time")
    keys = [name for name in frame.index.names if name in ("time", "station_id", "id") and name not in frame.columns]
    return (frame.reset_index(keys) if keys else frame).to_dict("records")


def _is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))
