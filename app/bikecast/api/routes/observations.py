"""Counts and weather as they happen, and the job that reads what other servers were sent."""

from bikecast.api.call import Call, Document
from bikecast.api.router import Examples, Router
from bikecast.api.service import Service
from bikecast.live.observations.request import ObservationsRequest, Receipt
from bikecast.model.demand.model import DemandModel

FOLLOW_SECONDS = 0.4

router = Router()


def _examples(model: DemandModel) -> Examples:
    # Trying an example really stores it. In the first hour trained on, the imported count wins and none is recent.
    time = model.system.clock.iso(int(model.facts.spans[0, 0]))
    station = {"station_id": model.stations[0].station_id} if model.stations else {}
    return {"One hour's counts": {"counts": [{"time": time, **station, **dict.fromkeys(model.flows, 3)}]}}


@router.post("observations", body=ObservationsRequest, answer=Receipt, examples=_examples, writes=True)
async def observe(call: Call) -> Document:
    """Report counts, weather and new stations.

    A request is stored whole or not at all, and the next forecast uses it. A row is keyed by its time and station:
    sending it again overwrites the fields that it names.
    """
    service, model = call.service, (await call.forecaster()).model
    receipt = await call.write(ObservationsRequest, lambda request: service.observations.add(model, request))
    service.writes_seen.change()
    return receipt.model_dump()


@router.every(FOLLOW_SECONDS)
async def follow_the_database(service: Service) -> None:
    await service.read_observations()
