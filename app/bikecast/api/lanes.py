"""Work that would stall the event loop waits for a thread, in a queue of bounded length."""

import asyncio
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, TypeVar

from bikecast.api import limits
from bikecast.errors import UnavailableError

Result = TypeVar("Result")
Runner = Callable[[Callable[[], Any]], Any]


class Lane:
    """One thread: more would only compete with the event loop for the interpreter."""

    def __init__(self, name: str, limit: int, runner: Runner = operator.call) -> None:
        self.name, self.limit, self.queued = name, limit, 0
        self._thread, self._runner = ThreadPoolExecutor(1, name), runner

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
        result: Result = self._runner(work)
        return result
