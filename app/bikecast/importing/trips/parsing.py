"""One batch of a trip file as arrays of numbers."""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bikecast.data.arrays import Flags, Integers, Reals
from bikecast.data.local_times import DAY_SECONDS, Times
from bikecast.data.trips import FALSE_START_SECONDS, end_seconds
from bikecast.errors import InvalidInputError
from bikecast.importing.tables.cells import Cells, filled, flags, identifiers, numbers, text
from bikecast.importing.tables.table import Rows
from bikecast.importing.tables.times import DateOrder, read_times, time_of_day
from bikecast.importing.trips.columns import Export, TripColumns
from bikecast.importing.units import Unit

Hashes = NDArray[np.uint64]

_POSITIONS_A_LABEL = 3  # a row's position may be the bike's and not the dock's, so one is too few


@dataclass(frozen=True)
class Stops:
    """The stations at one end of the trips."""

    ids: Cells
    names: Cells
    """Each pair of an id and a name comes once, as it is spelled in the file."""
    codes: Integers
    """For each trip, the position of its pair."""
    placed: Integers
    """The trips that `positions` are taken from."""
    positions: Reals


@dataclass(frozen=True)
class Parsed:
    """The rows that have a readable start."""

    start: Reals
    end: Reals
    """NaN where it is unknown."""
    is_brief: Flags
    fingerprint: NDArray[np.int32]
    origins: Stops
    destinations: Stops
    unread: int
    """How many other rows are not blank."""
    first_unread: str


