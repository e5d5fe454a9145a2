"""Lets small work finish while other threads are busy with large work.

Each tensor operation hands the interpreter to whichever thread wants it, and a forecast has a hundred of them. Winning
it back each time takes longer than the forecast does, so the threads with large work stand still meanwhile.
"""

import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TypeVar

LONGEST_PAUSE_SECONDS = 0.01  # a thread may have stopped while it held a lock that the small work needs
EXPECTED_FOR_SECONDS = 5
NICENESS = 5  # more, and on a busy machine a thread could wait long for a core while it holds the interpreter

Result = TypeVar("Result")


class Priority:
    def __init__(self) -> None:
        self._began, self._taken, self._over = -math.inf, False, threading.Event()

    def run_first(self, work: Callable[[], Result]) -> Result:
        self._over.clear()
        self._began, self._taken = monotonic(), True
        try:
            return work()
        finally:
            self._taken = False
            self._over.set()

    def run_behind(self, work: Callable[[], Result]) -> Result:
        """Looks at each function call for small work. That slows it, so only if there has been some of late."""
        _lower_this_thread()
        if monotonic() - self._began > EXPECTED_FOR_SECONDS:
            return work()
        sys.setprofile(self._give_way)
        try:
            return work()
        finally:
            sys.setprofile(None)

    def _give_way(self, _frame: object, _event: str, _argument: object) -> None:
        if self._taken:
            self._over.wait(self._began + LONGEST_PAUSE_SECONDS - monotonic())


def _lower_this_thread() -> None:
    """For threads that share a core. Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        with suppress(OSError):
            usual = os.getpriority(os.PRIO_PROCESS, os.getpid())
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), usual + NICENESS)
