"""Storing, listing and deleting a model's events."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, TypedDict

from pydantic import ConfigDict, Field, StringConstraints

from bikecast.clock import Clock
from bikecast.data.events import CLOSURE, Event
from bikecast.errors import InvalidInputError, NotFoundError
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import MAX_STATIONS, Closure

# An event's hours teach nothing about ordinary demand, so a whole season must not pass for one.
MAX_EVENT_DAYS = 31
PRINTABLE = r"^[^\x00-\x1f]*$"

Kind = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=PRINTABLE)]


class EventRequest(Closure):
    """A closure, or something that draws a crowd. It may begin and end at any minute."""

    model_config = ConfigDict(title="Event")

    kind: Kind = Field(description="`closure`, or a name of your own such as `match`. Events of a kind are alike.")
    stations: tuple[str, ...] | None = Field(
        None, min_length=1, max_length=MAX_STATIONS, description="Ids or aliases. Leave out for all."
    )
    extra_trips: Annotated[float, Field(ge=0, le=1e6, strict=True)] | None = Field(
        None, description="The trips that it is expected to bring. Used until its kind has happened at its stations."
    )


EventDocument = TypedDict(
    "EventDocument",
    {"id": str, "kind": str, "from": str, "until": str, "stations": list[str] | None, "extra_trips": float | None},
)


def store_event(observations: Observations, forecaster: Forecaster, event_id: str, request: EventRequest) -> Event:
    """Stores an event in place of any with its id, and returns it."""
    event = _checked(forecaster, event_id, request)
    observations.put_event(forecaster.model, event)
    return event


def delete_event(observations: Observations, forecaster: Forecaster, event_id: str) -> Event:
    """Removes an event, and returns it."""
    if (event := observations.delete_event(forecaster.model, event_id)) is None:
        raise NotFoundError(f"{forecaster.model.name} has no event {event_id!r}", "id")
    return event


def list_events(forecaster: Forecaster, start: datetime | None = None, until: datetime | None = None) -> list[Event]:
    """Returns the events that last beyond `start` and begin before `until`."""
    clock = forecaster.model.system.clock
    events: Sequence[Event] = forecaster.observed.events() if forecaster.observed else ()
    first = -float("inf") if start is None else clock.seconds(start, "from")
    end = float("inf") if until is None else clock.seconds(until, "until")
    return [event for event in events if event.until > first and event.start < end]


def event_document(event: Event, clock: Clock) -> EventDocument:
    """Returns an event as the routes show it, in local time."""
    return {
        "id": event.id,
        "kind": event.kind,
        "from": datetime.fromtimestamp(event.start, clock.zone).isoformat(),
        "until": datetime.fromtimestamp(event.until, clock.zone).isoformat(),
        "stations": None if event.stations is None else list(event.stations),
        "extra_trips": event.extra_trips,
    }


def _checked(forecaster: Forecaster, event_id: str, request: EventRequest) -> Event:
    clock, kind = forecaster.model.system.clock, request.kind.lower()
    start, until = round(clock.seconds(request.from_, "from")), round(clock.seconds(request.until, "until"))
    if until <= start:
        raise InvalidInputError(f"the event must end after it begins, not at {request.until.isoformat()}", "until")
    if kind == CLOSURE and request.extra_trips is not None:
        raise InvalidInputError("a closure brings no extra trips", "extra_trips")
    if kind != CLOSURE and (until - start) // 3600 > 24 * MAX_EVENT_DAYS + 1:  # the clocks may go back
        raise InvalidInputError(f"only a closure may last more than {MAX_EVENT_DAYS} days", "until")
    own_ids = None
    if request.stations is not None:
        stations = forecaster.forecast_stations()
        own_ids = tuple(dict.fromkeys(stations.ids[column] for column in stations.find(request.stations, "stations")))
    return Event(event_id, kind, start, until, own_ids, request.extra_trips)
