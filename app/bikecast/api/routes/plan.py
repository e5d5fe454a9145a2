"""Routes for vans, and the travel times that they are planned with."""

from collections.abc import Callable
from typing import Any, TypedDict

from fastapi import Response

from bikecast.api.answers import JsonResponse
from bikecast.api.dependencies import WRITE_ACCESS, BulkBody, DemandPredictor, DryRun, TheService
from bikecast.api.openapi import Examples, examples, request_body
from bikecast.api.routes.feeds import TheFeeds
from bikecast.api.routes.rebalance import example_stock, has_stations, work_out
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.api.validation import parse, validate
from bikecast.dispatch.plans.answer import Plan
from bikecast.dispatch.plans.request import PlanRequest
from bikecast.dispatch.plans.travel import TravelTimes, TravelTimesDocument
from bikecast.dispatch.situation import check_model
from bikecast.live.travel_times import StoredTravelTimes
from bikecast.model.demand.model import DemandModel
from bikecast.predictor.predictor import Predictor
from bikecast.predictor.results import Result

router = model_router()


class TravelTimesReceipt(TypedDict):
    places: int
    other_ids: list[str]
    """Those that are no station of the model, such as a depot's."""


class TravelTimesStored(TypedDict):
    station_ids: list[str]


def _stored(service: Service) -> StoredTravelTimes:
    return StoredTravelTimes(service.observations)


def planner(predictor: Predictor, service: Service) -> Callable[..., Result]:
    """Returns the predictor's `plan`, with the stored travel times."""
    stored = service.part(_stored)

    def make_plan(request: PlanRequest, **sources: Any) -> Result:
        return predictor.plan(request, travel_times=stored.read(predictor.forecaster.model), **sources)

    return make_plan


def placed_stock(model: DemandModel) -> list[dict[str, Any]]:
    """Returns the example stock, with made-up positions if the model has none, since a van needs them."""
    stock = example_stock(model)
    if model.stations[0].latitude is not None:
        return stock
    return [row | {"latitude": 0.005 * number, "longitude": 0} for number, row in enumerate(stock)]


def _plan_examples(model: DemandModel) -> Examples:
    if not has_stations(model):
        return {}
    stock, first = placed_stock(model), model.stations[0]
    van = {"id": "a", "capacity": 20, "bikes": 4, "station_id": first.station_id}
    depot = {"bikes": 30, "latitude": first.latitude or 0, "longitude": first.longitude or 0}
    return {
        "One van, from now": {"stations": stock, "vans": [van]},
        "A van that ends at the depot": {"stations": stock, "vans": [van | {"end_at_depot": True}], "depot": depot},
    }


def _travel_examples(model: DemandModel) -> Examples:
    if not has_stations(model):
        return {}
    return {
        "A station and the depot": {"station_ids": [model.stations[0].station_id, "depot"], "minutes": [[0, 9], [7, 0]]}
    }


@router.post("/plan", response_model=Plan)
@examples(_plan_examples, model="demo", suits=has_stations)
async def plan(body: PlanRequest, predictor: DemandPredictor, feeds: TheFeeds, service: TheService) -> Response:
    """Give every van its route: where to stop, how many bikes to take or leave, and when.

    Takes the stock as `rebalance` does. Ask again every few minutes with the vans where they then are, or once for a
    whole shift.
    """
    return await work_out(body, planner(predictor, service), predictor.forecaster, feeds, service, JsonResponse)


@router.put("/travel_times", dependencies=[WRITE_ACCESS], openapi_extra=request_body(TravelTimesDocument))
@examples(_travel_examples, model="demo", suits=has_stations)
async def store_travel_times(
    predictor: DemandPredictor, body: BulkBody, service: TheService, dry_run: DryRun = False
) -> TravelTimesReceipt:
    """Store the minutes that a van drives between stations.

    They replace the model's earlier ones, and every later plan uses them. Other drives take the straight line.
    """
    check_model(predictor.forecaster)
    stored = service.part(_stored)

    def store() -> TravelTimesReceipt:
        times = TravelTimes.of(validate(TravelTimesDocument, parse(body)))
        other_ids = stored.write(predictor.forecaster, times)
        return TravelTimesReceipt(places=len(times.station_ids), other_ids=other_ids)

    return await service.write(store, dry_run)


@router.get("/travel_times")
async def list_travel_times(predictor: DemandPredictor, service: TheService) -> TravelTimesStored:
    """List the places that have stored travel times."""
    times = await service.large.run(lambda: service.part(_stored).read(predictor.forecaster.model))
    return TravelTimesStored(station_ids=list(times.station_ids) if times else [])


@router.delete("/travel_times", dependencies=[WRITE_ACCESS])
async def delete_travel_times(
    predictor: DemandPredictor, service: TheService, dry_run: DryRun = False
) -> TravelTimesStored:
    """Remove the stored travel times, so that plans take the straight line again."""
    await service.write(lambda: service.part(_stored).delete(predictor.forecaster.model), dry_run)
    return TravelTimesStored(station_ids=[])
