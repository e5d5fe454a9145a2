"""Tables with a row for each hour, or for each hour and station."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from bikecast.clock import Clock
from bikecast.data.arrays import Flags, Integers
from bikecast.data.folder_tables import MAX_COUNT, check_hourly
from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, DataSet, Floats, History, check_size
from bikecast.data.hourly_weather import Weather
from bikecast.data.station_ids import as_number
from bikecast.data.system import Station, station_index
from bikecast.errors import InvalidInputError
from bikecast.importing.report import ImportReport
from bikecast.importing.tables.cells import identifiers, matches, text
from bikecast.importing.tables.columns import TIME_ROLES, Choices, ColumnRoles
from bikecast.importing.tables.headers import Meaning
from bikecast.importing.tables.hourly import HourReader, RowHours
from bikecast.importing.tables.table import Rows, Table
from bikecast.importing.tables.times import DateOrder
from bikecast.importing.weather.files import WeatherReader

COUNT_ROLES = (*TIME_ROLES, "station_id", *FLOWS, *SHARES, "open")
_ABOUT_COUNTS = ("count", "number", "bike", "trip", "rental", "hour")


def count_columns(table: Table, choices: Choices) -> ColumnRoles:
    """Finds the columns that a table would have if it held hourly counts."""
    columns = ColumnRoles(table, COUNT_ROLES, {name: name for name in (*FLOWS, *SHARES, "station_id")} | dict(choices))
    columns.find_hourly_time()
    for flow in FLOWS:
        columns.find_meaning(flow, flow, beside=_ABOUT_COUNTS, holds=columns.holds_numbers)
        columns.find(flow, partial(_counts_trips, flow), columns.holds_numbers)
    for place in ("station", "place"):
        columns.find("station_id", partial(_numbers_places, place))
        columns.find_meaning("station_id", place, beside=["name"])
    columns.find("open", lambda it: it.has("open") and it.only("open", "day", "hour", "station"))
    return columns


def _counts_trips(flow: str, it: Meaning) -> bool:
    """Says whether a header such as `Rented Bike Count` or `Trips ended` means this flow."""
    is_count = it.has("count") or (bool(it.side) and it.has("bike") and not it.has("number"))
    return it.only(*_ABOUT_COUNTS) and is_count and (it.side == "end") == (flow == "arrivals")


def _numbers_places(place: str, it: Meaning) -> bool:
    return it.has(place) and it.has("id", "number")


@dataclass(frozen=True)
class _Batch:
    table: str
    row_numbers: NDArray[np.int32]
    hours: NDArray[np.int32]
    stations: NDArray[np.int32]
    values: dict[str, Floats]


class CountReader:
    def __init__(self, clock: Clock, zone: tzinfo, earlier: DataSet | None = None) -> None:
        """`zone` is that of times with no offset. The `earlier` counts are taken as one more table."""
        self.clock, self.zone = clock, zone
        self._dropped, self._rows_read = Counter[str](), 0
        self._batches: list[_Batch] = []
        self._codes: dict[str, int] = {}
        self._id_of_alias: dict[str, str] = {}
        self._name = "the data set"
        if earlier:
            self._add_earlier(earlier)

    def read(
        self, columns: ColumnRoles, order: DateOrder | None, weather_reader: WeatherReader, notes: Sequence[str] = ()
    ) -> Weather:
        """Reads one table's counts, and returns the weather that stands beside them."""
        table, reader = columns.table, HourReader(columns, self.clock, self.zone, order)
        self._name = table.name
        weather, readings = weather_reader.columns(table, among_counts=True), []
        for rows in table.batches([*columns.values(), *weather.values()]):
            when = self._read_rows(rows, columns, reader)
            if weather:
                readings.append(weather.read(rows, when.used).groupby(when.used_hours).last())
        notes = list(notes)
        found = weather_reader.beside_counts(weather, pd.concat(readings), notes) if readings else Weather.joined([])
        weather_reader.report.add_layout("Columns", table, [columns, weather], notes)
        return found

    def history(self, report: ImportReport) -> tuple[History, list[Station]]:
        """Returns all the counts that were read, and their stations."""
        name, tables_of = self._name, defaultdict[str, set[str]](set)
        read = list(self._codes)
        for batch in self._batches:
            for code in pd.unique(batch.stations):
                tables_of[read[code]].add(batch.table)
        spelling = _undamaged(tables_of)
        report.add_list("Stations", "respelt", (f"{wrong} is {right}" for wrong, right in spelling.items()))
        spelled = [spelling.get(found, found) for found in read]
        ids = sorted(tables_of.keys() - spelling.keys())
        if not ids:
            raise InvalidInputError(f"{name} has no counts")
        if WHOLE_SYSTEM in ids and len(ids) > 1:
            raise InvalidInputError(f"{name}: some tables have a station column and some have none; import them apart")
        first = min(int(batch.hours.min()) for batch in self._batches)
        length = max(int(batch.hours.max()) for batch in self._batches) + 1 - first
        check_size(length, len(ids))
        history = History.unknown(first, length, tuple(ids))
        positions = pd.Index(ids).get_indexer(pd.Index(spelled))
        tables = {table: number for number, table in enumerate(dict.fromkeys(b.table for b in self._batches), 1)}
        filled_by = np.zeros(length * len(ids), np.min_scalar_type(len(tables)))
        while self._batches:
            batch = self._batches.pop(0)
            cells = (batch.hours - np.int64(first)) * len(ids) + positions[batch.stations]
            self._fill(history, batch, cells, filled_by, tables[batch.table])
        check_hourly(np.flatnonzero(filled_by.reshape(length, -1).any(axis=1)), name)
        if np.isnan(history.counts[..., 0]).all():
            raise InvalidInputError(f"{name} has no departures")
        report.add("Rows", f"{self._rows_read:,} read, {self._rows_read - self._dropped.total():,} kept")
        report.add_counts("Rows", "dropped", self._dropped)
        aliases = {right: (wrong,) for wrong, right in spelling.items()}
        return history, [Station(station_id=found, aliases=aliases.get(found, ())) for found in ids if found]

    def _add_earlier(self, earlier: DataSet) -> None:
        history = earlier.history
        self._codes = {station_id: code for code, station_id in enumerate(history.station_ids)}
        self._id_of_alias = {name: history.station_ids[at] for name, at in station_index(earlier.stations).items()}
        is_stated = ~(np.isnan(history.counts) & np.isnan(history.shares)).all(axis=2)
        hours, stations = (positions.astype(np.int32) for positions in np.nonzero(is_stated))
        values = dict(zip((*FLOWS, *SHARES), (*history.counts[is_stated].T, *history.shares[is_stated].T), strict=True))
        self._batches.append(_Batch(self._name, hours, hours + history.first_hour, stations, values))

    def _read_rows(self, rows: Rows, columns: ColumnRoles, reader: HourReader) -> RowHours:
        measures = [role for role in (*FLOWS, *SHARES) if role in columns]
        stations = self._stations(rows, columns.get("station_id"))
        when = reader.read(rows, [columns[role] for role in measures], stations)
        hour_header, timezone = columns.get("hour", columns.date_header), self.clock.timezone
        rows.refuse(hour_header, when.off_the_hour, f"is not on the hour in {timezone}")
        rows.refuse(hour_header, when.ends_at_24, "is not an hour from 0 to 23; a row's time is the start of its hour")
        values = {role: _measure(rows, role, columns[role], when.used | when.skipped) for role in measures}
        never = f"never occurs in {timezone}: the clocks skip it; see --input-timezone"
        rows.refuse(columns.date_header, when.skipped & (values["departures"] > 0), never)
        if "station_id" in columns:
            rows.refuse(columns["station_id"], when.used & (stations < 0), "is no station id")
        closed = when.used & _is_closed(rows, columns.get("open"))
        self._dropped.update({"no time": when.remarks.sum(), "the clocks skip that time": when.skipped.sum()})
        self._dropped["closed, so its count is unknown"] += int(closed.sum())
        self._rows_read += int((when.used | when.remarks | when.skipped).sum())
        if (kept := when.used & ~closed).any():
            batch = _Batch(
                rows.table.name,
                row_numbers=(np.flatnonzero(kept) + rows.first_row).astype(np.int32),
                hours=when.hours[kept].astype(np.int32),
                stations=stations[kept].astype(np.int32),
                values={role: values[role][kept] for role in measures},
            )
            self._batches.append(batch)
        return when

    def _stations(self, rows: Rows, header: str | None) -> Integers:
        if header is None:
            return np.full(len(rows), self._codes.setdefault(WHOLE_SYSTEM, len(self._codes)))
        coded = rows[header].dictionary_encode()
        ids = [self._id_of_alias.get(found, found) for found in identifiers(coded.dictionary).to_pylist()]
        codes = [self._codes.setdefault(found, len(self._codes)) if found else -1 for found in ids]
        return np.asarray(np.array([*codes, -1])[np.asarray(coded.indices.fill_null(-1))])

    def _fill(
        self, history: History, batch: _Batch, cells: Integers, filled_by: NDArray[np.integer], table: int
    ) -> None:
        """Puts a batch's values in their cells of the history.

        Within a table a row may repeat but not differ. Between tables the larger count wins: one was cut short.
        """
        earlier = filled_by[cells]
        in_order = bool((np.diff(cells) > 0).all())
        again = np.zeros(len(cells), bool) if in_order else pd.Series(cells).duplicated().to_numpy()
        fresh, overlap = (earlier == 0) & ~again, (earlier != 0) & (earlier != table) & ~again
        for role, values in batch.values.items():
            array, names = (history.counts, FLOWS) if role in FLOWS else (history.shares, SHARES)
            stored = array.reshape(-1, len(names))[:, names.index(role)]
            stored[cells[fresh]] = values[fresh]
            if (rest := np.flatnonzero(~fresh & ~overlap & ((earlier == 0) | (earlier == table)))).size:
                differs = ~np.isclose(stored[cells[rest]], values[rest], 0, 0, equal_nan=True)
                if differs.any():
                    row = rest[differs.argmax()]
                    station = history.station_ids[cells[row] % len(history.station_ids)]
                    what = f"{self.clock.iso(int(batch.hours[row]))}{station and f' at station {station!r}'}"
                    hint = (
                        "" if station else ". If a column tells stations apart, name it with --column station_id=HEADER"
                    )
                    raise InvalidInputError(
                        f"{batch.table}, row {batch.row_numbers[row]}: a second, different {role} for {what}{hint}"
                    )
            stored[cells[overlap]] = np.fmax(stored[cells[overlap]], values[overlap])
        filled_by[cells[fresh]] = table
        self._dropped["repeated (where two files differ, the larger count is kept)"] += int((~fresh).sum())


