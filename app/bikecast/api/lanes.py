"""Work that would stall the event loop waits for a thread, in a queue of bounded length."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from bikecast.api import limits
from bikecast.errors import UnavailableError

NICENESS = 5  # more, and on a busy machine the thread could be kept waiting while it holds the interpreter

Result = TypeVar("Result")


class Lane:
    """One thread: more would only compete with the event loop for the interpreter."""

    def __init__(self, name: str, limit: int, gives_way: bool = False) -> None:
        self.name, self.limit, self.queued = name, limit, 0
        self._thread = ThreadPoolExecutor(1, name, _give_way if gives_way else None)

    async def run(self, work: Callable[[], Result]) -> Result:
        if self.queued >= self.limit:
            raise UnavailableError(f"{self.limit} {self.name} are already queued; try again shortly")
        self.queued += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._start, work, monotonic())
        finally:
            self.queued -= 1

    def _start(self, work: Callable[[], Result], queued_at: float) -> Result:
        if monotonic() - queued_at > limits.QUEUE_SECONDS:
            raise UnavailableError(
                f"other {self.name} took more than {limits.QUEUE_SECONDS} seconds; try again shortly"
            )
        return work()


def _give_way() -> None:
    """Where threads share a core, the event loop goes first. Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(NICENESS)
