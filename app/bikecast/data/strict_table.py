"""One table of a data set folder, read without guessing: known columns, ISO times and plain numbers."""

import difflib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bikecast.clock import FIRST_YEAR, LAST_YEAR, Clock
from bikecast.data.arrays import Flags, Integers, Reals
from bikecast.data.local_times import localize, running_hours
from bikecast.data.station_ids import clean_id
from bikecast.data.text import decode
from bikecast.errors import InvalidInputError

_OTHER_LAYOUTS = "`bikecast import` makes a data set from other layouts"
_ROW_LABELS = r"Unnamed: \d+|__index_level_\d+__"  # pandas saves these unless it is told not to
_OFFSET = r":.*(?:Z|[-+]\d\d(?::?\d\d)?)$"


@dataclass(frozen=True)
class StrictTable:
    path: Path
    rows: pd.DataFrame
    """Indexed by the numbers that an editor shows."""

    @classmethod
    def find(cls, folder: Path, name: str, required: Sequence[str], optional: Sequence[str]) -> Self | None:
        """Reads NAME.parquet or NAME.csv. Returns None if neither exists."""
        paths = [path for suffix in ("parquet", "csv") if (path := folder / f"{name}.{suffix}").exists()]
        if not paths:
            return None
        if len(paths) > 1:
            raise InvalidInputError(f"{folder} has both {name}.parquet and {name}.csv; remove one")
        path = paths[0]
        try:
            rows = _read_csv(path) if path.suffix == ".csv" else _read_parquet(path)
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InvalidInputError(f"{path} cannot be read: {str(error).strip()}") from None
        rows = rows[[column for column in rows.columns if not re.fullmatch(_ROW_LABELS, column)]]
        rows = rows.rename(columns=lambda column: column.strip().lower())
        faults = [f"no column {column!r}" for column in required if column not in rows]
        faults += [f"two columns {column!r}" for column in rows.columns[rows.columns.duplicated()]]
        absent = [column for column in optional if column not in rows]
        unknown = [column for column in rows.columns if column not in (*required, *optional)]
        if not faults:
            faults += [f"an unknown column {name!r}" for name in unknown if not _is_remark(name, rows[name], absent)]
        if faults:
            known = ", ".join((*required, *optional))
            raise InvalidInputError(f"{path} has {faults[0]}. Its columns may be {known}; {_OTHER_LAYOUTS}")
        return cls(path, rows.drop(columns=unknown))

    def __contains__(self, column: str) -> bool:
        return column in self.rows

    def refuse(self, column: str, faulty: Flags, cause: str) -> None:
        """Stops at the first faulty row, if there is one."""
        if faulty.any():
            row = int(faulty.argmax())
            value = str(self.rows[column].iloc[row : row + 1].dropna().squeeze()) if self.filled(column)[row] else ""
            where = f"{self.path}, row {self.rows.index[row]}, column {column!r}"
            raise InvalidInputError(f"{where}: {value[:60]!r} {cause}")

    def filled(self, column: str) -> Flags:
        return self.rows[column].notna().to_numpy()

    def numbers(self, column: str, low: float, high: float, whole: bool = False) -> Reals:
        """Returns a column of numbers, NaN where it is blank."""
        cells = self.rows[column]
        if not pd.api.types.is_numeric_dtype(cells):
            cells = pd.to_numeric(cells.astype("string"), errors="coerce")
        values = cells.to_numpy(np.float64, na_value=np.nan)
        is_valid = (values >= low) & (values <= high)
        if whole:
            is_valid &= values == np.floor(values)
        kind = "whole number" if whole else "number"
        self.refuse(column, self.filled(column) & ~is_valid, f"is not a {kind} from {low:,} to {high:,}")
        return values

    def station_ids(self) -> tuple[Integers, list[str]]:
        """Returns each row's position among the distinct ids, and those ids in order."""
        codes, spellings = pd.factorize(self.rows["station_id"])
        self.refuse("station_id", codes < 0, "is no station id")
        positions, ids = pd.factorize(pd.Index([clean_id(str(spelling)) for spelling in spellings]), sort=True)
        return positions[codes], list(ids)

    def hours(self, clock: Clock, stations: Integers | None = None) -> tuple[Integers, Flags]:
        """Returns each row's hour, and which rows name a local time that the clocks skip.

        Where a local time occurs twice, a station's second row for it is the second hour.
        """
        codes, distinct = pd.factorize(self.rows["time"], use_na_sentinel=False)
        spelled = pd.Series(distinct).astype("string")
        moments = pd.to_datetime(spelled, format="ISO8601", utc=True, errors="coerce")
        wall = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        times = localize(
            wall.astype(np.float64), np.where(spelled.str.contains(_OFFSET, na=False), 0, np.nan), clock.zone
        )
        example = f"a time such as 2025-06-01T07:00 in the years {FIRST_YEAR} to {LAST_YEAR}"
        self.refuse("time", np.isnan(times.seconds)[codes], f"is not {example}; {_OTHER_LAYOUTS}")
        distinct_hours, starts = running_hours(times.seconds.astype(np.int64), clock)
        self.refuse("time", (starts != times.seconds)[codes], f"is not on the hour in {clock.timezone}")
        hours = distinct_hours[codes]
        twice = np.flatnonzero((times.repeat_after > 0)[codes])
        keys = pd.DataFrame({"hour": hours[twice], "station": 0 if stations is None else stations[twice]})
        hours[twice] += keys.groupby(["hour", "station"]).cumcount().to_numpy() % 2
        return hours, (times.repeat_after < 0)[codes]


def _is_remark(column: str, cells: pd.Series[Any], absent: Sequence[str]) -> bool:
    """Says whether a column can be passed over: it holds no numbers, and is no other spelling of an absent one."""
    has_numbers = pd.to_numeric(cells.dropna().head(100).astype("string"), errors="coerce").notna().any()
    return not has_numbers and not difflib.get_close_matches(column, absent, cutoff=0.8)


def _read_parquet(path: Path) -> pd.DataFrame:
    table = pq.read_table(path, read_dictionary=["station_id"])
    rows: pd.DataFrame = table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    rows.index += 1
    return rows


def _read_csv(path: Path) -> pd.DataFrame:
    content = decode(path.read_bytes())[0]
    # No column's name holds a separator, so the header shows which one a spreadsheet has used.
    separator = max(",;\t", key=content.partition("\n")[0].count)
    rows = pd.read_csv(
        io.StringIO(content),
        sep=separator,
        dtype="string",
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    if not isinstance(rows.index, pd.RangeIndex):
        raise ValueError("its rows have more cells than its header")
    if separator != ",":
        rows = rows.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)
    rows.index += 2
    return rows.dropna(how="all")
