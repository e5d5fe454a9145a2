"""A forecast as the content of a file."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bikecast.data.system import Station
from bikecast.model.demand.forecast import Forecast

_FORMULA_STARTS = ("=", "+", "-", "@")


def _as_text(value: str | None) -> str | None:
    """A spreadsheet would run a cell that begins like a formula, even in quotes."""
    return f"'{value}" if value and value.lstrip().startswith(_FORMULA_STARTS) else value


def _table(forecast: Forecast, stations: Sequence[Station], text: Callable[[str | None], str | None]) -> Any:
    """One row for each station and hour. The system has rows only if there are no stations, so sums are right."""
    frame, hours = forecast.frame, len(forecast.frame.times)
    series, places = slice(bool(stations), None), max(len(stations), 1)
    columns: dict[str, Any] = {"time": frame.times * places}
    if stations:
        names = {station.station_id: station.name for station in stations}
        labels = {"station_id": frame.station_ids, "name": map(names.get, frame.station_ids), "status": frame.statuses}
        rows = np.arange(places).repeat(hours)
        columns |= {key: pa.array(map(text, values), pa.string()).take(rows) for key, values in labels.items()}
    for position, flow in enumerate(frame.flows):
        columns[f"{flow}_mean"] = frame.rounded_means[forecast.position, series, position].ravel()
        for row, level in enumerate(frame.levels):
            columns[f"{flow}_q{level}"] = frame.quantiles[forecast.position, series, position, row].ravel()
    return pa.table(columns | {"weather": forecast.weather * places})


def _written(write: Callable[[Any, Any], None], table: Any) -> bytes:
    content = pa.BufferOutputStream()
    write(table, content)
    return bytes(content.getvalue())


FORMATS: dict[str, Callable[[Forecast, Sequence[Station]], bytes]] = {
    ".csv": lambda forecast, stations: _written(pyarrow.csv.write_csv, _table(forecast, stations, _as_text)),
    ".parquet": lambda forecast, stations: _written(
        pyarrow.parquet.write_table, _table(forecast, stations, lambda value: value)
    ),
    ".json": lambda forecast, _: orjson.dumps(forecast.document(), option=orjson.OPT_SERIALIZE_NUMPY),
}
