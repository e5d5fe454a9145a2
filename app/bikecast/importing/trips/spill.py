"""Trips wait in a temporary file, 32 bytes each, until every file is read. They come back a day at a time."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from bikecast.data.local_times import DAY_SECONDS
from bikecast.files import writing

Trips = NDArray[np.void]

# Times are Unix seconds, and an unknown end is 0. Stations are numbers of labels, and no station is 0.
TRIP = np.dtype(
    [
        ("identity", "u8"),
        ("start", "u4"),
        ("end", "u4"),
        ("origin", "i4"),
        ("destination", "i4"),
        ("table", "i4"),
        ("is_brief", "?"),
    ],
    align=True,
)


class Spill:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._runs = defaultdict[int, list[tuple[int, int]]](list)

    def add(self, trips: Trips) -> None:
        days = (trips["start"] // DAY_SECONDS).astype(np.uint16)
        offset, counts = self._file.tell(), np.bincount(days)
        for day in np.flatnonzero(counts).tolist():
            size = int(counts[day]) * TRIP.itemsize
            self._runs[day].append((offset, size))
            offset += size
        with writing(Path(tempfile.gettempdir())):
            self._file.write(trips.take(np.argsort(days, kind="stable")).view(np.uint8).data)
            self._file.flush()

    def days(self) -> Iterator[Trips]:
        """Each day's trips, in the order in which they were added."""
        for day in sorted(self._runs):
            yield np.frombuffer(b"".join(self._read(*run) for run in self._runs[day]), TRIP)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)
