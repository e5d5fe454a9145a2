"""Logs as lines of JSON: requests on standard output, everything else on standard error."""

import logging
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import orjson

FLUSH_SECONDS = 0.2
LINES_KEPT = 20_000
LONGEST_PATH = 200


class JsonFormatter(logging.Formatter):
    """Writes a log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
        }
        if request_id := getattr(record, "request_id", None):
            line["request_id"] = request_id
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return orjson.dumps(line).decode()


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    # Other libraries stay at WARNING: at INFO, httpx would log a provider's URL with the key in it.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"bikecast": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}


class RequestLog:
    """A line for each request. A thread writes them, so a reader that stalls costs old lines and delays no request."""

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque(maxlen=LINES_KEPT)

    def record(self, request_id: str, method: str, path: str, status: int, seconds: float) -> None:
        """Queues a request's line."""
        line = {
            "time": datetime.now(UTC),
            "level": "info",
            "message": "request",
            "request_id": request_id,
            "method": method,
            "path": path[:LONGEST_PATH],
            "status": status,
            "duration_us": int(seconds * 1e6),
        }
        self._lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Writes queued lines to standard output until the block ends."""
        stopping = threading.Event()
        writer = threading.Thread(target=self._write_until, args=(stopping,), name="request log", daemon=True)
        writer.start()
        try:
            yield
        finally:
            stopping.set()
            writer.join(timeout=1)

    def _write_until(self, stopping: threading.Event) -> None:
        # A pipe keeps writes of up to PIPE_BUF whole, so the lines of several workers do not mix.
        with open(sys.stdout.fileno(), "wb", getattr(select, "PIPE_BUF", 512), closefd=False) as output:
            last_round = False
            while not last_round:
                last_round = stopping.wait(FLUSH_SECONDS)
                with suppress(OSError):
                    output.writelines([self._lines.popleft() for _ in range(len(self._lines))])
                    output.flush()
