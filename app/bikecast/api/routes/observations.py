"""Trips, counts and weather as they happen, and the job that reads what other servers were sent."""

import asyncio
import logging
from datetime import datetime
from typing import Annotated

from fastapi import Query
from fastapi.openapi.models import Example

from bikecast.api.dependencies import WRITE_ACCESS, BulkBody, DemandPredictor, DryRun, TheService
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
_UNTIL_EXAMPLE = {"Everything before 2020": Example(value="2020-01-01T00:00")}

log = logging.getLogger(__name__)


async def follow_the_database(service: Service) -> None:
    await service.read_observations()


router = model_router(lifespan=background_jobs(Job(follow_the_database, FOLLOW_SECONDS)))


def _examples(model: DemandModel) -> Examples:
    clock, ids = model.system.clock, [station.station_id for station in model.stations]
    begun = clock.time(clock.current_hour() - 1)
    count = {"time": begun.isoformat(), **({"station_id": ids[0]} if ids else {}), **dict.fromkeys(model.flows, 3)}
    start, end = (begun.replace(minute=minute).isoformat() for minute in (5, 20))
    trip = {"trip_id": "example", "start_time": start, "end_time": end}
    if ids:
        trip |= {"start_station_id": ids[0], "end_station_id": ids[-1]}
    return {
        "One hour's counts": {"counts": [count]},
        "One trip": {"trips": [trip]},
    }


@router.post("/observations", dependencies=[WRITE_ACCESS], openapi_extra=request_body(ObservationsRequest))
@examples(_examples)
async def observe(predictor: DemandPredictor, body: BulkBody, service: TheService, dry_run: DryRun = False) -> Receipt:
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

    receipt = await service.write(store, dry_run)
    receipt.dry_run = dry_run
    if not dry_run:
        await service.part(Scorekeeper).record_newest_day(predictor.name)
    receipt.doubted_hours = await _doubted_hours(forecaster, service)
    return receipt


@router.delete("/observations", dependencies=[WRITE_ACCESS])
async def delete_observations(
    predictor: DemandPredictor,
    service: TheService,
    start: Annotated[datetime | None, Query(alias="from", description="The first hour to delete.")] = None,
    until: Annotated[
        datetime | None, Query(description="The first hour to keep again.", openapi_examples=_UNTIL_EXAMPLE)
    ] = None,
    station: Annotated[str | None, Query(max_length=200, description="Delete at this station only.")] = None,
    dry_run: DryRun = False,
) -> DeletionReceipt:
    """Delete what was observed in some hours, or at one station.

    At least one of `from`, `until` and `station` is needed. The hours become unknown, not zero. With `station` alone,
    that station's announcement goes too.
    """
    model = predictor.forecaster.model
    receipt = await service.write(lambda: service.observations.delete(model, start, until, station), dry_run)
    receipt.dry_run = dry_run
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
    except TimeoutError, UnavailableError:
        return None
    except Exception:
        log.exception("cannot tell which hours of %s are doubted", forecaster.model.name)
        return None
