"""Tables with a row for each hour, or for each hour and station."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from bikecast.clock import Clock
from bikecast.data.arrays import Flags, Integers
from bikecast.data.history import FLOWS, SHARES, WHOLE_SYSTEM, Floats, History, check_size
from bikecast.data.hourly_weather import Weather
from bikecast.data.station_ids import as_number
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError
from bikecast.importing.report import Report
from bikecast.importing.tables.cells import identifiers, matches, text
from bikecast.importing.tables.columns import TIME_ROLES, Choices, Columns
from bikecast.importing.tables.headers import Meaning
from bikecast.importing.tables.hourly import HourReader
from bikecast.importing.tables.table import Rows, Table
from bikecast.importing.tables.times import DateOrder
from bikecast.importing.weather_columns import WeatherColumns

COUNT_ROLES = (*TIME_ROLES, "station_id", *FLOWS, *SHARES, "open")
MAX_COUNT = 1_000_000
_ABOUT_COUNTS = ("count", "number", "bike", "trip", "rental", "hour")


def count_columns(table: Table, choices: Choices) -> Columns:
    columns = Columns(table, COUNT_ROLES, {name: name for name in (*FLOWS, *SHARES, "station_id")} | dict(choices))
    columns.find_hourly_time()

    def counts(it: Meaning, flow: str) -> bool:
        if not it.only(flow, *_ABOUT_COUNTS):
            return False
        if it.has(flow):
            return True
        how_many = it.has("count") or (bool(it.side) and it.has("bike") and not it.has("number"))
        return how_many and (it.side == "end") == (flow == "arrivals")

    for flow in FLOWS:
        columns.find(flow, lambda it, flow=flow: it.has(flow) and counts(it, flow), columns.holds_numbers)  # type: ignore[misc]
        columns.find(flow, lambda it, flow=flow: counts(it, flow), columns.holds_numbers)  # type: ignore[misc]
    for place in ("station", "place"):
        columns.find("station_id", lambda it, place=place: it.has(place) and it.has("id", "number"))  # type: ignore[misc]
        columns.find("station_id", lambda it, place=place: it.has(place) and it.only(place, "name"))  # type: ignore[misc]
    columns.find("open", lambda it: it.has("open") and it.only("open", "day", "hour", "station"))
    return columns


@dataclass(frozen=True)
class _Batch:
    table: Table
    row_numbers: NDArray[np.int32]
    hours: NDArray[np.int32]
    stations: NDArray[np.int32]
    values: dict[str, Floats]


@dataclass
class CountReader:
    """`zone` is that of times with no offset."""

    clock: Clock
    zone: tzinfo
    dropped: Counter[str] = field(default_factory=Counter)
    weather: list[Weather] = field(default_factory=list)
    _batches: list[_Batch] = field(default_factory=list)
    _codes: dict[str, int] = field(default_factory=dict)
    _spelling: dict[str, str] = field(default_factory=dict)
    _rows_read: int = 0

    def read(self, columns: Columns, order: DateOrder | None, weather: WeatherColumns) -> None:
        table, reader = columns.table, HourReader(columns, self.clock, self.zone, order)
        measures = [role for role in (*FLOWS, *SHARES) if role in columns]
        for rows in table.batches([*columns.values(), *weather.values()]):
            stations = self._stations(rows, columns.get("station_id"))
            when = reader.read(rows, [columns[role] for role in measures], stations)
            used, date_header = when.used, columns.date_header
            rows.refuse(
                columns.get("hour", date_header), when.off_the_hour, f"is not on the hour in {self.clock.timezone}"
            )
            values = {role: _measure(rows, role, columns[role], used | when.skipped) for role in measures}
            never = f"never occurs in {self.clock.timezone}: the clocks skip it; see --input-timezone"
            rows.refuse(date_header, when.skipped & (values["departures"] > 0), never)
            if "station_id" in columns:
                rows.refuse(columns["station_id"], used & (stations < 0), "is no station id")
            if weather:
                self.weather.append(Weather.of(when.hours[used], weather.read(rows, used)[used]))
            closed = used & _is_closed(rows, columns.get("open"))
            self.dropped.update({"no time": when.remarks.sum(), "the clocks skip that time": when.skipped.sum()})
            self.dropped["closed, so its count is unknown"] += int(closed.sum())
            self._rows_read += int((used | when.remarks | when.skipped).sum())
            if (kept := used & ~closed).any():
                numbers = np.flatnonzero(kept) + rows.first_row
                where = np.array([numbers, when.hours[kept], stations[kept]], np.int32)
                kept_values = {role: values[role][kept] for role in measures}
                self._batches.append(_Batch(table, where[0], where[1], where[2], kept_values))

    def history(self, name: str, report: Report | None = None) -> History:
        tables_of = defaultdict[str, set[Table]](set)
        read = list(self._codes)
        for batch in self._batches:
            for code in pd.unique(batch.stations):
                tables_of[read[code]].add(batch.table)
        self._spelling = _undamaged(tables_of)
        if report:
            report.add_list("Stations", "respelt", (f"{wrong} is {right}" for wrong, right in self._spelling.items()))
        spelled = [self._spelling.get(found, found) for found in read]
        ids = sorted(tables_of.keys() - self._spelling.keys())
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
        stated = np.flatnonzero(filled_by.reshape(length, -1).any(axis=1))
        if len(stated) > 2 and np.diff(stated).min() >= 23:
            raise InvalidInputError(f"{name} has one row a day; counts must be hourly")
        if np.isnan(history.counts[..., 0]).all():
            raise InvalidInputError(f"{name} has no departures")
        return history

    def stations(self, history: History) -> list[Station]:
        aliases = {right: (wrong,) for wrong, right in self._spelling.items()}
        return [Station(station_id=found, aliases=aliases.get(found, ())) for found in history.station_ids if found]

    def describe(self, report: Report) -> None:
        report.add("Rows", f"{self._rows_read:,} read, {self._rows_read - self.dropped.total():,} kept")
        report.add_counts("Rows", "dropped", self.dropped)

    def _stations(self, rows: Rows, header: str | None) -> Integers:
        if header is None:
            return np.full(len(rows), self._codes.setdefault(WHOLE_SYSTEM, len(self._codes)))
        coded = rows[header].dictionary_encode()
        ids = identifiers(coded.dictionary).to_pylist()
        codes = [self._codes.setdefault(found, len(self._codes)) if found else -1 for found in ids]
        return np.asarray(np.array([*codes, -1])[np.asarray(coded.indices.fill_null(-1))])

    def _fill(
        self, history: History, batch: _Batch, cells: Integers, filled_by: NDArray[np.integer], table: int
    ) -> None:
        """Within a table a row may repeat but not differ. Between tables the larger count wins: an export cut short."""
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
                        f"{batch.table.name}, row {batch.row_numbers[row]}: a second, different {role} for {what}{hint}"
                    )
            stored[cells[overlap]] = np.fmax(stored[cells[overlap]], values[overlap])
        filled_by[cells[fresh]] = table
        self.dropped["repeated (where two files differ, the larger count is kept)"] += int((~fresh).sum())


def _undamaged(tables_of: Mapping[str, set[Table]]) -> dict[str, str]:
    """Ids that a spreadsheet shortened, to their full spelling. A table that has both 094 and 94 means two stations."""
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
