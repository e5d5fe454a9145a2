"""One piece of a trip file as arrays of numbers. Pieces are parsed in several threads at once."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bikecast.data.arrays import Flags, Integers, Reals
from bikecast.data.local_times import DAY_SECONDS, Times
from bikecast.data.trips import FALSE_START_SECONDS, end_seconds
from bikecast.importing.tables.cells import Cells, filled, flags, identifiers, numbers, text
from bikecast.importing.tables.table import Piece
from bikecast.importing.tables.times import DateOrder, read_times
from bikecast.importing.trips.columns import SIDES, TripColumns

Hashes = NDArray[np.uint64]

_POSITIONS_A_LABEL = 3  # a row's position may be the bike's and not the dock's, so one is too few
_LONGEST_ID_BYTES = 128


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
    rows: int
    unread: dict[int, str]
    """The start of each row that is not blank, yet has no readable start."""
    start: Reals
    end: Reals
    """NaN where it is unknown."""
    is_brief: Flags
    identity: Hashes
    """Equal for rows that are known to be one trip; 0 for a row with no id."""
    stops: list[Stops]


class Parser:
    def __init__(self, columns: TripColumns, zone: tzinfo, order: DateOrder | None) -> None:
        self.columns, self.zone, self.order = columns, zone, order
        self.time_step = columns.time_step
        if "end_time" in columns and self.time_step == 1:
            columns.pop("duration", None)
        if "trip_id" in columns:
            columns.pop("bike_id", None)
        self.headers = list(dict.fromkeys(columns.values()))

    def parse(self, piece: Piece) -> Parsed:
        by_header = piece()
        cells = {role: by_header[header] for role, header in self.columns.items()}
        rows = len(cells["start_time"])
        start = self._times(cells, "start")
        unread = {}
        if not (read := ~np.isnan(start.seconds)).all():
            unread = self._unread(cells, np.flatnonzero(~read))
            cells = {role: column.filter(read) for role, column in cells.items()}
            start = Times(start.seconds[read], start.repeat_after[read])
        end, seconds = self._ends(cells, start)
        identity = np.zeros(len(end), np.uint64)
        if (ids := cells.get("trip_id", cells.get("bike_id"))) is not None:
            # A bike may leave twice in one minute, if the first time was a false start.
            moments = (
                (start.seconds.astype(np.int64) // 60,) if "trip_id" in cells else (start.seconds, np.nan_to_num(end))
            )
            hashes = _hashes(ids)
            identity = np.where(hashes == 0, hashes, mixed(hashes, *moments))
        stops = [_stops(cells, side, len(end)) for side in SIDES]
        return Parsed(rows, unread, start.seconds, end, seconds < FALSE_START_SECONDS, identity, stops)

    def _times(self, cells: dict[str, Cells], side: str) -> Times:
        zone = self.columns.zone(f"{side}_time", self.zone)
        return read_times(cells[f"{side}_time"], cells.get(f"{side}_hour"), zone, self.order)

    def _ends(self, cells: dict[str, Cells], start: Times) -> tuple[Reals, Reals]:
        """When each trip ended, and how long it took."""
        end = stated = np.full(len(start.seconds), np.nan)
        if "duration" in cells:
            stated = self.columns.durations(cells["duration"])
        if "end_time" in cells:
            end = end_seconds(start, self._times(cells, "end"))
            if self.columns["end_time"] == self.columns["start_time"]:
                end += DAY_SECONDS * (end < start.seconds)
        elif "duration" in cells:
            end = np.where(np.abs(stated) < 365 * DAY_SECONDS, start.seconds + np.floor(stated), np.nan)
        if self.time_step > FALSE_START_SECONDS:
            return end, stated
        return end, np.where(np.isnan(stated), end - start.seconds, stated)

    def _unread(self, cells: dict[str, Cells], rows: Integers) -> dict[int, str]:
        starts = text(cells["start_time"].take(rows))
        has_content = np.logical_or.reduce([filled(column.take(rows)) for column in cells.values()])
        faulty = has_content & ~flags(pc.equal(starts, self.columns["start_time"]))
        if "start_hour" in cells:
            hours = text(cells["start_hour"].take(rows))
            starts = pc.binary_join_element_wise(starts, hours, " ", null_handling="replace")
        return dict(zip(rows[faulty].tolist(), starts.filter(faulty).fill_null("").to_pylist(), strict=True))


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
    """One 64-bit hash for each row of some columns of whole numbers."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= column.astype(np.int64, copy=False).view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _hashes(ids: Cells) -> Hashes:
    """0 for a blank. Arrow has no hash function, and pandas' is ten times slower than reading eight bytes at a time."""
    ids = (ids if pa.types.is_binary(ids.type) else identifiers(ids)).cast(pa.binary())
    offsets = np.frombuffer(ids.buffers()[1], np.int32)[ids.offset : ids.offset + len(ids) + 1]
    content = np.concatenate(
        [np.frombuffer(ids.buffers()[2] or b"", np.uint8), np.zeros(_LONGEST_ID_BYTES + 8, np.uint8)]
    )
    words: Hashes = np.ndarray(len(content) - 7, np.uint64, content, strides=1)
    masks = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
    lengths, hashes = np.diff(offsets) * np.asarray(ids.is_valid()), np.zeros(len(ids), np.uint64)
    for skip in range(0, min(lengths.max(initial=0), _LONGEST_ID_BYTES), 8):
        word = words[offsets[:-1] + skip] & masks[np.clip(lengths - skip, 0, 8)]
        hashes = np.where(lengths > skip, mixed(hashes, word), hashes)
    return hashes
