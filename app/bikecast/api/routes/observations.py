"""Trips, counts and weather as they happen, and the job that reads what other servers were sent."""

import asyncio
import logging
from datetime import datetime
from typing import Annotated

from fastapi import Query
from fastapi.openapi.models import Example

from bikecast.api.dependencies import WRITE_ACCESS, BulkBody, DemandPredictor, TheService
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.openapi import Examples, examples, request_body
from bikecast.api.routes.scores import Scorekeeper
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.api.validation import validate_bulk
from bikecast.errors import UnavailableError
from bikecast.live.gbfs_samples import Sample, SampleRules, read_posted_sample
from bikecast.live.observations.request import DeletionReceipt, ObservationsRequest, Receipt
from bikecast.model.demand.doubts import DoubtedHour, doubt_documents
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.serving.stations import with_announced

FOLLOW_SECONDS = 0.4
DOUBT_SECONDS = 5
# Trying an example really deletes.
_HARMLESS_UNTIL = {"Before anything was observed": Example(value="2000-01-02T00:00")}

log = logging.getLogger(__name__)


async def follow_the_database(service: Service) -> None:
    await service.read_observations()


router = model_router(lifespan=background_jobs(Job(follow_the_database, FOLLOW_SECONDS)))


def _examples(model: DemandModel) -> Examples:
    # Trying an example really stores it. In the first hour trained on, the imported count wins and none is recent.
    if not model.metadata.trained_hours[1]:  # here any count would be believed
        return {"Nothing new": {"counts": []}}
    time = model.system.clock.iso(int(model.metadata.spans[0, 0]))
    station = {"station_id": model.stations[0].station_id} if model.stations else {}
    return {"One hour's counts": {"counts": [{"time": time, **station, **dict.fromkeys(model.flows, 3)}]}}


@router.post("/observations", dependencies=[WRITE_ACCESS], openapi_extra=request_body(ObservationsRequest))
@examples(_examples)
async def observe(predictor: DemandPredictor, body: BulkBody, service: TheService) -> Receipt:
    """Report trips or counts, weather, new stations and their stock.

    A request is stored whole or not at all, and the next forecast uses it. Anything may be sent again: a trip is keyed
    by its `trip_id`, and a count by its time and station.
    """
    forecaster = predictor.forecaster
    rules = SampleRules.of(service.settings, forecaster.model.name)

    # Parsing and storing are one piece of work, so that only one body is ever held parsed.
    def store() -> Receipt:
        request = validate_bulk(ObservationsRequest, body)
        return service.observations.add(forecaster.model, request, _sample(request, forecaster, rules))

    receipt = await service.writes.run(store)
    service.writes_seen.change()
    await service.part(Scorekeeper).record_newest_day(predictor.name)
    receipt.doubted_hours = await _doubted_hours(forecaster, service)
    return receipt


@router.delete("/observations", dependencies=[WRITE_ACCESS])
async def delete_observations(
    predictor: DemandPredictor,
    service: TheService,
    start: Annotated[datetime | None, Query(alias="from", description="The first hour to delete.")] = None,
    until: Annotated[
        datetime | None, Query(description="The first hour to keep again.", openapi_examples=_HARMLESS_UNTIL)
    ] = None,
    station: Annotated[str | None, Query(max_length=200, description="Delete at this station only.")] = None,
) -> DeletionReceipt:
    """Delete what was observed in some hours, or at one station.

    At least one of `from`, `until` and `station` is needed. The hours become unknown, not zero. With `station` alone,
    that station's announcement goes too.
    """
    model = predictor.forecaster.model
    receipt = await service.writes.run(lambda: service.observations.delete(model, start, until, station))
    service.writes_seen.change()
    return receipt


def _sample(request: ObservationsRequest, forecaster: Forecaster, rules: SampleRules) -> Sample | None:
    """Returns the sample in a request's `station_status`, for the stations known once the request is stored."""
    if request.station_status is None:
        return None
    system, stations = forecaster.model.system, forecaster.stations()
    known = with_announced(stations, request.stations) if stations else ()
    return read_posted_sample(
        request.station_status, system, known, rules, request.station_information, request.vehicle_types
    )


async def _doubted_hours(forecaster: Forecaster, service: Service) -> list[DoubtedHour] | None:
    """Returns the doubted hours, or None if they cannot be had quickly. The write has succeeded either way."""
    try:
        async with asyncio.timeout(DOUBT_SECONDS):
            return doubt_documents(forecaster.model.system.clock, await service.large.run(forecaster.doubted_hours))
    except (TimeoutError, UnavailableError):
        return None
    except Exception:
        log.exception("cannot tell which hours of %s are doubted", forecaster.model.name)
        return None