class Parser:
    def __init__(self, columns: TripColumns, zone: tzinfo, order: DateOrder | None, duration_unit: Unit | None) -> None:
        self.columns, self.zone, self.order = columns, zone, order
        self.notes: list[str] = []
        if columns.lacks_time_of_day("start"):
            raise InvalidInputError(
                f"{columns.table.name}, column {columns['start_time']!r}, shows no time of day, so its trips cannot be"
                " counted by the hour. If another column has it, add --column start_hour=HEADER"
            )
        if columns.lacks_time_of_day("end"):
            self.notes.append(f"{columns.pop('end_time')!r} shows no time of day, so it gives no end time")
        self.export = Export(columns.time_step, None, columns.has_arrivals, "start_station_id" in columns)
        if "end_time" in columns and self.export.time_step == 1:
            columns.pop("duration", None)
        # With coarse times, only its duration tells a bike's second trip from a repeat of its first.
        if "trip_id" in columns or (self.export.is_coarse and "duration" not in columns):
            columns.pop("bike_id", None)
        if "trip_id" in columns or "bike_id" in columns:
            self.export = replace(self.export, key="trip_id" if "trip_id" in columns else "bike_id")
        self._duration_unit = None
        if "duration" in columns and not columns.holds(columns["duration"], ":"):
            self._duration_unit, reason = columns.duration_unit(duration_unit)
            self.notes.append(f"durations are in {self._duration_unit.name} ({reason})")
        for role, header in columns.items():
            if role.endswith("itude") and not columns.is_blank(header) and not columns.holds_numbers(header):
                self.notes.append(f"{header!r} does not hold numbers, so it gives no position")
        self.headers = list(dict.fromkeys(columns.values()))

    def parse(self, rows: Rows) -> Parsed:
        cells = {role: rows[header] for role, header in self.columns.items()}
        start, unread, first_unread = self._times(cells, "start"), 0, ""
        if not (is_read := ~np.isnan(start.seconds)).all():
            unread, first_unread = self._unread(rows, np.flatnonzero(~is_read))
            cells = {role: column.filter(is_read) for role, column in cells.items()}
            start = Times(start.seconds[is_read], start.repeat_after[is_read])
        stated = self._durations(cells["duration"]) if "duration" in cells else np.full(len(start.seconds), np.nan)
        end = self._ends(cells, start, stated)
        seconds = stated if self.export.is_coarse else np.where(np.isnan(stated), end - start.seconds, stated)
        return Parsed(
            start.seconds,
            end,
            is_brief=seconds < FALSE_START_SECONDS,
            fingerprint=self._fingerprints(cells, start.seconds, end, stated),
            origins=_stops(cells, "start", len(end)),
            destinations=_stops(cells, "end", len(end)),
            unread=unread,
            first_unread=first_unread,
        )

    def _times(self, cells: dict[str, Cells], side: str) -> Times:
        zone = self.columns.zone(f"{side}_time", self.zone)
        return read_times(cells[f"{side}_time"], cells.get(f"{side}_hour"), zone, self.order)

    def _durations(self, cells: Cells) -> Reals:
        if self._duration_unit is None:
            return time_of_day(cells)
        scale = self._duration_unit.scale
        return numbers(cells, whole=scale <= 1 and self.columns.holds(self.columns["duration"], r"^\d+$")) * scale

    def _ends(self, cells: dict[str, Cells], start: Times, stated: Reals) -> Reals:
        if "end_time" not in cells:
            return np.where(np.abs(stated) < 365 * DAY_SECONDS, start.seconds + np.floor(stated), np.nan)
        end = end_seconds(start, self._times(cells, "end"))
        if self.columns["end_time"] == self.columns["start_time"]:  # one date serves both ends
            end += DAY_SECONDS * (end < start.seconds)
        return end

    def _fingerprints(self, cells: dict[str, Cells], start: Reals, end: Reals, stated: Reals) -> NDArray[np.int32]:
        """Returns a hash of each trip's id and time, or 0 if it has no id. No id can be read back from it."""
        if self.export.key is None:
            return np.zeros(len(start), np.int32)
        ids = cells[self.export.key]
        ids = (ids if pa.types.is_binary(ids.type) else identifiers(ids)).cast(pa.binary())
        hashes = pd.util.hash_array(ids.fill_null(b"").to_numpy(zero_copy_only=False), categorize=False)
        if self.export.key == "trip_id":
            hashes = mixed(hashes, start.astype(np.int64) // 60)
        else:  # a bike may leave twice in one minute, if the first time was a false start
            hashes = mixed(hashes, start, np.nan_to_num(end), np.nan_to_num(stated) * self.export.is_coarse)
        return np.asarray((hashes.astype(np.int32) | 1) * flags(ids.is_valid()))

    def _unread(self, rows: Rows, positions: Integers) -> tuple[int, str]:
        """Returns how many of these rows are neither blank nor the header again, and describes the first."""
        header = self.columns["start_time"]
        has_content = np.logical_or.reduce([filled(cells.take(positions)) for cells in rows.columns.values()])
        faulty = positions[has_content & ~flags(pc.equal(text(rows[header].take(positions)), header))]
        if not len(faulty):
            return 0, ""
        example = rows.describe(header, int(faulty[0]))
        if hour := self.columns.get("start_hour"):
            example += f" at {text(rows[hour].take(faulty[:1]))[0].as_py() or '':.60}"
        return len(faulty), example


def _stops(cells: dict[str, Cells], side: str, trips: int) -> Stops:
    codes, spellings = np.zeros(trips, np.int64), []
    for part in ("station_id", "station_name"):
        coded = cells.get(f"{side}_{part}", pa.nulls(trips, pa.string()))
        coded = coded if pa.types.is_binary(coded.type) else text(coded)
        coded = coded.dictionary_encode(null_encoding="encode")
        spellings.append(coded.dictionary)
        codes = codes * len(coded.dictionary) + coded.indices.to_numpy()
    pairs = pa.array(codes).dictionary_encode()
    parts = np.divmod(pairs.dictionary.to_numpy(), max(len(spellings[1]), 1))
    ids, names = (spelled.take(part) for spelled, part in zip(spellings, parts, strict=True))
    codes = pairs.indices.to_numpy().astype(np.int64)

    placed, positions = np.empty(0, np.int64), np.empty((0, 2))
    if {f"{side}_latitude", f"{side}_longitude"} <= cells.keys():
        slots, rows = np.full(len(ids) * _POSITIONS_A_LABEL, -1), np.arange(trips)
        slots[codes * _POSITIONS_A_LABEL + rows % _POSITIONS_A_LABEL] = rows
        placed = slots[slots >= 0]
        positions = np.stack([numbers(cells[f"{side}_{part}"].take(placed)) for part in ("latitude", "longitude")], 1)
        on_earth = (np.abs(positions) <= (90, 180)).all(axis=1) & positions.any(axis=1)  # 0, 0 stands for no place
        placed, positions = placed[on_earth], positions[on_earth]
    return Stops(ids, names, codes, placed, positions)


def mixed(*columns: NDArray[np.generic]) -> Hashes:
    """Returns one 64-bit hash for each row of some columns of whole numbers."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= column.astype(np.int64, copy=False).view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes
