"""Reads the three tables of a data set folder: counts, weather and stations."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bikecast.clock import Clock
from bikecast.data.arrays import Flags, Integers
from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, Floats, History, check_size
from bikecast.data.hourly_weather import Weather
from bikecast.data.station_ids import restore_ids
from bikecast.data.strict_table import StrictTable
from bikecast.data.system import Station, station_index
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WEATHER_RANGES
from bikecast.errors import InvalidInputError

MAX_COUNT = 1_000_000
STATION_RANGES = {"latitude": (-90, 90), "longitude": (-180, 180), "capacity": (0, 1_000_000)}


def read_counts(folder: Path, clock: Clock) -> History:
    """Returns the counts and shares, with any weather that stands in the same table."""
    optional = ("station_id", "arrivals", *SHARES, *WEATHER_COLUMNS)
    table = StrictTable.find(folder, "counts", ("time", "departures"), optional)
    if table is None:
        raise InvalidInputError(f"{folder} has no counts.parquet or counts.csv")
    if table.rows.empty:
        raise InvalidInputError(f"{table.path} has no rows")
    stations, ids = np.zeros(len(table.rows), np.int64), [WHOLE_SYSTEM]
    if "station_id" in table:
        stations, ids = table.station_ids()
    hours, is_skipped = table.hours(clock, stations)
    first, length = int(hours.min()), int(np.ptp(hours)) + 1
    check_size(length, len(ids))
    history = History.unknown(first, length, tuple(ids))
    cells = (hours - first) * len(ids) + stations
    for flow, name in enumerate(FLOWS):
        if name in table:
            values = table.numbers(name, 0, MAX_COUNT, whole=True)
            table.refuse("time", is_skipped & (values > 0), f"never occurs in {clock.timezone}: the clocks skip it")
            _fill(history.counts.reshape(-1, len(FLOWS))[:, flow], cells, values, ~is_skipped, table, name)
    for flow, name in enumerate(SHARES):
        if name in table:
            values = table.numbers(name, 0, 1)
            _fill(history.shares.reshape(-1, len(SHARES))[:, flow], cells, values, ~is_skipped, table, name)
    if np.isnan(history.counts[..., 0]).all():
        raise InvalidInputError(f"{table.path} has no departures")
    check_hourly(np.flatnonzero(np.bincount(hours - first)), str(table.path))
    if any(name in table for name in WEATHER_COLUMNS):
        history.weather[:] = _weather(table, hours, ~is_skipped).between(first, history.end_hour)
    return history


def read_weather(folder: Path, clock: Clock) -> Weather:
    """Returns all of the folder's weather, which may span more than its counts do."""
    table = StrictTable.find(folder, "weather", ("time",), WEATHER_COLUMNS)
    if table is None or table.rows.empty:
        return Weather.joined([])
    hours, is_skipped = table.hours(clock)
    distinct = ~table.rows.assign(time=hours).duplicated().to_numpy() & ~is_skipped
    clashes = distinct & pd.Series(hours).where(distinct).duplicated().to_numpy()
    table.refuse("time", clashes, "has a second, different row")
    check_hourly(np.unique(hours), str(table.path))
    return _weather(table, hours, ~is_skipped)


def read_stations(folder: Path, station_ids: Sequence[str]) -> tuple[Station, ...]:
    """Returns a station for each id of the counts, with what the folder's list says of it."""
    if tuple(station_ids) == (WHOLE_SYSTEM,):
        return ()
    table = StrictTable.find(folder, "stations", ("station_id",), ("name", *STATION_RANGES, "aliases"))
    listed = [] if table is None else _listed_stations(table)
    index = station_index(listed)
    index |= {right: index[given] for given, right in restore_ids(index, station_ids).items() if right not in index}
    stations = []
    for station_id in station_ids:
        station = listed[index[station_id]] if station_id in index else Station(station_id=station_id)
        aliases = tuple(alias for alias in (station.station_id, *station.aliases) if alias not in station_ids)
        stations.append(station.model_copy(update={"station_id": station_id, "aliases": aliases}))
    return tuple(stations)


def check_hourly(hours: Integers, name: str) -> None:
    """Refuses a table whose distinct, ascending `hours` all lie a day apart."""
    if len(hours) > 2 and np.diff(hours).min() >= 23:
        raise InvalidInputError(f"{name} has one row a day; it needs one row an hour")


def split_aliases(cell: str) -> list[str]:
    """Returns the ids in a cell such as `a1|b2`, or in a list as pandas prints it."""
    parts = (part.strip("[]()'\" ") for part in re.split(r"[|;,]|'\s+'", cell))
    return [part for part in parts if part]


def _fill(target: Floats, cells: Integers, values: Any, used: Flags, table: StrictTable, column: str) -> None:
    """Puts a column's values in their cells. A row may come twice, but may not differ."""
    values = values.astype(np.float32)
    stated = used & ~np.isnan(values)
    target[cells[stated]] = values[stated]
    table.refuse(column, stated & (target[cells] != values), "differs from a later row for the same hour and station")


def _weather(table: StrictTable, hours: Integers, used: Flags) -> Weather:
    columns = {name: table.numbers(name, *limits) for name, limits in WEATHER_RANGES.items() if name in table}
    if "condition" in table:
        positions = pd.Index(CONDITIONS).get_indexer(pd.Index(table.rows["condition"].astype("string")))
        table.refuse("condition", table.filled("condition") & (positions < 0), f"is not one of {', '.join(CONDITIONS)}")
        columns["condition"] = np.where(positions < 0, np.nan, positions)
    values = pd.DataFrame(columns, range(len(hours))).reindex(columns=WEATHER_COLUMNS).round(4)
    values["humidity_pct"] = values["humidity_pct"].replace(0, np.nan)  # air is never so dry; a dead sensor says 0
    return Weather.of(hours[used], values.to_numpy(np.float32)[used])


def _listed_stations(table: StrictTable) -> list[Station]:
    positions, ids = table.station_ids()
    columns: dict[str, Any] = {"station_id": [ids[position] for position in positions]}
    for name, limits in STATION_RANGES.items():
        if name in table:
            columns[name] = table.numbers(name, *limits, whole=name == "capacity")
    if "name" in table:
        columns["name"] = table.rows["name"].astype("string")
    aliases = table.rows["aliases"].tolist() if "aliases" in table else [None] * len(positions)
    stations = {}
    for row, cell in zip(pd.DataFrame(columns).to_dict("records"), aliases, strict=True):
        fields = {name: value for name, value in row.items() if pd.notna(value)} | {"aliases": _aliases(cell)}
        if fields.get("latitude") == fields.get("longitude") == 0:  # this stands for no place
            del fields["latitude"], fields["longitude"]
        stations[fields["station_id"]] = Station.model_validate(fields)
    return list(stations.values())


def _aliases(cell: Any) -> tuple[str, ...]:
    if isinstance(cell, np.ndarray):
        return tuple(map(str, cell))
    return () if pd.isna(cell) else tuple(split_aliases(str(cell)))
