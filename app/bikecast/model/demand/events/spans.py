"""Events as `model.pt` is told about them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from bikecast.data.events import Event
from bikecast.model.demand.inputs.hours import Hours


class EventSpan(NamedTuple):
    kind: str
    start: int
    """In Unix seconds, like `until`."""
    until: int
    stations: Tensor | None
    """Their columns, each once. None means all."""
    extra_trips: float | None


def event_spans(events: Iterable[Event], column_of: Mapping[str, int]) -> list[EventSpan]:
    """Returns the events that concern any of a version's stations. It may lack some that an earlier one had."""
    spans = []
    for event in events:
        columns = sorted({column_of[name] for name in event.stations or () if name in column_of})
        if columns or event.stations is None:
            stations = torch.tensor(columns) if columns else None
            spans.append(EventSpan(event.kind, event.start, event.until, stations, event.extra_trips))
    return spans


def hour_bounds(hours: Hours) -> Tensor:
    """Each hour's start, and then the end of the last."""
    return torch.cat([hours.starts, hours.starts[-1:] + 3600])


def during(hours: Hours, events: list[EventSpan], closures: bool) -> list[EventSpan]:
    """The closures, or else the other events, that touch these hours."""
    first, end = int(hours.starts[0]), int(hours.starts[-1]) + 3600
    found: list[EventSpan] = []
    for event in events:
        if (event.kind == "closure") == closures and event.until > first and event.start < end:
            found.append(event)
    return found


def columns_of(event: EventSpan, stations: int) -> Tensor:
    """The columns that an event concerns, among so many."""
    named = event.stations
    return torch.arange(stations) if named is None else named


def rows_of(event: EventSpan, bounds: Tensor) -> tuple[int, int]:
    """The first of the periods between `bounds` that an event touches, and the one after the last."""
    return int((bounds[1:] <= event.start).sum()), int((bounds[:-1] < event.until).sum())


def touched(bounds: Tensor, events: list[EventSpan], stations: int) -> Tensor:
    """Marks what any of the events touches: periods x stations."""
    marked = torch.zeros(bounds.size(0) - 1, stations, dtype=torch.bool)
    for event in events:
        first, end = rows_of(event, bounds)
        marked[first:end].index_fill_(1, columns_of(event, stations), True)
    return marked
