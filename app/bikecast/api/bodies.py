"""Reads request bodies within their limits of size, pace and memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from bikecast.api import limits
from bikecast.errors import UnavailableError


@dataclass(eq=False)
class _Upload:
    began: float
    body: bytearray = field(default_factory=bytearray)
    timeout: asyncio.Timeout | None = None
    """Set while the body is still arriving."""

    def abandon(self) -> None:
        """Drops what has arrived, and ends the wait for the rest."""
        if self.timeout and not self.timeout.expired():
            self.timeout.reschedule(self.began)
        self.timeout = None
        self.body.clear()


class BodyReader:
    """Reads one worker's request bodies, which share a budget of memory."""

    def __init__(self) -> None:
        self._uploads: list[_Upload] = []  # oldest first

    @asynccontextmanager
    async def read(self, request: Request, limit: limits.BodyLimit) -> AsyncIterator[bytearray]:
        """Yields a request's body, which counts against the budget until the block ends."""
        check_size(limit, int(request.headers.get("content-length", 0)), values=0)
        upload = _Upload(began=asyncio.get_running_loop().time())
        self._uploads.append(upload)
        try:
            await self._receive(request, limit, upload)
            yield upload.body
        finally:
            self._uploads.remove(upload)

    async def _receive(self, request: Request, limit: limits.BodyLimit, upload: _Upload) -> None:
        """Fills the upload. Each byte earns a little more time, so a trickle runs out of it as a pause does."""
        loop = asyncio.get_running_loop()
        deadline = upload.began + limits.CLIENT_SECONDS
        values = 0
        try:
            async with asyncio.timeout_at(deadline) as upload.timeout:
                async for chunk in request.stream():
                    if upload.timeout is None:  # abandoned while this chunk was on its way
                        raise TimeoutError
                    size = len(upload.body) + len(chunk)
                    if size > limits.SMALL_BODY_BYTES:
                        values += count_values(chunk)
                        check_size(limit, size, values)
                        self._make_room(upload, len(chunk))
                        earned = len(chunk) / limits.SLOWEST_BYTES_A_SECOND
                        deadline = min(deadline + earned, loop.time() + limits.CLIENT_SECONDS)
                        upload.timeout.reschedule(deadline)
                    upload.body += chunk
        except TimeoutError, ClientDisconnect:
            raise _unfinished() from None
        finally:
            upload.timeout = None

    def _make_room(self, upload: _Upload, size: int) -> None:
        """Frees `size` bytes of the budget if need be, by timing out the uploads that have taken longest."""
        now = asyncio.get_running_loop().time()
        missing = size + sum(len(other.body) for other in self._uploads) - limits.BODY_BYTES_IN_FLIGHT
        for other in self._uploads:
            is_slow = other.timeout is not None and now - other.began > limits.UPLOAD_SECONDS_WHEN_FULL
            if missing > 0 and is_slow and other.body and other is not upload:
                missing -= len(other.body)
                other.abandon()
        if missing > 0:
            raise UnavailableError("too many large bodies are being handled; try again shortly")


def is_small(request: Request) -> bool:
    """Returns whether a body is announced as too small to count against any limit."""
    length = request.headers.get("content-length")
    return length is not None and int(length) <= limits.SMALL_BODY_BYTES


async def read_small(request: Request) -> bytes:
    """Returns a body that `is_small`."""
    try:
        async with asyncio.timeout(limits.CLIENT_SECONDS):
            return await request.body()
    except TimeoutError, ClientDisconnect:
        raise _unfinished() from None


def _unfinished() -> HTTPException:
    return HTTPException(408, "the body arrived too slowly, or not to its end", {"Connection": "close"})


def count_values(text: bytes | bytearray) -> int:
    """Returns an upper bound on the number of JSON values, without parsing them."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def check_size(limit: limits.BodyLimit, size: int, values: int) -> None:
    """Refuses a body of more bytes or JSON values than the limit."""
    if size > limit.size:
        raise HTTPException(413, f"the body is larger than {limit.size // limits.MEGABYTE} MB; send it in parts")
    if values > limit.values:
        raise HTTPException(413, f"the body holds more than {limit.values:,} values; send it in parts")
