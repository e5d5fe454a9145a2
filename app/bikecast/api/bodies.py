"""Request bodies in and answers out, within the limits and without stalling other requests."""

import asyncio
from collections.abc import Mapping
from typing import Any

import orjson
from starlette.exceptions import HTTPException
from starlette.types import Receive

from bikecast.api import limits
from bikecast.errors import UnavailableError

ITEMS_A_PIECE = 50


class BodyBudget:
    """The bytes of large bodies that one worker holds at a time."""

    def __init__(self) -> None:
        self.free = limits.BODY_BYTES_IN_FLIGHT


class Body:
    """One request's body. `release` returns its part of the budget."""

    __slots__ = ("_budget", "_held", "_receive")

    def __init__(self, receive: Receive, budget: BodyBudget) -> None:
        self._receive, self._budget, self._held = receive, budget, 0

    async def read(self, announced: int | None, limit: limits.BodyLimit) -> bytes | bytearray:
        if announced is not None and announced <= limits.INLINE_BYTES:
            body, more = await self._next_chunk()
            while more:
                chunk, more = await self._next_chunk()
                body += chunk
            return body
        refuse_past(limit, announced or 0, 0)
        large, values, more = bytearray(), 0, True
        while more:
            try:
                async with asyncio.timeout(limits.BODY_PAUSE_SECONDS):
                    chunk, more = await self._next_chunk()
            except TimeoutError:
                raise HTTPException(408, f"the body paused for {limits.BODY_PAUSE_SECONDS} seconds") from None
            values += count_values(chunk)
            refuse_past(limit, len(large) + len(chunk), values)
            self._hold(len(chunk))
            large += chunk
        return large

    def release(self) -> None:
        self._budget.free += self._held
        self._held = 0

    async def _next_chunk(self) -> tuple[bytes, bool]:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the connection closed before the body ended")
        return message["body"], message.get("more_body", False)

    def _hold(self, size: int) -> None:
        if size > self._budget.free:
            raise UnavailableError("too many large bodies are being handled; try again shortly")
        self._budget.free -= size
        self._held += size


def count_values(text: bytes) -> int:
    """At least the number of JSON values, without parsing them."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def refuse_past(limit: limits.BodyLimit, size: int, values: int) -> None:
    if size > limit.size:
        raise HTTPException(413, f"the body is larger than {limit.size // limits.MEGABYTE} MB; send it in parts")
    if values > limit.values:
        raise HTTPException(413, f"the body holds more than {limit.values:,} values; send it in parts")


def encode(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_in_pieces(document: Mapping[str, Any]) -> bytes:
    """The same bytes as `encode`, which would hold the interpreter until a whole city is written."""
    parts: list[bytes | memoryview] = []
    for field, value in document.items():
        parts += b",", encode(field), b":"
        if isinstance(value, list) and len(value) > ITEMS_A_PIECE:
            for first in range(0, len(value), ITEMS_A_PIECE):
                parts += b"," if first else b"[", memoryview(encode(value[first : first + ITEMS_A_PIECE]))[1:-1]
            parts.append(b"]")
        else:
            parts.append(encode(value))
    return b"".join([b"{", *parts[1:], b"}"])
