"""The stored fleet: its vans, the plan that they follow, and their drivers' reports."""

from collections.abc import Callable
from datetime import datetime
from typing import cast

from fastapi import Response

from bikecast.api.answers import JsonResponse
from bikecast.api.dependencies import WRITE_ACCESS, DemandPredictor, DryRun, TheService
from bikecast.api.openapi import Examples, examples
from bikecast.api.routes.feeds import TheFeeds
from bikecast.api.routes.plan import placed_stock, planner
from bikecast.api.routes.rebalance import has_stations, work_out
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.dispatch.plans.answer import Plan
from bikecast.dispatch.plans.fleet import Fleet, FleetPlanRequest, FleetRequest, StopsRequest
from bikecast.dispatch.situation import check_model
from bikecast.live.fleet import change_fleet, read_fleet
from bikecast.model.demand.model import DemandModel
from bikecast.predictor.predictor import Predictor

router = model_router()


class FleetAfterStops(Fleet):
    unknown_vans: list[str]
    """Those that reported and are not in the fleet."""


async def _change(service: Service, predictor: Predictor, change: Callable[[Fleet], Fleet], dry_run: bool) -> Fleet:
    check_model(predictor.forecaster)
    model = predictor.forecaster.model
    return await service.write(lambda: change_fleet(service.observations, model, change), dry_run)


def _fleet_examples(model: DemandModel) -> Examples:
    if not has_stations(model):
        return {}
    van = {"id": "north", "capacity": 20, "station_id": model.stations[0].station_id}
    return {"A van with a day shift": {"vans": [van | {"shift_from": "06:00", "shift_until": "22:00"}]}}


def _stop_examples(model: DemandModel) -> Examples:
    if not has_stations(model):
        return {}
    return {"A van leaves empty": {"stops": [{"van": "north", "station_id": model.stations[0].station_id, "bikes": 0}]}}


def _plan_examples(model: DemandModel) -> Examples:
    return {"From a list": {"stations": placed_stock(model)}} if has_stations(model) else {}


@router.get("/fleet")
async def get_fleet(predictor: DemandPredictor, service: TheService) -> Fleet:
    """List the stored vans, where each last was, and the stops that it has still to make."""
    return await service.small.run(lambda: read_fleet(service.observations, predictor.forecaster.model))


@router.put("/fleet", dependencies=[WRITE_ACCESS])
@examples(_fleet_examples, model="demo", suits=has_stations)
async def store_fleet(
    body: FleetRequest, predictor: DemandPredictor, service: TheService, dry_run: DryRun = False
) -> Fleet:
    """Store the vans, in place of the earlier ones.

    A van that is as it was keeps its stops.
    """
    stations = predictor.forecaster.stations()
    return await _change(service, predictor, lambda fleet: fleet.entered(body, stations), dry_run)


@router.post("/fleet/plan", dependencies=[WRITE_ACCESS], response_model=Plan)
@examples(_plan_examples, model="demo", suits=has_stations)
async def plan_for_fleet(
    body: FleetPlanRequest, predictor: DemandPredictor, feeds: TheFeeds, service: TheService, dry_run: DryRun = False
) -> Response:
    """Plan for the stored vans from where they last were, and store their routes.

    Takes the stock as `rebalance` does. A station that a van has served since the stock was taken is left out.
    """
    forecaster = predictor.forecaster
    fleet = await get_fleet(predictor, service)

    async def plan_at(only: list[str] | None) -> Plan:
        request = fleet.plan_request(body, forecaster.model.system.clock, only)
        return cast(Plan, await work_out(request, planner(predictor, service), forecaster, feeds, service, dict))

    plan = await plan_at(None)
    outdated = fleet.served_after(datetime.fromisoformat(plan["stock_as_of"])) if plan["stock_as_of"] else set()
    if any(stop["model_station_id"] in outdated for route in plan["routes"] for stop in route["stops"]):
        plan = await plan_at([row.station_id for row in forecaster.stations() if row.station_id not in outdated])
    await _change(service, predictor, lambda latest: latest.following(plan, fleet), dry_run)
    return JsonResponse(plan)


@router.post("/fleet/stops", dependencies=[WRITE_ACCESS])
@examples(_stop_examples, model="demo", suits=has_stations)
async def report_stops(
    body: StopsRequest, predictor: DemandPredictor, service: TheService, dry_run: DryRun = False
) -> FleetAfterStops:
    """Report the stops that vans have made, and what each then held.

    The stop leaves the van's route, and the next plan starts from there.
    """
    stations, now = predictor.forecaster.stations(), datetime.now(predictor.forecaster.model.system.clock.zone)
    fleet = await _change(service, predictor, lambda fleet: fleet.reported(body.stops, stations, now), dry_run)
    unknown = {stop.van for stop in body.stops} - {van.id for van in fleet.vans}
    return FleetAfterStops(**dict(fleet), unknown_vans=sorted(unknown))
