"""Events and closures, which are stored once and then apply to everything."""

from datetime import datetime
from typing import Annotated, TypedDict

from fastapi import Path, Query, Response
from fastapi.openapi.models import Example

from bikecast.api.dependencies import WRITE_ACCESS, DemandPredictor, DryRun, TheService
from bikecast.api.openapi import examples
from bikecast.api.routing import model_router
from bikecast.live import events
from bikecast.live.events import PRINTABLE, EventDocument, EventRequest, event_document

router = model_router()

EXAMPLES = {"A match": {"kind": "match", "from": "2026-06-06T18:00", "until": "2026-06-06T23:00", "extra_trips": 120}}
_EXAMPLE_ID = {"example": Example(value="example")}

EventId = Annotated[
    str, Path(alias="id", max_length=250, pattern=PRINTABLE, description="Your own.", openapi_examples=_EXAMPLE_ID)
]


class EventList(TypedDict):
    model: str
    events: list[EventDocument]


@router.put("/events/{id}", dependencies=[WRITE_ACCESS])
@examples(EXAMPLES)
async def store_event(
    event_id: EventId, body: EventRequest, predictor: DemandPredictor, service: TheService, dry_run: DryRun = False
) -> EventDocument:
    """Store an event or a closure.

    It replaces any with the same id, and applies to every later forecast, advice, plan and training. Keep past events:
    the effect of their kind is learned from them.
    """
    forecaster = predictor.forecaster
    event = await service.write(lambda: events.store_event(service.observations, forecaster, event_id, body), dry_run)
    return event_document(event, forecaster.model.system.clock)


@router.delete("/events/{id}", dependencies=[WRITE_ACCESS])
async def delete_event(
    event_id: EventId, predictor: DemandPredictor, service: TheService, dry_run: DryRun = False
) -> EventDocument | None:
    """Delete an event that was called off.

    The answer is the event. If there is none with this id, that is a 404, or in a dry run null.
    """
    forecaster = predictor.forecaster
    if dry_run and all(event.id != event_id for event in events.list_events(forecaster)):
        return None
    event = await service.write(lambda: events.delete_event(service.observations, forecaster, event_id), dry_run)
    return event_document(event, forecaster.model.system.clock)


@router.get("/events", response_model=EventList)
async def list_events(
    predictor: DemandPredictor,
    service: TheService,
    start: Annotated[datetime | None, Query(alias="from", description="Leave out those that are over by then.")] = None,
    until: Annotated[datetime | None, Query(description="Leave out those that begin then or later.")] = None,
) -> Response:
    """List the events and closures, in the order of their start."""
    forecaster = predictor.forecaster
    clock = forecaster.model.system.clock

    def listing() -> EventList:
        found = events.list_events(forecaster, start, until)
        return EventList(model=predictor.name, events=[event_document(event, clock) for event in found])

    return await service.answer(listing)
