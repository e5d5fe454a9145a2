"""What an operator knows ahead: a closure, or something that draws a crowd."""

from dataclasses import dataclass

CLOSURE = "closure"


@dataclass(frozen=True)
class Event:
    id: str
    kind: str
    """CLOSURE, or a name of the operator's. It is in lower case."""
    start: int
    """In Unix seconds, like `until`."""
    until: int
    stations: tuple[str, ...] | None = None
    """None means all."""
    extra_trips: float | None = None
    known_from: int = 0
    """The hour at which the counts ended when it was stored. No earlier forecast knew of it."""
