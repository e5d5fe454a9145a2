"""What the workers of one server share: a temporary folder."""

import mmap
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the variable that names it, as prometheus_client expects
_STAMP_BYTES = 8


class WriteStamp:
    """Changes when any worker stores observations, so that the next forecast uses them whoever answers it."""

    def __init__(self) -> None:
        self._shared: mmap.mmap | bytearray = bytearray(_STAMP_BYTES)
        if folder := os.environ.get(SHARED_FOLDER):
            with Path(folder, "writes").open("a+b") as file:
                file.truncate(_STAMP_BYTES)
                self._shared = mmap.mmap(file.fileno(), _STAMP_BYTES)
        self._seen = self._shared[:]

    def is_behind(self) -> bool:
        """Returns whether a worker has written since this one last caught up."""
        return self._shared[:] != self._seen

    @contextmanager
    def catching_up(self) -> Iterator[None]:
        """Wraps a read of the database. One that fails counts too: forecasts must not each wait while it is away."""
        stamp = self._shared[:]
        try:
            yield
        finally:
            self._seen = stamp

    def change(self) -> None:
        """Tells the other workers that something was stored."""
        if isinstance(self._shared, mmap.mmap):
            self._shared[:] = secrets.token_bytes(_STAMP_BYTES)
