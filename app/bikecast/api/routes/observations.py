"""Counts and weather as they happen, and the job that reads what other servers were sent."""

from bikecast.api.dependencies import WRITE_ACCESS, BulkBody, DemandPredictor, TheService
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.openapi import Examples, examples, request_body
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.api.validation import validate_bulk
from bikecast.live.observations.request import ObservationsRequest, Receipt
from bikecast.model.demand.model import DemandModel

FOLLOW_SECONDS = 0.4


async def follow_the_database(service: Service) -> None:
    await service.read_observations()


router = model_router(lifespan=background_jobs(Job(follow_the_database, FOLLOW_SECONDS)))


def _examples(model: DemandModel) -> Examples:
    # Trying an example really stores it. In the first hour trained on, the imported count wins and none is recent.
    time = model.system.clock.iso(int(model.facts.spans[0, 0]))
    station = {"station_id": model.stations[0].station_id} if model.stations else {}
    return {"One hour's counts": {"counts": [{"time": time, **station, **dict.fromkeys(model.flows, 3)}]}}


@router.post("/observations", dependencies=[WRITE_ACCESS], openapi_extra=request_body(ObservationsRequest))
@examples(_examples)
async def observe(predictor: DemandPredictor, body: BulkBody, service: TheService) -> Receipt:
    """Report counts, weather and new stations.

    A request is stored whole or not at all, and the next forecast uses it. A row is keyed by its time and station:
    sending it again overwrites the fields that it names.
    """

    # Parsing and storing are one piece of work, so that only one body is ever held parsed.
    def store() -> Receipt:
        return service.observations.add(predictor.forecaster.model, validate_bulk(ObservationsRequest, body))

    receipt = await service.writes.run(store)
    service.writes_seen.change()
    return receipt
