"""The stored fleet's rules. tests/dashboard/test_vans.py has them behind a real server."""

from datetime import datetime

import pytest

from bikecast.data.simulation import SYSTEM
from bikecast.dispatch.plans.fleet import Fleet, FleetPlanRequest, FleetRequest, FleetVan, StopReport
from bikecast.dispatch.plans.planner import plan
from bikecast.errors import InvalidInputError
from tests.dispatch.planning import LOPSIDED

CLOCK = SYSTEM.clock
NOW = datetime(2025, 6, 2, 7, tzinfo=CLOCK.zone)
NORTH = {"id": "north", "capacity": 20, "station_id": "102"}


def entered(fleet, forecaster, *vans):
    return fleet.entered(FleetRequest.model_validate({"vans": vans}), forecaster.stations())


def reported(fleet, forecaster, station_id, bikes):
    return fleet.reported([StopReport(van="north", station_id=station_id, bikes=bikes)], forecaster.stations(), NOW)


def next_request(fleet):
    return fleet.plan_request(FleetPlanRequest(start=NOW, stations=LOPSIDED), CLOCK)


@pytest.fixture(scope="module")
def planned(forecaster):
    fleet = entered(Fleet(), forecaster, NORTH)
    return fleet.following(plan(forecaster, next_request(fleet)), fleet)


@pytest.mark.parametrize(
    ("now", "shift", "expected"),
    [
        ("02T07:00", ("06:00", "14:00"), ("02T06:00", "02T14:00")),
        ("02T05:00", ("06:00", "14:00"), ("02T06:00", "02T14:00")),
        ("02T14:00", ("06:00", "14:00"), ("03T06:00", "03T14:00")),
        ("02T03:00", ("22:00", "06:00"), ("01T22:00", "02T06:00")),
        ("02T23:00", ("22:00", "06:00"), ("02T22:00", "03T06:00")),
        ("02T12:00", ("06:00", "06:00"), ("02T06:00", "03T06:00")),
    ],
)
def test_a_van_works_the_shift_that_is_running_or_else_the_next(now, shift, expected):
    van = FleetVan(**NORTH, bikes=0, shift_from=shift[0], shift_until=shift[1])
    ends = van.shift(datetime.fromisoformat(f"2025-06-{now}").replace(tzinfo=CLOCK.zone))
    assert tuple(f"{end:%dT%H:%M}" for end in ends) == expected


def test_a_stop_leaves_the_route_once_and_the_next_plan_starts_there(forecaster, planned):
    first, *later = planned.vans[0].stops
    once = reported(planned, forecaster, first["model_station_id"], first["load"])
    assert (once.vans[0].stops, once.vans[0].off_plan) == (later, False)
    assert reported(once, forecaster, first["model_station_id"], first["load"]) == once
    van = next_request(once).vans[0]
    assert (van.station_id, van.bikes) == (first["station_id"], first["load"])
    assert van.next_station_id == later[0]["station_id"]


def test_a_van_that_found_fewer_bikes_is_not_told_to_leave_more_than_it_has(forecaster, planned):
    first, *later = planned.vans[0].stops
    assert max(stop["bikes"] for stop in later) > 1
    van = reported(planned, forecaster, first["model_station_id"], 1).vans[0]
    load = 1
    for stop, before in zip(van.stops, later, strict=True):
        load -= stop["bikes"]
        assert 0 <= load == stop["load"] <= 20
        assert stop["leave_behind"] - stop["bikes"] == before["leave_behind"] - before["bikes"]
    assert van.off_plan


def test_a_stop_or_a_change_made_while_planning_is_not_lost(forecaster, planned):
    routes, (first, *later) = plan(forecaster, next_request(planned)), planned.vans[0].stops
    assert routes["routes"][0]["stops"] == [first, *later]
    stopped = reported(planned, forecaster, first["model_station_id"], first["load"])
    assert stopped.following(routes, planned) == stopped
    van = entered(planned, forecaster, NORTH | {"capacity": 5}).following(routes, planned).vans[0]
    assert (van.capacity, van.stops, van.off_plan) == (5, [], True)


def test_entering_the_fleet_again_keeps_what_a_van_reported_unless_it_is_given(forecaster, planned):
    fleet = reported(planned, forecaster, "105", 7)
    assert entered(fleet, forecaster, {"id": "north", "capacity": 20}) == fleet
    moved = entered(fleet, forecaster, NORTH)
    assert (moved.vans[0].station_id, moved.vans[0].bikes, moved.vans[0].stops, moved.planned_at) == (
        "102",
        7,
        [],
        None,
    )


@pytest.mark.parametrize(
    ("vans", "field"),
    [
        ([NORTH, NORTH], "vans[1].id"),
        ([NORTH | {"bikes": 21}], "vans[0].bikes"),
        ([NORTH | {"station_id": "nowhere"}], "vans[0].station_id"),
        ([NORTH | {"station_id": None}], "vans[0].station_id"),
    ],
)
def test_a_van_that_cannot_be_is_refused_by_field(forecaster, vans, field):
    with pytest.raises(InvalidInputError) as refusal:
        entered(Fleet(), forecaster, *vans)
    assert refusal.value.field == field
