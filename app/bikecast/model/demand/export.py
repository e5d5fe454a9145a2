"""A forecast's document as a table, and as the content of a file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bikecast.data.system import Station
from bikecast.errors import InvalidInputError

SUFFIXES = (".csv", ".parquet", ".json")

_FORMULA = r"^(\s*[-=+@])"


def forecast_table(document: Mapping[str, Any], stations: Sequence[Station]) -> pa.Table:
    """Returns a row for each station and hour. The system has rows only if no station has, so that sums are right."""
    times, forecast_stations = document["times"], document["stations"]
    series = forecast_stations or [document["system"]]
    columns: dict[str, Any] = {"time": list(times) * len(series)}
    if forecast_stations:
        names = {station.station_id: station.name for station in stations}
        labels = {
            "station_id": [one["station_id"] for one in series],
            "name": [names.get(one["station_id"]) for one in series],
            "status": [one["status"] for one in series],
        }
        station_of_row = np.arange(len(series)).repeat(len(times))
        columns |= {label: pa.array(values, pa.string()).take(station_of_row) for label, values in labels.items()}
    for flow, of_system in document["system"].items():
        means = pa.array(np.concatenate([one[flow]["mean"] for one in series]))
        # Through text, a 32-bit 1.23 becomes 1.23 and not 1.2300000191.
        columns[f"{flow}_mean"] = means.cast(pa.string()).cast(pa.float64())
        for level in of_system["quantiles"]:
            columns[f"{flow}_q{level}"] = np.concatenate([one[flow]["quantiles"][level] for one in series])
    return pa.table(columns | {"weather": list(document["weather"]) * len(series)})


def check_suffix(suffix: str) -> None:
    """Refuses a kind of file that `export` cannot write."""
    if suffix.lower() not in SUFFIXES:
        raise InvalidInputError(f"a forecast's file name must end in one of {', '.join(SUFFIXES)}, not {suffix!r}")


def export(document: Mapping[str, Any], stations: Sequence[Station], suffix: str) -> bytes:
    """Returns the content of a file with one of the SUFFIXES."""
    check_suffix(suffix)
    if suffix.lower() == ".json":
        return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    table, content = forecast_table(document, stations), pa.BufferOutputStream()
    if suffix.lower() == ".csv":
        pyarrow.csv.write_csv(_without_formulas(table), content)
    else:
        pyarrow.parquet.write_table(table, content)
    return bytes(content.getvalue())


def _without_formulas(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before ids and names that a spreadsheet would run, as it does even in quotes."""
    for column in ("station_id", "name"):
        if column in table.column_names:
            as_text = pc.replace_substring_regex(table[column], _FORMULA, r"'\1")
            table = table.set_column(table.column_names.index(column), column, as_text)
    return table
