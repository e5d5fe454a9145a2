"""Hourly weather from a file: Open-Meteo's CSV or JSON, Meteostat's CSV, or any table with telling headers."""

import io
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bikecast.clock import Clock
from bikecast.data.arrays import Integers
from bikecast.data.history import Floats
from bikecast.data.hourly_weather import Weather
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.importing.report import Report
from bikecast.importing.tables.columns import TIME_ROLES, Choices, Columns, unknown_layout
from bikecast.importing.tables.delimited import delimited_table
from bikecast.importing.tables.files import Files, read_json
from bikecast.importing.tables.hourly import HourReader
from bikecast.importing.tables.table import Table
from bikecast.importing.tables.times import DateOrder, settle_date_orders
from bikecast.importing.weather_columns import WeatherColumns

_OF_THE_HOUR_BEFORE = [WEATHER_COLUMNS.index(column) for column in ("precipitation_mm", "snowfall_cm", "condition")]
_WARMEST_HOUR = 15.2  # of the daily wave of temperature, on a typical clock
_WARMEST_AFTER_SOLAR_NOON = 2.7


def read_weather(
    source: Path | pd.DataFrame, clock: Clock, timezone: str | None = None, date_order: DateOrder | None = None
) -> Weather:
    """Reads a weather file, folder or data frame. `timezone` is that of times with no offset, if not the system's."""
    with Files() as files:
        tables = [_frame_table(source)] if isinstance(source, pd.DataFrame) else weather_tables(source, files)
        return Weather.joined([read_weather_table(table, clock, timezone, date_order) for table in tables])


def weather_tables(path: Path, files: Files) -> list[Table]:
    if path.is_dir():
        replies = [table for file in sorted(path.glob("*.json")) for table in weather_tables(file, files)]
        return [table for table in files.tables(path) if not table.incidental] + replies
    document = read_json(path)
    return [files.only_table(path) if document is None else _open_meteo_table(str(path), document)]


def read_weather_table(
    table: Table,
    clock: Clock,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    *,
    choices: Choices | None = None,
    usual_order: DateOrder | None = None,
    longitude: float | None = None,
    report: Report | None = None,
) -> Weather:
    """`usual_order` is for dates that do not show their own order, if `date_order` is not given."""
    if table.is_empty:
        raise InvalidInputError(f"{table.name} has no rows")
    times, columns = Columns(table, TIME_ROLES, choices or {}), WeatherColumns(table, choices or {})
    times.find_hourly_time()
    if not times.has_hourly_time or not columns:
        missing = "time" if columns else "temperature_c"
        raise unknown_layout(table, "hourly weather", [missing], (*TIME_ROLES[:2], *WEATHER_COLUMNS))
    order = settle_date_orders({table: times.date_header}, date_order, usual_order)[table]
    stated = _stated(table)
    zone = _zone(stated, columns, timezone)
    rows = table.whole([*times.values(), *columns.values()])
    when = HourReader(times, clock, zone or clock.zone, order).read(rows, columns.values())
    hours, values = when.hours[when.used], columns.read(rows, when.used)[when.used]

    distinct = ~pd.DataFrame(values).assign(hour=hours).duplicated().to_numpy()
    clashes = np.zeros(len(rows), bool)
    clashes[np.flatnonzero(when.used)[distinct]] = pd.Series(hours[distinct]).duplicated()
    rows.refuse(times.date_header, clashes, "is a second, different row for its hour; weather needs one row an hour")
    if len(hours) > 2 and np.diff(np.unique(hours)).min(initial=24) >= 23:
        raise InvalidInputError(f"{table.name} has one row a day; weather needs one row an hour")

    position = (stated["latitude"], stated["longitude"]) if {"latitude", "longitude"} <= stated.keys() else None
    if zone is None and not times.holds(times.date_header, r"(?i):.*(z|utc|[-+]\d\d:?(\d\d)?)$|^\d{10}$"):
        _check_daily_cycle(table.name, hours, values[:, 0], clock, longitude)
    weather = Weather.of(hours, values, position)
    sums_look_back = columns.is_open_meteo or columns.is_meteostat
    if sums_look_back:
        before = np.isin(range(len(WEATHER_COLUMNS)), _OF_THE_HOUR_BEFORE[: 2 if columns.is_meteostat else 3])
        parts = [Weather(hours - shift, np.where(before == shift, values, np.nan), position) for shift in (0, 1)]
        weather = Weather.joined(parts)
    if not len(weather.hours):
        raise InvalidInputError(f"{table.name} has no weather values")
    if report:
        report.add("Weather", f"{table.name}: {times.describe()}, {columns.describe()}")
        unused = [repr(header) for header in table.headers if header not in {*times.values(), *columns.values()}]
        report.add_list("Weather", "columns not used", unused)
        report.add("Weather", f"times with no offset are in {times.zone('time', zone or clock.zone)}")
        if sums_look_back:
            report.add("Weather", "precipitation moved one hour back, to the hour in which it fell")
        dropped = {"repeated": int((~distinct).sum()), "no time": int(when.remarks.sum())}
        report.add_counts("Weather", "rows dropped", dropped | {"the clocks skip that time": int(when.skipped.sum())})
    return weather


