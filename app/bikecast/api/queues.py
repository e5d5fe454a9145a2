"""Work that would stall the event loop waits for a thread, in a queue of bounded length."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from bikecast.api import limits
from bikecast.errors import UnavailableError


class WorkQueue:
    """An executor that refuses work when too much is waiting.

    It has one thread: more would only compete with the event loop for the interpreter.
    """

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._limit = limit
        self._queued = 0
        self._executor = ThreadPoolExecutor(1, name)

    async def run[Result](self, work: Callable[[], Result]) -> Result:
        """Returns the result of `work`, or raises UnavailableError if the queue is full or does not move."""
        if self._queued >= self._limit:
            raise UnavailableError(f"{self._limit} {self._name} are already queued; try again shortly")
        self._queued += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, self._start, work, monotonic())
        finally:
            self._queued -= 1

    def _start[Result](self, work: Callable[[], Result], queued_at: float) -> Result:
        if monotonic() - queued_at > limits.QUEUE_SECONDS:
            message = f"other {self._name} took more than {limits.QUEUE_SECONDS} seconds; try again shortly"
            raise UnavailableError(message)
        return work()
