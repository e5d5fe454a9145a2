"""Each id and name under which trips show a station: when, where and how often."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bikecast.data.arrays import Integers, Reals
from bikecast.data.system import Station
from bikecast.errors import TooLargeError
from bikecast.importing.station_files import METRES_A_DEGREE
from bikecast.importing.tables.cells import identifiers, text
from bikecast.importing.trips.parsing import Stops

Label = tuple[str | None, str | None]
"""A station as a row gives it: its id and its name."""

MAX_LABELS = 200_000
EARLIER_COUNTS = -1  # in place of an export's number
_POSITIONS_KEPT = 9  # recent ones, of which the median is the station's
_NO_STATION: Label = (None, None)


@dataclass(frozen=True, eq=False)
class Sighting:
    code: int
    station: Station
    """Its id is empty where the rows give only a name."""
    first: float
    last: float
    trips: int
    exports: frozenset[int]
    scatter_metres: float = 0
    """How far its positions usually lie from their middle."""


class Sightings:
    def __init__(self) -> None:
        self._codes: dict[Label, int] = {_NO_STATION: 0}
        self._spelled: dict[object, int] = {}
        self._exports = defaultdict[int, set[int]](set)
        self._first, self._last = np.full(MAX_LABELS, np.inf), np.zeros(MAX_LABELS)
        self._trips = np.zeros(MAX_LABELS, np.int64)
        self._placed_at = np.zeros((MAX_LABELS, _POSITIONS_KEPT))
        self._positions = np.zeros((MAX_LABELS, _POSITIONS_KEPT, 2))

    def __len__(self) -> int:
        return len(self._codes)

    def add(self, stops: Stops, start: Reals, export: int, name: str) -> Integers:
        """Notes one end of some trips, and returns each one's code, which is the same in every batch."""
        spellings = list(zip(stops.ids.to_pylist(), stops.names.to_pylist(), strict=True))
        own = np.array([self._spelled.get(spelling, -1) for spelling in spellings], np.int64)
        if new := np.flatnonzero(own < 0).tolist():
            ids, names = identifiers(stops.ids.take(new)).to_pylist(), text(stops.names.take(new)).to_pylist()
            for position, label in zip(new, zip(ids, names, strict=True), strict=True):
                own[position] = self._spelled[spellings[position]] = self._codes.setdefault(label, len(self._codes))
        if len(self) > MAX_LABELS:
            raise TooLargeError(f"{name} has more than the limit of {MAX_LABELS:,} stations; check --column")
        self._exports[export].update(own.tolist())
        codes = own[stops.codes]
        np.minimum.at(self._first, codes, start)
        np.maximum.at(self._last, codes, start)
        self._trips[: len(self)] += np.bincount(codes, minlength=len(self))
        when, placed, slots = start[stops.placed], codes[stops.placed], stops.placed % _POSITIONS_KEPT
        # Where a bike was left outside any station is nobody's business.
        is_kept = (when >= self._placed_at[placed, slots]) & (placed > 0)
        cells = placed[is_kept], slots[is_kept]
        self._placed_at[cells], self._positions[cells] = when[is_kept], stops.positions[is_kept]
        return codes

    def add_station(self, station: Station, first: float, last: float, trips: int) -> int:
        """Notes a station of which only counts are known, and returns its code. Doing so again changes nothing."""
        code = self._codes.setdefault((station.station_id, station.name), len(self._codes))
        self._exports[EARLIER_COUNTS].add(code)
        self._first[code], self._last[code] = min(self._first[code], first), max(self._last[code], last)
        self._trips[code] = max(self._trips[code], trips)
        if station.latitude is not None and station.longitude is not None and not self._placed_at[code].any():
            self._placed_at[code, 0], self._positions[code, 0] = last, (station.latitude, station.longitude)
        return code

    def all(self) -> list[Sighting]:
        codes, slots = np.nonzero(self._placed_at[: len(self)])
        seen_at = pd.DataFrame(self._positions[codes, slots], codes)
        middles = seen_at.groupby(level=0).median()
        degrees_off = (seen_at - middles.reindex(codes)).abs().max(axis=1).groupby(level=0).median().to_dict()
        positions = dict(zip(middles.index, middles.round(6).to_numpy().tolist(), strict=True))
        exports, sightings = self._exports_by_code(), []
        for (station_id, name), code in list(self._codes.items())[1:]:
            latitude, longitude = positions.get(code, (None, None))
            sightings.append(
                Sighting(
                    code,
                    Station(station_id=station_id or "", name=name, latitude=latitude, longitude=longitude),
                    first=float(self._first[code]),
                    last=float(self._last[code]),
                    trips=int(self._trips[code]),
                    exports=frozenset(exports[code]),
                    scatter_metres=METRES_A_DEGREE * degrees_off.get(code, 0),
                )
            )
        return sightings

    def save(self, path: Path) -> None:
        """Writes a row for each code."""
        used = slice(len(self))
        columns = {
            "station_id": [station_id for station_id, _ in self._codes],
            "name": [name for _, name in self._codes],
            "first": self._first[used],
            "last": self._last[used],
            "trips": self._trips[used],
            "exports": self._exports_by_code(),
            "placed_at": list(self._placed_at[used]),
            "positions": list(self._positions[used].reshape(len(self), -1)),
        }
        pd.DataFrame(columns).to_parquet(path)

    def load(self, path: Path) -> None:
        """Starts from what `save` wrote."""
        saved = pd.read_parquet(path)
        labels = saved[["station_id", "name"]].fillna("").to_numpy()
        self._codes = {(station_id or None, name or None): code for code, (station_id, name) in enumerate(labels)}
        used = slice(len(saved))
        self._first[used], self._last[used], self._trips[used] = saved["first"], saved["last"], saved["trips"]
        self._placed_at[used] = np.stack(saved["placed_at"].tolist())
        self._positions[used] = np.stack(saved["positions"].tolist()).reshape(len(saved), -1, 2)
        for code, exports in enumerate(saved["exports"]):
            for export in exports.tolist():
                self._exports[export].add(code)

    def _exports_by_code(self) -> list[list[int]]:
        exports: list[list[int]] = [[] for _ in self._codes]
        for export, codes in self._exports.items():
            for code in codes:
                exports[code].append(export)
        return exports
