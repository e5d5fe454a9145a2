"""All that was observed of one hour, and how later reports change it.

The hour is the unit of storage: eight weeks of 3,000 stations are then 1,344 rows to read, not four million.
"""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import FLOWS, Floats

# The planes of `Hour.cells`. Their order is part of the database format.
PLANES = COUNTS, PASSED, STATED_SHARES, SAMPLED_SHARES = range(4)
_STORED_FLOAT = "<f4"


class Known(NamedTuple):
    """An hour as `History` holds it."""

    counts: Floats
    shares: Floats
    weather: dict[str, float]
    complete: float


@dataclass
class Hour:
    cells: Floats = field(default_factory=lambda: np.empty((len(PLANES), 0, len(FLOWS)), np.float32))
    """PLANES x series x FLOWS; NaN is unknown. PASSED is the part of the hour that a count covers."""
    weather: dict[str, float] = field(default_factory=dict)
    complete: float = 0

    @classmethod
    def unpack(cls, cells: bytes, weather: dict[str, float], complete: float) -> Self:
        values = np.frombuffer(zlib.decompress(cells), _STORED_FLOAT)
        return cls(values.reshape(len(PLANES), -1, len(FLOWS)).astype(np.float32), weather, complete)

    def packed_cells(self) -> bytes:
        return zlib.compress(self.cells.astype(_STORED_FLOAT).tobytes(), level=1)

    @property
    def counted(self) -> bool:
        return self.complete > 0 or not np.isnan(self.cells[COUNTS]).all()

    def report(self, series: NDArray[np.int64], counts: Floats, shares: Floats, passed: float) -> None:
        """A report replaces what it names, unless that covers more of the hour: then the report is merely late."""
        self._widen(series)
        timely = ~(self.cells[PASSED, series] > np.float32(passed))
        self._write(COUNTS, series, counts, timely)
        self._write(PASSED, series, np.where(np.isnan(counts), counts, np.float32(passed)), timely)
        self._write(STATED_SHARES, series, shares, timely)

    def sample(self, series: NDArray[np.int64], shares: Floats) -> None:
        self._widen(series)
        self._write(SAMPLED_SHARES, series, shares, np.True_)

    def known(self) -> Known:
        counts, passed, stated, sampled = self.cells
        shares = np.where(np.isnan(stated), sampled, stated)
        shares = np.where(passed < 1, np.where(np.isnan(shares), passed, shares * passed), shares)
        return Known(counts.copy(), shares, self.weather, self.complete)

    def without_partial_counts(self) -> "Hour":
        cells = self.cells.copy()
        cells[COUNTS][cells[PASSED] < 1] = np.nan
        cells[PASSED] = np.nan
        return Hour(cells, self.weather, float(self.complete == 1))

    def _widen(self, series: NDArray[np.int64]) -> None:
        if (missing := series.max(initial=-1) + 1 - self.cells.shape[1]) > 0:
            self.cells = np.pad(self.cells, ((0, 0), (0, missing), (0, 0)), constant_values=np.nan)

    def _write(
        self, plane: int, series: NDArray[np.int64], values: Floats, where: NDArray[np.bool_] | np.bool_
    ) -> None:
        rows, flows = np.nonzero(where & ~np.isnan(values))
        self.cells[plane, series[rows], flows] = values[rows, flows]