def _undamaged(tables_of: Mapping[str, set[str]]) -> dict[str, str]:
    """Maps ids that a spreadsheet shortened to their full spelling. A table with both 094 and 94 has two stations."""
    fuller = {as_number(found): found for found in tables_of if as_number(found) != found}
    return {
        short: full
        for short, full in fuller.items()
        if short in tables_of and tables_of[short].isdisjoint(tables_of[full])
    }


def _measure(rows: Rows, role: str, header: str, used: Flags) -> Floats:
    values = rows.numbers(header, used, whole=role in FLOWS)
    if role in FLOWS:
        faulty = (values < 0) | (values > MAX_COUNT) | (values > np.floor(values))
        rows.refuse(header, used & faulty, f"is not a whole number from 0 to {MAX_COUNT:,}")
    else:
        if matches(rows.table.sample[header], "%").any():
            values /= np.where(matches(text(rows[header]), "%"), 100, 1)
        rows.refuse(header, used & ((values < 0) | (values > 1)), "is not a share from 0 to 1")
    return np.where(used, values, np.nan).astype(np.float32)


def _is_closed(rows: Rows, header: str | None) -> Flags:
    if header is None:
        return np.zeros(len(rows), bool)
    return matches(pc.utf8_lower(text(rows[header])), r"^(no?|f|false|0|0\.0|closed|non|nein)$")
