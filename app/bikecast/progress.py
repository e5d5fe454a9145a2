"""How long work says how far it has come, from 0 to 1."""

from collections.abc import Callable

Progress = Callable[[float], None]


def ignore_progress(done: float) -> None:
    """Stands in where no progress is shown."""


def part_of(progress: Progress, begin: float, end: float) -> Progress:
    """Returns the progress of a step that takes the whole from `begin` to `end`."""
    return lambda done: progress(begin + done * (end - begin))
