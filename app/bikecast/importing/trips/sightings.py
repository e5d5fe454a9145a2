"""Each id and name under which trips show a station: when, where and how often."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bikecast.data.arrays import Integers, Reals
from bikecast.data.system import Station
from bikecast.errors import TooLargeError
from bikecast.importing.tables.cells import identifiers, text
from bikecast.importing.trips.parsing import Stops

Label = tuple[str | None, str | None]
"""A station as a row gives it: its id and its name."""

MAX_LABELS = 200_000
_POSITIONS_KEPT = 9  # recent ones, of which the median is the station's
_NO_STATION: Label = (None, None)


@dataclass(frozen=True, eq=False)
class Sighting:
    code: int
    station: Station
    """Its id is empty where the rows give only a name."""
    first: float
    last: float
    departures: int
    arrivals: int
    tables: frozenset[int]

    @property
    def trips(self) -> int:
        return self.departures + self.arrivals


class Sightings:
    def __init__(self) -> None:
        self._codes: dict[Label, int] = {_NO_STATION: 0}
        self._spelled: dict[object, int] = {}
        self._tables: dict[int, set[int]] = {}
        self._first, self._last = np.full(MAX_LABELS, np.inf), np.zeros(MAX_LABELS)
        self._trips = np.zeros((2, MAX_LABELS), np.int64)
        self._placed_at = np.zeros((MAX_LABELS, _POSITIONS_KEPT))
        self._positions = np.zeros((MAX_LABELS, _POSITIONS_KEPT, 2))

    def __len__(self) -> int:
        return len(self._codes)

    def add(self, stops: Stops, flow: int, start: Reals, table: int, name: str) -> Integers:
        """Each trip's code, which is the same in every piece."""
        spellings = list(zip(stops.ids.to_pylist(), stops.names.to_pylist(), strict=True))
        if new := [position for position, spelling in enumerate(spellings) if spelling not in self._spelled]:
            ids, names = identifiers(stops.ids.take(new)).to_pylist(), text(stops.names.take(new)).to_pylist()
            for position, label in zip(new, zip(ids, names, strict=True), strict=True):
                self._spelled[spellings[position]] = self._codes.setdefault(label, len(self._codes))
        own = [self._spelled[spelling] for spelling in spellings]
        if len(self) > MAX_LABELS:
            raise TooLargeError(f"{name} has more than the limit of {MAX_LABELS:,} stations; check --column")
        self._tables.setdefault(table, set()).update(own)
        codes = np.array(own, np.int64)[stops.codes]
        np.minimum.at(self._first, codes, start)
        np.maximum.at(self._last, codes, start)
        self._trips[flow, : len(self)] += np.bincount(codes, minlength=len(self))
        when = start[stops.placed]
        slots = codes[stops.placed], stops.placed % _POSITIONS_KEPT
        newer = when >= self._placed_at[slots]
        slots = slots[0][newer], slots[1][newer]
        self._placed_at[slots], self._positions[slots] = when[newer], stops.positions[newer]
        return codes

    def all(self) -> list[Sighting]:
        codes, slots = np.nonzero(self._placed_at[: len(self)])
        places = pd.DataFrame(self._positions[codes, slots]).groupby(codes).median().round(6).reindex(range(len(self)))
        positions = places.astype(object).where(places.notna(), None).to_numpy()
        tables: list[set[int]] = [set() for _ in self._codes]
        for table, seen in self._tables.items():
            for code in seen:
                tables[code].add(table)
        return [
            Sighting(
                code,
                Station(station_id=found or "", name=name, latitude=positions[code, 0], longitude=positions[code, 1]),
                float(self._first[code]),
                float(self._last[code]),
                int(self._trips[0, code]),
                int(self._trips[1, code]),
                frozenset(tables[code]),
            )
            for (found, name), code in self._codes.items()
            if code
        ]
