"""Van plans: a forecaster and a request in, a route for every van out."""

from collections.abc import Sequence

from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.plans.answer import Plan, PlannedRoute, PlannedStop
from bikecast.dispatch.plans.avoided import failures_avoided
from bikecast.dispatch.plans.formulation import Formulation, Place
from bikecast.dispatch.plans.problem import RoutingProblem, Stop, Tuning, Van
from bikecast.dispatch.plans.request import PlanRequest
from bikecast.dispatch.plans.routes import plan_routes
from bikecast.dispatch.plans.travel import TravelTimes
from bikecast.dispatch.situation import Situation
from bikecast.model.demand.forecaster import Forecaster


def plan(
    forecaster: Forecaster,
    request: PlanRequest,
    feed: SystemStatus | None = None,
    provided: Sequence[WeatherRow] = (),
    travel_times: TravelTimes | None = None,
    tuning: Tuning | None = None,
) -> Plan:
    """Returns the vans' routes. `feed` is the stock for a request that has none, `provided` a provider's weather."""
    situation = Situation.of(forecaster, request, feed, provided)
    formulation = Formulation(request, situation, travel_times)
    problem, places, window = formulation.problem, formulation.places, situation.window
    all_stops = plan_routes(problem, tuning or Tuning())
    all_avoided = failures_avoided(problem, all_stops)
    routes = [
        PlannedRoute(
            van=asked.id,
            stops=[
                _stop(stop, trips, places[stop.place], situation) for stop, trips in zip(stops, avoided, strict=True)
            ],
            drive_minutes=round(sum(stop.drive_minutes for stop in stops), 1),
            failures_avoided=round(sum(avoided), 2),
            warning=_warning(problem, van, stops),
        )
        for asked, van, stops, avoided in zip(request.vans, problem.vans, all_stops, all_avoided, strict=True)
    ]
    return Plan(
        **situation.basis(),
        start=window.iso([window.start])[0],
        routes=routes,
        failures_avoided=round(sum(route["failures_avoided"] for route in routes), 2),
        unrouted=[str(place.station_id) for place in places[: len(problem.stations)] if not place.is_reachable],
    )


def _stop(stop: Stop, avoided: float, place: Place, situation: Situation) -> PlannedStop:
    window, column = situation.window, situation.stock.columns.get(str(place.station_id))
    arrive, depart = window.iso([window.start + round(60 * minute) for minute in (stop.arrive, stop.depart)])
    return PlannedStop(
        station_id=str(place.station_id),
        name=place.name,
        latitude=place.position[0] if place.position else None,
        longitude=place.position[1] if place.position else None,
        arrive=arrive,
        depart=depart,
        drive_minutes=round(stop.drive_minutes, 1),
        bikes=stop.bikes,
        broken_bikes=-stop.collected,
        batteries=stop.swapped,
        leave_behind=stop.expected_bikes + stop.bikes + stop.swapped,
        load=stop.load,
        broken_load=stop.broken_load,
        failures_avoided=round(avoided, 2),
        model_station_id=None if column is None else situation.known[column].station_id,
    )


def _warning(problem: RoutingProblem, van: Van, stops: list[Stop]) -> str | None:
    if van.spells and van.spells[-1].end > problem.minutes:
        return None  # its shift goes on
    place, broken = (stops[-1].place, stops[-1].broken_load) if stops else (van.place, van.broken)
    if broken and not problem.depot:
        return "its broken bikes stay on board: the request has no depot"
    if broken or (van.ends_at_depot and place != problem.depot_place):
        return "it cannot reach the depot before its shift ends"
    return None
