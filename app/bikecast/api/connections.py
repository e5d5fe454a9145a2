"""Limits on connections, which uvicorn lacks: it waits for ever for a request's head, however long that grows."""

import asyncio
import sys
from contextlib import suppress
from functools import cache
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bikecast.api import limits

_FILES_WANTED = 2 * limits.CONNECTIONS
_FILES_RESERVED = 128  # for models, the database and feeds


@cache
def connection_limit() -> int:
    """Returns how many connections a worker may hold, after raising its limit on open files as far as it may."""
    if sys.platform == "win32":
        return limits.CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _FILES_WANTED:  # "unlimited" may be negative
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _FILES_WANTED else _FILES_WANTED, hard))
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return limits.CONNECTIONS if files < 0 else min(limits.CONNECTIONS, max(files - _FILES_RESERVED, files // 2))


class GuardedProtocol(HttpToolsProtocol):
    """Closes a connection whose client keeps it waiting: after a time, or at once if others need the room."""

    _waiting: ClassVar[dict[GuardedProtocol, asyncio.TimerHandle | None]] = {}
    """The connections that wait for their client, the longest waiting first, each with its timer."""
    _head_bytes: int | None = None
    """Set while a request's line and headers are arriving."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(limits.CLIENT_SECONDS)
        if len(self.connections) > connection_limit():
            next(iter(self._waiting))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        continues_a_head = self._head_bytes is not None
        super().data_received(data)
        if self._head_bytes is None or self.transport.is_closing():
            return
        if not continues_a_head and self in self._waiting:
            self._wait(limits.CLIENT_SECONDS)
        self._head_bytes += len(data)
        if self._head_bytes > limits.HEAD_BYTES:
            self.send_400_response(f"The request's line and headers are longer than {limits.HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._wait(None)  # `bodies.py` times the body, because it can answer with a problem document
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self.cycle.response_complete:
            self._wait(None)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.cycle.response_complete:
            self._stop_waiting()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        # Any byte stops uvicorn's own timer, even one of a body that was refused unread.
        if not self.pipeline and self in self.connections:
            self._wait(limits.IDLE_SECONDS)
        super().on_response_complete()

    def _wait(self, seconds: float | None) -> None:
        """Puts this connection last among those that wait, with a new time limit or none."""
        self._stop_waiting()
        self._waiting[self] = None
        if seconds is not None:
            self._waiting[self] = self.loop.call_later(seconds, self._time_out, self.transport.get_write_buffer_size())

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _time_out(self, unsent_before: int) -> None:
        if 0 < self.transport.get_write_buffer_size() < unsent_before:  # still reading a large answer
            self._wait(limits.CLIENT_SECONDS)
        else:
            self._drop()

    def _drop(self) -> None:
        self._stop_waiting()
        self.transport.abort()
