"""The data set folder: what `import` writes and `train` reads."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, DataSet, History
from bikecast.data.system import Station, System
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.files import staged_folder

FORMAT_VERSION = 1
_ROWS_A_GROUP = 1_000_000
_UCI = System(
    timezone="America/New_York",
    holidays="US-DC",
    latitude=38.9,
    longitude=-77.04,
    credit="UCI Bike Sharing data set (Fanaee-T and Gama, 2013), from Capital Bikeshare's trips",
)


def read_data_set(path: Path) -> DataSet:
    if path.is_file():
        system, stations = _UCI, None
        rows = pd.read_csv(path)
        time = pd.to_datetime(rows.dteday) + pd.to_timedelta(rows.hr, "h")
        counts = weather = pd.DataFrame({"time": time, "departures": rows.cnt, "temperature_c": rows.temp * 47 - 8})
        weather["humidity_pct"], weather["wind_kmh"] = rows.hum.where(rows.hum > 0) * 100, rows.windspeed * 67
        weather["condition"] = np.array(CONDITIONS)[rows.weathersit - 1]
    else:
        settings = tomllib.loads((path / "system.toml").read_text())
        settings.pop("format_version", None)
        system = System(**settings)
        counts, weather, stations = (_table(path, name) for name in ("counts", "weather", "stations"))

    def hours(table):
        time = pd.DatetimeIndex(table.time)
        if time.tz is None:
            time = time.tz_localize(system.timezone, ambiguous=np.ones(len(time), bool))
        return time.as_unit("s").asi8 // 3600

    at = hours(counts)
    codes, ids = pd.factorize(counts.station_id, sort=True) if "station_id" in counts else (0, [WHOLE_SYSTEM])
    first = int(at.min())
    history = History.unknown(first, int(at.max()) + 1 - first, tuple(ids))
    for array, names in ((history.counts, FLOWS), (history.shares, SHARES)):
        for flow, name in enumerate(names):
            if name in counts:
                array[at - first, codes, flow] = counts[name]
    if weather is not None:
        at = hours(weather)
        inside = (at >= first) & (at < history.end_hour)
        for position, name in enumerate(WEATHER_COLUMNS):
            if name in weather:
                values = weather[name].map(CONDITIONS.index, "ignore") if name == "condition" else weather[name]
                history.weather[at[inside] - first, position] = values[inside]
    rows = [] if stations is None else stations.astype(object).where(stations.notna(), None).to_dict("records")
    known = {row["station_id"]: Station(**row) for row in rows}
    return DataSet(system, tuple(known.get(id_) or Station(station_id=id_) for id_ in ids if id_), history)


def _table(folder, name):
    if (path := folder / f"{name}.parquet").exists():
        return pd.read_parquet(path)
    path = folder / f"{name}.csv"
    return pd.read_csv(path, dtype={"station_id": str}) if path.exists() else None


def write_data_set(data: DataSet, path: Path) -> None:
    """The folder appears whole or not at all. It replaces only an earlier data set that bikecast wrote."""
    check_replaceable(path)
    with staged_folder(path, replace=True) as folder:
        write_tables(data, folder)


def check_replaceable(path: Path) -> None:
    if path.is_file():
        raise InvalidInputError(f"{path} is a file; --out takes a folder")


def write_tables(data: DataSet, folder: Path) -> None:
    history = data.history
    settings = {"format_version": FORMAT_VERSION} | data.system.model_dump(exclude_defaults=True)
    (folder / "system.toml").write_text(tomli_w.dumps(settings), encoding="utf-8")
    seconds = list(map(data.system.clock.start, range(history.first_hour, history.end_hour)))
    times = pa.array(seconds, pa.timestamp("s", "UTC")).cast(pa.timestamp("us", "UTC"))
    _write_counts(history, times, folder / "counts.parquet")
    if (known := ~np.isnan(history.weather)).any():
        weather = {"time": times}
        for position in np.flatnonzero(known.any(axis=0)):
            name = WEATHER_COLUMNS[position]
            values = pa.array(history.weather[:, position].astype(float).round(4), from_pandas=True)
            weather[name] = pa.array(CONDITIONS).take(values.cast(pa.int8())) if name == "condition" else values
        pq.write_table(pa.table(weather).filter(known.any(axis=1)), folder / "weather.parquet")
    if data.stations:
        types = pa.string(), pa.string(), pa.float64(), pa.float64(), pa.int32(), pa.list_(pa.string())
        schema = pa.schema(zip(Station.model_fields, types, strict=True))
        rows = [station.model_dump() for station in data.stations]
        pq.write_table(pa.Table.from_pylist(rows, schema), folder / "stations.parquet")


def _write_counts(history: History, times: pa.Array, path: Path) -> None:
    columns = {
        name: (array[..., flow], kind)
        for array, names, kind in ((history.counts, FLOWS, pa.int32()), (history.shares, SHARES, pa.float32()))
        for flow, name in enumerate(names)
        if not np.isnan(array[..., flow]).all()
    }
    ids = pa.array(history.station_ids)

    def rows(block: slice) -> pa.Table:
        stated = np.logical_or.reduce([~np.isnan(values[block]) for values, _ in columns.values()])
        hours, stations = np.nonzero(stated)
        table = {"time": times[block].take(hours)}
        if history.station_ids != (WHOLE_SYSTEM,):
            table["station_id"] = ids.take(stations)
        for name, (values, kind) in columns.items():
            table[name] = pa.array(values[block][stated], from_pandas=True).cast(kind)
        return pa.table(table)

    step = max(1, _ROWS_A_GROUP // len(ids))
    with path.open("wb") as file, pq.ParquetWriter(file, rows(slice(0)).schema) as writer:
        for start in range(0, len(times), step):
            writer.write_table(rows(slice(start, start + step)))
