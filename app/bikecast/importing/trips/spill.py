"""Trips as small records: in a temporary file while they are read, and in the data set for later imports."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bikecast.data.local_times import DAY_SECONDS
from bikecast.files import writing
from bikecast.importing.tables.table import BATCH_ROWS

Trips = NDArray[np.void]

TRIP = np.dtype(
    [
        ("fingerprint", "i4"),  # equal for rows that are known to be one trip; 0 for a row with no id
        ("start", "u4"),  # Unix seconds
        ("end", "u4"),  # 0 if unknown
        ("origin", "i4"),  # the code of a sighting; 0 for no station
        ("destination", "i4"),
        ("export", "i4"),  # which file it came from
        ("is_brief", "?"),
    ],
    align=True,
)
_FIELDS = TRIP.names or ()
_SCHEMA = pa.schema(pa.field(name, pa.from_numpy_dtype(TRIP[name]), nullable=False) for name in _FIELDS)
_PACKED = dict.fromkeys(("start", "end", "origin", "destination", "export"), "DELTA_BINARY_PACKED")


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # closing tries a failed write again, and would hide the error that names the disk
            file.close()


class Spill:
    """Takes trips in any order, and gives them back a day at a time."""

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
        """Yields each day's trips, in the order in which they were added."""
        for day in sorted(self._runs):
            yield np.frombuffer(b"".join(self._read(*run) for run in self._runs[day]), TRIP)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def write_trips(batches: Iterable[Trips], path: Path) -> None:
    options = {"use_dictionary": False, "column_encoding": _PACKED, "compression": "none", "write_statistics": False}
    with path.open("wb") as file, pq.ParquetWriter(file, _SCHEMA, write_page_checksum=True, **options) as writer:
        for trips in batches:
            writer.write_table(pa.table([np.ascontiguousarray(trips[name]) for name in _FIELDS], schema=_SCHEMA))


def read_trips(path: Path) -> Iterator[Trips]:
    with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            trips = np.zeros(len(batch), TRIP)
            for name in _FIELDS:
                trips[name] = batch[name].to_numpy(zero_copy_only=False)
            yield trips
