"""The simulator, and the two things that run on it: the backtest of vans and the demo."""

from datetime import UTC, datetime

import numpy as np
import pytest

from bikecast.cli.demo_operator import Operator
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.data.system import Station
from bikecast.dispatch.plans.fleet import Fleet, FleetPlanRequest, FleetRequest, StopsRequest
from bikecast.dispatch.plans.planner import plan
from bikecast.dispatch.simulator import Order, Ride, Simulator, Totals, trips_from_counts
from bikecast.errors import InvalidInputError
from bikecast.live.observations.request import ObservationsRequest
from bikecast.training.van_backtest import replay_vans
from tests.conftest import END

ZERO = SYSTEM.clock.start(END)


def street(*trips, vans=0):
    """Three stations of 4 docks, 1 km and 3 km from the first. The van starts at the middle one."""
    stations = [Station(station_id=str(km), latitude=km / 111.195, longitude=0, capacity=4) for km in (0, 1, 3)]
    rides = [Ride(ZERO + 60 * start, ZERO + 60 * end, *ends) for start, end, *ends in trips]
    return Simulator(stations, SYSTEM.clock, END, rides, vans)


def test_a_rider_without_a_bike_gives_up_and_one_without_a_dock_rides_on():
    town = street((1, 10, 2, 0), (2, 15.5, 2, 0), (3, 20, 2, 0), (4, 30, 1, 0))
    town.advance(ZERO + 3600)
    assert town.totals == Totals(trips=4, failed_pickups=1, failed_returns=1)
    assert town.stock.tolist() == [4, 2, 0]
    rows = [(r["departures"], r["arrivals"], r["renting_share"], r["returning_share"]) for r in town.take_counts()]
    assert rows == [(0, 2, 1, 0.25), (1, 1, 1, 1), (2, 0, 0.033, 1)]
    assert town.take_counts() == []


def test_a_driver_does_what_can_be_done_and_waits_for_the_planned_time():
    town = street(vans=1)
    town.assign([[Order(0, -3), Order(2, 5, not_before=ZERO + 1800)]])
    town.advance(ZERO + 1799)
    assert (town.stock.tolist(), town.vans[0].bikes) == ([0, 2, 2], 2)
    town.advance(ZERO + 1801)
    assert (town.stock.tolist(), town.totals.km) == ([0, 2, 4], pytest.approx(4))
    assert town.vans[0].free == pytest.approx(ZERO + 1800 + 4 * 60)


def test_trips_keep_the_counts_of_departures_and_nearly_those_of_arrivals(town):
    history = town.data.history.between(END - 48, END)
    trips = list(trips_from_counts(history, SYSTEM.clock, np.random.default_rng(0)))
    departures = np.zeros_like(history.counts[..., 0])
    for trip in trips:
        departures[SYSTEM.clock.hour_at(trip.start) - history.first_hour, trip.origin] += 1
    assert (departures == history.counts[..., 0]).all()
    arrivals = np.bincount([trip.destination for trip in trips])
    assert arrivals == pytest.approx(history.counts[..., 1].sum(axis=0), rel=0.2)
    assert all(trip.start < trip.end for trip in trips)


@pytest.fixture(scope="module")
def next_days():
    """The trained town's stations, in the two days after its training."""
    return simulate(stations=12, days=3, end=END + 48).data


def test_plans_fail_fewer_trips_than_the_rule_of_thumb_and_no_vans(forecaster, next_days):
    runs = replay_vans(forecaster.model, next_days, END, vans=1)
    assert [run["vans"] for run in runs.values()] == [0, 1, 1, 2]
    assert len({run["trips"] for run in runs.values()}) == 1
    none, rule, plans, _ = (run["failed_trips"] for run in runs.values())
    assert plans < rule < none


def test_a_replay_of_vans_needs_stations(forecaster, city):
    with pytest.raises(InvalidInputError, match="positions and capacities"):
        replay_vans(forecaster.model, city.data, END - 24, vans=1)


def test_the_demo_s_vans_follow_the_plans_and_its_hours_are_posted_once(forecaster, next_days, monkeypatch):
    operator, posted, fleet = Operator(next_days, END, seed=0), [], Fleet()

    def service(method, route, body=None):
        nonlocal fleet
        if route == "observations":
            ObservationsRequest.model_validate(body)
            return posted.extend(datetime.fromisoformat(row["time"]).hour for row in body["counts"])
        if route == "fleet/plan":
            routes = plan(forecaster, fleet.plan_request(FleetPlanRequest(**body), SYSTEM.clock))
            fleet = fleet.following(routes, fleet)
            return routes
        if route == "fleet/stops":
            fleet = fleet.reported(StopsRequest(**body).stops, forecaster.stations(), datetime.now(UTC))
        if method == "PUT":
            fleet = fleet.entered(FleetRequest(**body), forecaster.stations())
        return fleet.model_dump()

    monkeypatch.setattr("bikecast.cli.demo_operator._ask", service)
    operator.enter_fleet("fleet")
    for minute in range(5, 150, 20):
        operator.report("observations", ZERO + 60 * minute)
        operator.dispatch("fleet", ZERO + 60 * minute)
    assert posted == [0] * 12 + [1] * 12
    assert operator.town.totals.bikes_moved > 10
    assert [van.bikes for van in fleet.vans] == [van.bikes for van in operator.town.vans]
    assert "Van 1" in operator.work_orders()
    rows = operator.station_status(ZERO + 9000)["stations"]
    assert [row["num_bikes_available"] + row["num_docks_available"] for row in rows] == operator.town.docks.tolist()