def _stated(table: Table) -> dict[str, float]:
    """The numbers that Open-Meteo puts above the header."""
    rows = [row for row in table.preamble if any(row)]
    pairs = {
        name.lower(): value for names, values in pairwise(rows) for name, value in zip(names, values, strict=False)
    }
    found = {name: pd.to_numeric(value.replace(",", "."), errors="coerce") for name, value in pairs.items()}
    limits = {"latitude": 90, "longitude": 180, "utc_offset_seconds": 15 * 3600}
    return {name: float(found[name]) for name, limit in limits.items() if abs(found.get(name, np.nan)) <= limit}


def _zone(stated: dict[str, float], columns: WeatherColumns, option: str | None) -> tzinfo | None:
    # An Open-Meteo export keeps one offset throughout, whatever zone it names.
    if "utc_offset_seconds" in stated:
        return timezone(timedelta(seconds=stated["utc_offset_seconds"]))
    if option:
        return Clock("UTC" if option.upper() == "UTC" else option).zone
    says_utc = any("utc" in header.lower() for header in columns.table.headers)
    return UTC if columns.is_meteostat and not says_utc else None


def _frame_table(frame: pd.DataFrame) -> Table:
    """Returns a data frame as a table. Its times may be its index."""
    if isinstance(frame.index, pd.DatetimeIndex) and "time" not in frame:
        frame = frame.rename_axis("time").reset_index()
    content = frame.to_csv(index=any(frame.index.names) and "time" not in frame).encode()
    return delimited_table("the weather frame", lambda: io.BytesIO(content))


def _open_meteo_table(name: str, document: Any) -> Table:
    """The reply, laid out as Open-Meteo's CSV."""
    reply = document[0] if isinstance(document, list) and len(document) == 1 else document
    try:
        units = reply.get("hourly_units", {}) | {"time": ""}
        hourly = pd.DataFrame(reply["hourly"]).rename(columns=lambda key: f"{key} {units.get(key, '')}")
        about = pd.DataFrame([{key: reply.get(key) for key in ("latitude", "longitude", "utc_offset_seconds")}])
    except (AttributeError, KeyError, TypeError, ValueError):
        cause = "it needs lists of one length under 'hourly'"
        raise InvalidInputError(f"{name} is not an Open-Meteo reply for one place: {cause}") from None
    content = hourly.to_csv(index=False).encode()
    table = delimited_table(name, lambda: io.BytesIO(content))
    table.preamble.extend([list(map(str, about)), [str(value) for value in about.iloc[0]]])
    return table


def _check_daily_cycle(name: str, hours: Integers, temperature: Floats, clock: Clock, longitude: float | None) -> None:
    """Stops if the days are warmest at an hour at which they cannot be."""
    if len(hours) < 48:
        return
    first, count = int(hours.min()), int(np.ptp(hours)) + 1
    series = pd.Series(temperature).groupby(hours).mean().reindex(range(first, first + count))
    wall = clock.wall_hours(first, count)
    swing = (series - series.rolling(24, center=True, min_periods=7).mean()).to_numpy()
    waves = pd.Series(swing * np.exp(2j * np.pi * wall / 24))[~np.isnan(swing)]
    daily = np.array([day.to_numpy().mean() for _, day in waves.groupby(waves.index // 24)])
    if len(daily) < 2 or abs(daily.mean()) < 0.15:
        return
    # Fronts move single days' peaks about, so few days prove less.
    doubt = 2 * daily.std() / np.sqrt(2 * (len(daily) - 1)) / abs(daily.mean()) * 24 / (2 * np.pi)
    warmest = np.angle(daily.mean()) * 24 / (2 * np.pi) % 24
    offset = float((wall - np.arange(first, first + count)).mean())
    expected = _WARMEST_HOUR if longitude is None else 12 + offset - longitude / 15 + _WARMEST_AFTER_SOLAR_NOON
    as_local, as_utc = (abs((warmest + shift - expected + 12) % 24 - 12) for shift in (0, offset))
    if as_local - doubt > (5 if as_utc > as_local else 2.7 if longitude is None else 1.7):
        raise InvalidInputError(
            f"{name}: its days are warmest at {warmest:.0f}:00, so its times cannot be those of {clock.timezone};"
            f" name their zone, {'which looks like' if as_utc < 2.5 else 'as in'} --weather-timezone UTC"
        )
