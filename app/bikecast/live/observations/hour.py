"""All that was observed of one hour, and how later requests change it.

The hour is the unit of storage: eight weeks of 3,000 stations are then 1,344 rows to read, not four million. An hour
names its own stations, so ids that were sent once burden no other hour.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from bikecast.data.history import FLOWS, Floats

Rows = NDArray[np.intp]

_EACH_FLOW = (len(FLOWS),)
# What an hour holds for a station: each field's type, shape and blank value. The names are part of the database format.
_FIELDS: dict[str, tuple[str, tuple[int, ...], float]] = {
    "posted": ("<f4", _EACH_FLOW, np.nan),  # counts that were posted as counts
    "posted_part": ("<f4", _EACH_FLOW, np.nan),  # the part of the hour that they cover
    "posted_shares": ("<f4", _EACH_FLOW, np.nan),
    "trips": ("<i4", _EACH_FLOW, 0),  # counts that were made from posted trips
    "sampled_minutes": ("<u8", (), 0),  # a bit for each minute in which the feed had the station
    "available_minutes": ("<u8", _EACH_FLOW, 0),  # those with a bike, and those with a dock
    "sampled_shares": ("<f4", _EACH_FLOW, np.nan),
    "inferred": ("<f4", _EACH_FLOW, np.nan),  # counts that were inferred from the changes in stock
    "inferred_part": ("<f4", (), np.nan),  # the part of the hour that they cover
    "deleted": ("?", (), False),  # unknown rather than zero, although the hour is complete
}
_CELL = np.dtype([(name, kind, shape) for name, (kind, shape, _) in _FIELDS.items()])
_BLANK_CELL = np.array([tuple(blank for _, _, blank in _FIELDS.values())], _CELL)
_HEADER_FIELDS = ("station_ids", "provided_weather", "trips_part", "lists_all_stations")
PACKED_PREFIX = b"2"


def blank_cells(stations: int) -> NDArray[Any]:
    return np.frombuffer(bytearray(_BLANK_CELL.tobytes() * stations), _CELL)


@dataclass
class Hour:
    station_ids: list[str] = field(default_factory=list)
    cells: NDArray[Any] = field(default_factory=lambda: blank_cells(0))
    """A record of `_FIELDS` for each of `station_ids`."""
    weather: dict[str, float] = field(default_factory=dict)
    provided_weather: dict[str, float] = field(default_factory=dict)
    complete: float = 0
    """The part of the hour for which `complete_hours` said that stations without a count had no trips."""
    lists_all_stations: bool = False
    """Whether the request that said so carried the hour's counts too."""
    trips_part: float = 0
    """The part of the hour whose trips have all been posted."""

    @property
    def has_real_counts(self) -> bool:
        return self.complete > 0 or self.trips_part > 0 or not np.isnan(self.cells["posted"]).all()

    @property
    def is_counted(self) -> bool:
        return self.has_real_counts or not np.isnan(self.cells["inferred_part"]).all()

    @property
    def is_empty(self) -> bool:
        return not (self.station_ids or self.weather or self.provided_weather or self.is_counted)

    def rows_of(self, station_ids: Sequence[str]) -> Rows:
        """Returns each station's row in `cells`, after adding a blank one for those that have none."""
        row_of = dict(zip(self.station_ids, range(len(self.station_ids)), strict=True))
        rows = [row_of.setdefault(station_id, len(row_of)) for station_id in station_ids]
        if added := len(row_of) - len(self.station_ids):
            self.station_ids = list(row_of)
            self.cells = np.concatenate([self.cells, blank_cells(added)])
        return np.array(rows, np.intp)

    def post_counts(self, rows: Rows, counts: Floats, shares: Floats, part: float) -> None:
        """Overwrites the values that are not NaN, unless the stored count covers more of the hour."""
        is_timely = ~(self.cells["posted_part"][rows] > np.float32(part))
        parts = np.where(np.isnan(counts), counts, np.float32(part))
        for name, values in (("posted", counts), ("posted_part", parts), ("posted_shares", shares)):
            written, flows = np.nonzero(is_timely & ~np.isnan(values))
            self.cells[name][rows[written], flows] = values[written, flows]

    def mark_complete(self, listed: Rows, part: float) -> None:
        """Records that stations other than those in the rows `listed` had no trips, and drops their earlier counts.

        A client may also post counts first and mark the hour in a request of its own. That drops nothing.
        """
        if part < self.complete:
            return
        self.complete = part
        self.lists_all_stations |= len(listed) > 0
        if self.lists_all_stations:
            omitted = ~(self.cells["posted_part"] > np.float32(part))
            omitted[listed] = False
            self.cells["deleted"] = False
            if omitted.any():
                self.cells["posted"][omitted] = self.cells["posted_part"][omitted] = np.nan
                self.drop_blank_rows()

    def add_trips(self, rows: Rows, changes: NDArray[np.int64]) -> None:
        """Adds departures and arrivals, or takes them back."""
        self.cells["trips"][rows] += changes
        self.drop_blank_rows()

    def add_sample(self, rows: Rows, available: NDArray[np.bool_], minute: int) -> None:
        """Records whether stations had a bike and a dock in one minute, in place of an earlier sample of it."""
        bit = np.uint64(1 << minute)
        sampled = self.cells["sampled_minutes"][rows] | bit
        minutes = self.cells["available_minutes"][rows] & ~bit | available * bit
        self.cells["sampled_minutes"][rows] = sampled
        self.cells["available_minutes"][rows] = minutes
        self.cells["sampled_shares"][rows] = np.bitwise_count(minutes) / np.bitwise_count(sampled)[:, None]

    def set_inferred(self, rows: Rows, counts: Floats, parts: Floats) -> None:
        """Replaces inferred counts, unless the stored ones cover more of the hour: their samples may be gone by now."""
        is_fuller = ~(self.cells["inferred_part"][rows] > parts)
        self.cells["inferred"][rows[is_fuller]] = counts[is_fuller].round(2)
        self.cells["inferred_part"][rows[is_fuller]] = parts[is_fuller]

    def delete_station(self, station_id: str, stays: bool) -> bool:
        """Removes a station's counts and shares, and returns whether that changed anything.

        For a station that `stays` one, they are marked as unknown if the hour is complete.
        """
        (row,) = self.rows_of([station_id])
        before = self.cells[row].tobytes()
        self.cells[row] = _BLANK_CELL[0]
        self.cells["deleted"][row] = stays and max(self.complete, self.trips_part) > 0
        has_changed = self.cells[row].tobytes() != before
        self.drop_blank_rows()
        return bool(has_changed)

    def rename(self, own_ids: list[str]) -> None:
        """Puts each row under its station's own id. Where two rows meet, the one that was sent under that id wins."""
        if own_ids == self.station_ids:
            return
        sent_ids, sent_cells = self.station_ids, self.cells
        self.station_ids, self.cells = [], blank_cells(0)
        rows = self.rows_of(own_ids)
        if len(self.station_ids) == len(sent_ids):
            self.cells = sent_cells
            return
        is_own = np.array(own_ids) == np.array(sent_ids)
        self.cells[rows[is_own]] = sent_cells[is_own]
        for row, cell in zip(rows[~is_own], sent_cells[~is_own], strict=True):
            _fill_gaps(self.cells[row], cell)

    def drop_blank_rows(self) -> None:
        is_kept = np.zeros(len(self.cells), np.bool_)
        for name in _FIELDS:
            is_set = self._is_set(name)
            is_kept |= is_set.any(axis=1) if is_set.ndim > 1 else is_set
        if not is_kept.all():
            self.station_ids = [self.station_ids[row] for row in np.flatnonzero(is_kept)]
            self.cells = self.cells[is_kept]

    def counts_and_parts(self) -> tuple[Floats, Floats]:
        """Returns the real counts, stations x FLOWS, and the part of the hour that each covers.

        Posted counts and trips are never added up. Whichever covers more of the hour is taken, and in a tie the count.
        """
        posted, posted_part, trips = self.cells["posted"], self.cells["posted_part"], self.cells["trips"]
        if self.trips_part == 0 or self.trips_part < self.complete:
            return posted, posted_part
        has_count = ((trips > 0) | ~np.isnan(posted)).any(axis=1, keepdims=True)
        from_trips = has_count & ~(posted_part >= np.float32(self.trips_part))
        counts = np.where(from_trips, trips.astype(np.float32), posted)
        return counts, np.where(from_trips, np.float32(self.trips_part), posted_part)

    def inferred_counts(self) -> Floats:
        """Returns the inferred counts, stations x FLOWS, of the stations of which nothing real is known."""
        is_overruled = ~np.isnan(self.cells["posted"]).all(axis=1) | (max(self.complete, self.trips_part) > 0)
        return np.where(is_overruled[:, None], np.float32("nan"), self.cells["inferred"])

    def shares(self) -> Floats:
        """Returns the renting and returning shares, stations x FLOWS: as posted, or else as sampled."""
        posted = self.cells["posted_shares"]
        return np.where(np.isnan(posted), self.cells["sampled_shares"], posted)

    def known_weather(self) -> dict[str, float]:
        """Returns the posted weather, and the provider's for what that leaves open."""
        # A posted condition speaks for the rain and the clouds too.
        overruled = ("precipitation_mm", "cloud_pct") if "condition" in self.weather else ()
        return {name: value for name, value in self.provided_weather.items() if name not in overruled} | self.weather

    def pack(self) -> bytes:
        """Returns all but `weather` and `complete`, which have columns: a line of JSON, then the fields in use."""
        used = [name for name in _FIELDS if self._is_set(name).any()]
        header = {name: getattr(self, name) for name in _HEADER_FIELDS} | {"fields": used}
        content = b"".join([orjson.dumps(header), b"\n", *(self.cells[name].tobytes() for name in used)])
        return PACKED_PREFIX + zlib.compress(content, level=1)

    @classmethod
    def unpack(cls, packed: bytes, weather: dict[str, float], complete: float) -> Self:
        line, _, arrays = zlib.decompress(packed.removeprefix(PACKED_PREFIX)).partition(b"\n")
        header = orjson.loads(line)
        cells, offset = blank_cells(len(header["station_ids"])), 0
        for name in header.pop("fields"):
            values = cells[name]
            values[...] = np.frombuffer(arrays, values.dtype, values.size, offset).reshape(values.shape)
            offset += values.nbytes
        return cls(cells=cells, weather=dict(weather), complete=complete, **header)

    def _is_set(self, name: str) -> NDArray[np.bool_]:
        values = self.cells[name]
        return np.asarray(~np.isnan(values) if values.dtype.kind == "f" else values != 0)


def _fill_gaps(cell: Any, other: Any) -> None:
    """Adds to a station's cell what was sent under another of its ids."""
    has_no_count = np.isnan(cell["posted"])
    for name in ("posted", "posted_part", "posted_shares"):
        np.copyto(cell[name], other[name], where=has_no_count & np.isnan(cell[name]))
    if np.isnan(cell["sampled_shares"]).all():
        for name in ("sampled_minutes", "available_minutes", "sampled_shares"):
            cell[name] = other[name]
    if np.isnan(cell["inferred_part"]):
        cell["inferred"], cell["inferred_part"] = other["inferred"], other["inferred_part"]
    cell["trips"] += other["trips"]  # each trip is counted under one id only
    cell["deleted"] |= other["deleted"]
