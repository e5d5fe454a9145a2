"""The data set folder: what `import` writes and `train` reads."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from pydantic import ValidationError

from bikecast.clock import Clock
from bikecast.data.ahead import ahead
from bikecast.data.arrays import Integers
from bikecast.data.folder_tables import read_counts, read_stations, read_weather
from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, DataSet, Floats
from bikecast.data.hourly_weather import Weather
from bikecast.data.system import Station, System
from bikecast.data.text import decode
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.files import staged_folder

FORMAT_VERSION = 1
SETTINGS_FILE = "system.toml"
RATES_FILE = "true_rates.parquet"
IMPORTED_FOLDER = "imported"  # what `import --append` needs; no other command reads it
_WRITTEN_FILES = {SETTINGS_FILE, RATES_FILE, IMPORTED_FOLDER, "counts.parquet", "weather.parquet", "stations.parquet"}
_ROWS_A_GROUP = 1_000_000


def read_data_set(folder: Path) -> DataSet:
    """Reads a data set folder. Its tables must have the documented columns, under their documented names."""
    system = read_system(folder)
    history = read_counts(folder, system.clock)
    listed = read_weather(folder, system.clock).between(history.first_hour, history.end_hour)
    np.copyto(history.weather, listed, where=~np.isnan(listed))
    return DataSet(system, read_stations(folder, history.station_ids), history)


def _settings(folder: Path) -> dict[str, Any]:
    path = folder / SETTINGS_FILE
    if not path.is_file():
        raise InvalidInputError(
            f"{folder} is not a data set folder: it has no {SETTINGS_FILE}; `bikecast import` makes one"
        )
    try:
        return tomllib.loads(decode(path.read_bytes())[0])
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}") from None


def read_system(folder: Path) -> System:
    settings, path = _settings(folder), folder / SETTINGS_FILE
    if (version := settings.pop("format_version", FORMAT_VERSION)) not in range(1, FORMAT_VERSION + 1):
        raise InvalidInputError(
            f"{path} has format {version!r}, and this bikecast reads up to {FORMAT_VERSION}; upgrade it"
        )
    try:
        system = System(**settings)
        system.holiday_dates([])
    except ValidationError as error:
        raise InvalidInputError(f"{path}: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    return system


def earlier_system(path: Path) -> System | None:
    """The settings of the data set that writing to `path` would replace. Anything else there is an error."""
    if path.is_file():
        raise InvalidInputError(f"{path} is a file; --out takes a folder")
    held = sorted(file.name for file in path.glob("*") if file.name != ".DS_Store")
    if not held:
        return None
    is_ours = SETTINGS_FILE in held and "format_version" in _settings(path)
    others = [name for name in held if name not in _WRITTEN_FILES and not name.startswith("synthetic-")]
    if others or not is_ours:
        raise InvalidInputError(
            f"{path} holds {(others or held)[0]}, which bikecast did not write; choose another --out"
        )
    return read_system(path)


@contextmanager
def new_folder(path: Path, system: System) -> Iterator[Path]:
    """A folder with its system.toml, to fill. It appears whole or not at all."""
    earlier = earlier_system(path)
    if earlier and system.synthetic and not earlier.synthetic:
        raise InvalidInputError(f"{path} holds real data, which synthetic data must not replace; choose another --out")
    with staged_folder(path, replace=True) as folder:
        write_settings(system, folder)
        yield folder


def write_settings(system: System, folder: Path) -> None:
    settings = {"format_version": FORMAT_VERSION} | system.model_dump(exclude_defaults=True)
    (folder / SETTINGS_FILE).write_text(tomli_w.dumps(settings), encoding="utf-8")


def write_data_set(data: DataSet, path: Path, weather: Weather | None = None) -> None:
    """Writes a data set folder. `weather` may span more than the history does."""
    with new_folder(path, data.system) as folder:
        write_tables(data, folder, weather)


def write_tables(data: DataSet, folder: Path, weather: Weather | None = None) -> None:
    history, clock = data.history, data.system.clock
    columns = {
        name: (array[..., flow], kind)
        for array, names, kind in ((history.counts, FLOWS, pa.int32()), (history.shares, SHARES, pa.float32()))
        for flow, name in enumerate(names)
        if not all(np.isnan(hour).all() for hour in array[..., flow])
    }
    write_station_hours(data, columns, folder / "counts.parquet")
    weather = weather or Weather.of(np.arange(history.first_hour, history.end_hour), history.weather)
    if len(weather.hours):
        pq.write_table(weather_table(weather, clock), folder / "weather.parquet")
    if data.stations:
        pq.write_table(stations_table(data.stations), folder / "stations.parquet")


def utc_times(hours: Integers, clock: Clock) -> pa.Array:
    return pa.array(map(clock.start, hours.tolist()), pa.timestamp("s", "UTC")).cast(pa.timestamp("us", "UTC"))


def weather_table(weather: Weather, clock: Clock) -> pa.Table:
    table = {"time": utc_times(weather.hours, clock)}
    for name, column in zip(WEATHER_COLUMNS, weather.values.T, strict=True):
        if not np.isnan(column).all():
            values = pa.array(column.astype(float).round(4), from_pandas=True)
            table[name] = pa.array(CONDITIONS).take(values.cast(pa.int8())) if name == "condition" else values
    return pa.table(table)


def stations_table(stations: tuple[Station, ...]) -> pa.Table:
    types = pa.string(), pa.string(), pa.float64(), pa.float64(), pa.int32(), pa.list_(pa.string())
    schema = pa.schema(zip(Station.model_fields, types, strict=True))
    return pa.Table.from_pylist([station.model_dump() for station in stations], schema)


def write_station_hours(data: DataSet, columns: dict[str, tuple[Floats, pa.DataType]], path: Path) -> None:
    """A row for each hour and station that any of the columns (hours x stations) knows."""
    history = data.history
    times = utc_times(np.arange(history.first_hour, history.end_hour), data.system.clock)
    ids = pa.array(history.station_ids)

    def rows(block: slice) -> pa.Table:
        stated = np.logical_or.reduce([~np.isnan(values[block]) for values, _ in columns.values()])
        hours, stations = np.nonzero(stated)
        table = {"time": times[block].take(hours)}
        if history.station_ids != (WHOLE_SYSTEM,):
            table["station_id"] = pa.DictionaryArray.from_arrays(stations.astype(np.int32), ids)
        for name, (values, kind) in columns.items():
            table[name] = pa.array(values[block][stated], from_pandas=True).cast(kind)
        return pa.table(table)

    step = max(1, _ROWS_A_GROUP // len(ids))
    # Without Arrow's own schema, readers get the ids as plain text.
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, rows(slice(0)).schema, store_schema=False, write_statistics=False) as writer,
    ):
        for group in ahead(rows(slice(start, start + step)) for start in range(0, len(times), step)):
            writer.write_table(group)
