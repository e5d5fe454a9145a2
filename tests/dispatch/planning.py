"""Short ways to ask the simulated town for a plan, and a check that a plan can be driven."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from bikecast.data.simulation import SYSTEM
from bikecast.dispatch.plans.planner import plan
from bikecast.dispatch.plans.request import PlanRequest
from tests.dispatch.asking import MONDAY

IDS = [str(number) for number in range(101, 113)]
DEPOT = {"latitude": 40.002, "longitude": -76.003}
SECOND = timedelta(seconds=1.01)  # times are rounded


def stock(*bikes, capacity=20):
    return [{"station_id": name, "bikes": n, "capacity": capacity} for name, n in zip(IDS, bikes, strict=False)]


LOPSIDED = stock(*[0, 20] * 6)


def at(time):
    return f"{MONDAY}T{time}"


def van(**fields):
    return {"id": "a", "capacity": 20, "station_id": "101", "until": at("09:00")} | fields


def moment(text):
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=SYSTEM.clock.zone)


def planned(forecaster, travel_times=None, **fields):
    """A plan, which is first checked to be one that can be driven."""
    body = {"start": at("06:00"), "stations": LOPSIDED, "vans": [van()]} | fields
    answer = plan(forecaster, PlanRequest.model_validate(body), travel_times=travel_times)
    if body["stations"]:
        assert_can_be_driven(body, answer, forecaster.stations(), travel_times)
    return answer


def stops_of(answer):
    return [stop for route in answer["routes"] for stop in route["stops"]]


def haversine_km(a, b):
    (north, east), (other_north, other_east) = np.radians([a, b])
    chord = np.sin((north - other_north) / 2) ** 2
    chord += np.cos(north) * np.cos(other_north) * np.sin((east - other_east) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(chord))


def assert_can_be_driven(body, answer, known, travel_times=None):
    """Drives the plan through a town where no rider comes, knowing only the request and the answer."""
    pace = {"speed_kmh": 15, "stop_minutes": 3, "minutes_per_bike": 0.5, "minutes_per_battery": 1} | body.get(
        "pace", {}
    )
    depot = body.get("depot")
    rows = {row["station_id"]: row for row in body["stations"]} | ({"depot": depot} if depot else {})
    positions = {station.station_id: (station.latitude, station.longitude) for station in known}
    positions |= {name: (row["latitude"], row["longitude"]) for name, row in rows.items() if "latitude" in row}

    def drive_minutes(origin, destination):
        if origin == destination:
            return 0
        if travel_times and {origin, destination} <= set(ids := travel_times.station_ids):
            given = travel_times.minutes[ids.index(origin), ids.index(destination)]
            if not np.isnan(given):
                return float(given)
        return haversine_km(positions.get(origin, origin), positions[destination]) * 60 / pace["speed_kmh"]

    assert [route["van"] for route in answer["routes"]] == [asked["id"] for asked in body["vans"]]
    for asked, route in zip(body["vans"], answer["routes"], strict=True):
        place = asked.get("station_id") or (asked["latitude"], asked["longitude"])
        free = max(moment(body["start"]), moment(asked.get("from", body["start"])))
        load, broken = asked.get("bikes", 0), asked.get("broken_bikes", 0)
        for stop in route["stops"]:
            arrive, depart = moment(stop["arrive"]), moment(stop["depart"])
            sets_off = arrive - timedelta(minutes=drive_minutes(place, stop["station_id"]))
            work = pace["minutes_per_bike"] * (abs(stop["bikes"]) + abs(stop["broken_bikes"]))
            work += pace["stop_minutes"] + pace["minutes_per_battery"] * stop["batteries"]
            assert sets_off >= free - SECOND
            assert abs(depart - arrive - timedelta(minutes=work)) <= SECOND
            assert depart <= moment(asked["until"]) + SECOND
            for pause in asked.get("breaks", ()):
                assert depart <= moment(pause["from"]) + SECOND or sets_off >= moment(pause["until"]) - SECOND
            place, free, load, broken = stop["station_id"], depart, load - stop["bikes"], broken - stop["broken_bikes"]
            assert (stop["load"], stop["broken_load"]) == (load, broken)
            assert min(load, broken) >= 0
            assert load + broken <= asked["capacity"]
            if place != "depot":
                assert place in asked.get("stations", rows)
                assert stop["bikes"] or stop["broken_bikes"] < 0 or stop["batteries"]
                assert 0 <= stop["leave_behind"] <= rows[place]["capacity"]
        assert sum(stop["batteries"] for stop in route["stops"]) <= asked.get("batteries", 0)
        owes_the_depot = broken or (asked.get("end_at_depot") and place != "depot")
        if "hours" not in body:
            assert bool(route["warning"]) == bool(owes_the_depot)
            assert not (
                owes_the_depot
                and depot
                and route["stops"]
                and (asked.get("end_at_depot") or not asked.get("broken_bikes"))
            )

    added, collected, swapped = Counter(), Counter(), Counter()
    for stop in sorted(stops_of(answer), key=lambda stop: moment(stop["arrive"])):
        name, row = stop["station_id"], rows[stop["station_id"]]
        added[name] += stop["bikes"] + stop["batteries"]
        collected[name] -= min(stop["broken_bikes"], 0)
        swapped[name] += stop["batteries"]
        unusable, flat = row.get("unusable_bikes", 0), row.get("flat_batteries", 0)
        assert collected[name] <= unusable - flat
        assert swapped[name] <= flat
        usable_docks = row.get("capacity", 100_000) - unusable + collected[name] + swapped[name]
        assert 0 <= row.get("bikes", 0) + added[name] <= usable_docks
