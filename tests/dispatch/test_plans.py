from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bikecast.dispatch.plans.travel import TravelTimes
from bikecast.errors import InvalidInputError
from tests.dispatch.asking import ask, told_of
from tests.dispatch.planning import DEPOT, IDS, LOPSIDED, at, moment, planned, stock, stops_of, van


def net_bikes(answer):
    added = Counter()
    for stop in stops_of(answer):
        added[stop["station_id"]] += stop["bikes"]
    return added


def failures_after(forecaster, answer, start="06:00"):
    """What `rebalance` expects over a day, with the plan's stops as pending moves."""
    moves = [
        {"to" if stop["bikes"] > 0 else "from": stop["station_id"], "bikes": abs(stop["bikes"]), "by": stop["arrive"]}
        for stop in stops_of(answer)
    ]
    stations = ask(forecaster, start, stations=LOPSIDED, pending_moves=moves)["stations"]
    return sum(sum(station["failures_now"].values()) for station in stations)


def test_a_plan_avoids_about_what_it_says_and_is_the_same_each_time(forecaster):
    answer = planned(forecaster)
    avoided = failures_after(forecaster, {"routes": []}) - failures_after(forecaster, answer)
    assert avoided > 40
    assert answer["failures_avoided"] == pytest.approx(avoided, rel=0.05)
    assert answer["failures_avoided"] == pytest.approx(sum(s["failures_avoided"] for s in stops_of(answer)), abs=0.1)
    assert planned(forecaster) == answer


def test_a_whole_night_is_planned_in_one_go(forecaster):
    slow = {"start": at("00:00"), "pace": {"speed_kmh": 3, "stop_minutes": 10}}
    night = planned(forecaster, **slow, vans=[van(capacity=6, until=at("06:00"))])
    first_hour = planned(forecaster, **slow, vans=[van(capacity=6, until=at("06:00"))], hours=1)
    assert moment(stops_of(night)[-1]["arrive"]) > moment(at("05:00"))
    assert 0 < len(stops_of(first_hour)) < 5
    assert stops_of(first_hour) == stops_of(night)[: len(stops_of(first_hour))]
    assert failures_after(forecaster, night, "00:00") < failures_after(forecaster, first_hour, "00:00") - 20


def test_every_van_has_a_route_and_one_with_no_time_an_empty_one(forecaster):
    vans = [
        van(),
        van(id="late", until=at("06:00")),
        van(id="over", until=at("05:00")),
        van(id="brief", until=at("06:02")),
    ]
    assert [bool(route["stops"]) for route in planned(forecaster, vans=vans)["routes"]] == [True, False, False, False]
    assert stops_of(planned(forecaster, vans=vans[1:3])) == []


def test_vans_do_not_chase_the_same_bikes(forecaster):
    night = {"start": at("01:00"), "stations": stock(12, 0, 0, 0, capacity=12)}
    answer = planned(forecaster, **night, vans=[van(id=name, until=at("02:00")) for name in "abc"])
    assert -12 <= net_bikes(answer)["101"] < 0


def test_a_van_serves_only_its_own_stations(forecaster):
    answer = planned(forecaster, vans=[van(stations=IDS[:4]), van(id="b", stations=IDS[4:])])
    assert all(route["stops"] for route in answer["routes"])


def test_a_van_may_start_anywhere_and_later(forecaster):
    lost = {"id": "a", "capacity": 9, "latitude": 40.3, "longitude": -76, "from": at("06:30:30"), "until": at("12:00")}
    assert moment(stops_of(planned(forecaster, vans=[lost]))[0]["arrive"]) > moment(at("08:30"))
    assert stops_of(planned(forecaster, stations=LOPSIDED[1:]))


def test_work_goes_on_after_a_break(forecaster):
    pause = {"from": at("06:20"), "until": at("07:05")}
    arrivals = [moment(stop["arrive"]) for stop in stops_of(planned(forecaster, vans=[van(breaks=[pause])]))]
    assert arrivals[0] < moment(pause["from"]) < moment(pause["until"]) <= arrivals[-1]


def test_a_van_ends_at_the_depot_or_says_that_it_cannot(forecaster):
    vans = [van(end_at_depot=True), van(id="b", end_at_depot=True, until=at("06:01"))]
    home, stranded = planned(forecaster, vans=vans, depot=DEPOT)["routes"]
    assert (home["stops"][-1]["station_id"], home["warning"]) == ("depot", None)
    assert (stranded["stops"], stranded["warning"]) == ([], "it cannot reach the depot before its shift ends")


def test_a_depot_supplies_an_empty_town_and_relieves_a_full_one(forecaster):
    night = {"start": at("02:00"), "vans": [van(until=at("05:00"))]}
    assert stops_of(planned(forecaster, **night, stations=stock(*[0] * 12))) == []
    assert (
        net_bikes(planned(forecaster, **night, stations=stock(*[0] * 12), depot=DEPOT | {"bikes": 45}))["depot"] == -45
    )
    assert (
        net_bikes(planned(forecaster, **night, stations=stock(*[20] * 12), depot=DEPOT | {"capacity": 31}))["depot"]
        == 31
    )


def test_no_stop_is_made_that_is_not_worth_its_drive(forecaster):
    assert stops_of(planned(forecaster, costs={"per_stop": 100})) == []
    usual, dear = (stops_of(planned(forecaster, costs={"per_minute": cost})) for cost in (0.01, 0.4))
    assert 0 < len(dear) < len(usual)
    visited = usual[1]["station_id"]
    moved = [row | {"latitude": 40.1, "longitude": -76} if row["station_id"] == visited else row for row in LOPSIDED]
    assert visited not in net_bikes(planned(forecaster, stations=moved, costs={"per_minute": 0.4}))


def test_with_little_changed_a_van_keeps_its_next_stop(forecaster):
    random, kept = np.random.default_rng(0), 0
    for _ in range(20):
        bikes = random.integers(0, 21, 12)
        first = stops_of(planned(forecaster, stations=stock(*bikes.tolist()), vans=[van(bikes=8)], hours=1))[0]
        bikes = (bikes + random.choice([-1, 0, 0, 0, 1], 12)).clip(0, 20)
        heading = van(bikes=8, next_station_id=first["station_id"])
        again = planned(forecaster, start=at("06:02"), stations=stock(*bikes.tolist()), vans=[heading], hours=1)
        kept += stops_of(again)[0]["station_id"] == first["station_id"]
    assert kept == 20


def test_a_van_leaves_a_heading_that_has_lost_its_point(forecaster):
    rules = [{"station_id": "105", "weight": 0}]
    answer = planned(forecaster, vans=[van(next_station_id="105")], station_rules=rules)
    assert stops_of(answer)[0]["station_id"] != "105"


def test_the_operator_s_matrix_may_be_one_way_and_partial(forecaster):
    ring = np.full((4, 4), 200, np.float32)
    ring[[0, 1, 2, 3], [1, 2, 3, 0]] = 2
    stops = stops_of(planned(forecaster, TravelTimes(tuple(IDS[:4]), ring), stations=stock(20, 0, 20, 0)))
    visits = [IDS.index(stop["station_id"]) for stop in stops]
    assert len(visits) >= 4
    assert set(np.diff(visits) % 4) <= {0, 1}
    assert len(net_bikes(planned(forecaster, TravelTimes(tuple(IDS[:4]), ring)))) > 4


def test_stations_without_positions_need_travel_times(forecaster, tmp_path):
    unplaced = told_of(forecaster, [{"station_id": "x"}, {"station_id": "y"}], tmp_path)
    rows = [{"station_id": "x", "bikes": 20, "capacity": 20}, {"station_id": "y", "bikes": 0, "capacity": 20}]
    assert planned(unplaced, stations=rows + LOPSIDED)["unrouted"] == ["x", "y"]
    with pytest.raises(InvalidInputError, match="no position"):
        planned(unplaced, stations=rows, vans=[van(station_id="x")])
    times = TravelTimes(("x", "y"), np.array([[0, 5], [9, 0]], np.float32))
    assert net_bikes(planned(unplaced, times, stations=rows, vans=[van(station_id="x")]))["y"] > 0


def busiest(forecaster):
    """The station that fails most when it is small."""
    stations = ask(forecaster, stations=stock(*[2] * 12, capacity=4))["stations"]
    return max(stations, key=lambda station: sum(station["failures_now"].values()))["station_id"]


def test_broken_bikes_go_to_the_depot_in_as_many_loads_as_it_takes(forecaster):
    choked = [{"station_id": busiest(forecaster), "bikes": 5, "capacity": 42, "unusable_bikes": 35}]
    answer = planned(
        forecaster, start=at("03:00"), stations=choked, depot=DEPOT, vans=[van(capacity=12, until=at("06:00"))]
    )
    collected = -sum(stop["broken_bikes"] for stop in stops_of(answer) if stop["station_id"] != "depot")
    assert collected > 12
    assert answer["failures_avoided"] > 5
    assert stops_of(answer)[-1]["broken_load"] == 0
    assert not any(stop["broken_bikes"] for stop in stops_of(planned(forecaster, stations=choked)))


def test_a_broken_bike_that_is_in_nobody_s_way_stays(forecaster):
    roomy = [{"station_id": "101", "bikes": 200, "capacity": 400, "unusable_bikes": 2}]
    assert stops_of(planned(forecaster, stations=roomy, depot=DEPOT)) == []


@pytest.mark.parametrize("batteries", [0, 3, 50])
def test_flat_batteries_are_swapped_as_far_as_the_spares_go(forecaster, batteries):
    flat = [{"station_id": busiest(forecaster), "bikes": 0, "capacity": 12, "unusable_bikes": 10, "flat_batteries": 10}]
    stops = stops_of(planned(forecaster, stations=flat, vans=[van(batteries=batteries)]))
    assert sum(stop["batteries"] for stop in stops) == min(batteries, 10)


def gbfs(rows, **fields):
    return {
        "data": {
            "stations": [
                {"is_installed": True, "is_renting": True, "is_returning": True} | row | fields for row in rows
            ]
        }
    }


def test_broken_bikes_are_read_from_gbfs(forecaster):
    name = busiest(forecaster)
    status = gbfs([{"station_id": name, "num_bikes_available": 5, "num_bikes_disabled": 35, "num_docks_available": 2}])
    listed = [{"station_id": name, "bikes": 5, "capacity": 42, "unusable_bikes": 35}]
    from_gbfs = planned(forecaster, stations=None, station_status=status, depot=DEPOT)
    assert from_gbfs["routes"] == planned(forecaster, stations=listed, depot=DEPOT)["routes"]
    assert stops_of(from_gbfs)[0]["broken_bikes"] < 0


def test_a_system_that_is_shut_for_the_night_is_planned_for_its_opening(forecaster):
    rows = [
        {"station_id": row["station_id"], "num_bikes_available": row["bikes"], "num_docks_available": 20 - row["bikes"]}
        for row in LOPSIDED
    ]
    night = {
        "start": at("01:00"),
        "vans": [van(until=at("05:00"))],
        "closures": [{"from": at("01:00"), "until": at("05:00")}],
    }
    shut = planned(forecaster, **night, stations=None, station_status=gbfs(rows, is_renting=False))
    assert shut["system_shut"]
    assert shut["failures_avoided"] > 30
    assert shut["routes"] == planned(forecaster, **night)["routes"]


def test_a_heavy_station_is_served_when_time_is_short(forecaster):
    brief = [van(bikes=20, until=at("06:25"))]
    passed_over = next(name for name in IDS[::2] if name not in net_bikes(planned(forecaster, vans=brief)))
    assert (
        net_bikes(planned(forecaster, vans=brief, station_rules=[{"station_id": passed_over, "weight": 100}]))[
            passed_over
        ]
        > 0
    )


def test_a_contract_s_least_and_most_stock_are_reached_and_kept(forecaster):
    rules = [
        {"station_id": "101", "min_bikes": 18},
        {"station_id": "102", "max_bikes": 2},
        {"station_id": "103", "max_bikes": 1},
        {"station_id": "104", "min_bikes": 20},
    ]
    added = net_bikes(planned(forecaster, start=at("01:00"), vans=[van(until=at("04:00"))], station_rules=rules))
    assert added["101"] >= 18
    assert added["102"] <= -18
    assert added["103"] <= 1
    assert added["104"] >= 0


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"vans": [van(bikes=21)]}, "vans[0].bikes", "21 bikes in a capacity of 20"),
        ({"vans": [van(bikes=15, broken_bikes=6)]}, "vans[0].bikes", "21 bikes"),
        ({"vans": [van(), van()]}, "vans[1].id", "repeats vans"),
        ({"vans": [van(station_id="x")]}, "vans[0].station_id", "not a station"),
        ({"vans": [van(station_id=None)]}, "vans[0].station_id", "or latitude and longitude"),
        ({"vans": [van(stations=["101", "x"])]}, "vans[0].stations[1]", "not a station"),
        ({"vans": [van(next_station_id="x")]}, "vans[0].next_station_id", "not a station"),
        ({"vans": [van(end_at_depot=True)]}, "vans[0].end_at_depot", "there is none"),
        ({"vans": [van(until="2026-03-08T02:30")]}, "vans[0].until", "never occurs"),
        ({"vans": [van(breaks=[{"from": at("08:00"), "until": at("07:00")}])]}, "vans[0].breaks[0].until", "must end"),
        ({"depot": {"bikes": 5}}, "depot", "a position"),
        ({"station_rules": [{"station_id": "x"}]}, "station_rules[0].station_id", "not a station"),
        ({"station_rules": [{"station_id": "101"}] * 2}, "station_rules[1].station_id", "repeats"),
    ],
)
def test_bad_input_names_its_field_and_cause(forecaster, fields, field, cause):
    with pytest.raises(InvalidInputError, match=cause) as error:
        planned(forecaster, **fields)
    assert error.value.field == field


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"vans": [van(capacity=0)]}, r"vans\.0\.capacity"),
        ({"pace": {"speed_kmh": 0}}, r"pace\.speed_kmh"),
        ({"pace": {"stop_minutes": float("nan")}}, r"pace\.stop_minutes"),
        ({"station_rules": [{"station_id": "101", "min_bikes": 5, "max_bikes": 4}]}, r"station_rules\.0"),
    ],
)
def test_values_out_of_range_are_refused(forecaster, fields, field):
    with pytest.raises(ValidationError, match=field):
        planned(forecaster, **fields)


def test_a_stock_with_no_usable_station_gives_empty_routes(forecaster):
    answer = planned(forecaster, stations=stock(0, capacity=0), depot=DEPOT, vans=[van(), van(id="b", broken_bikes=2)])
    assert [[stop["station_id"] for stop in route["stops"]] for route in answer["routes"]] == [[], ["depot"]]


@st.composite
def requests(draw):
    start = moment(at("00:00")) + timedelta(seconds=draw(st.integers(0, 86_000)))

    def time(first, last):
        return (start + timedelta(minutes=draw(st.integers(first, last)))).isoformat()

    rows = []
    for name in IDS[: draw(st.integers(2, 12))]:
        docks, unusable = draw(st.integers(1, 30)), draw(st.sampled_from([0, 0, 1, 9]))
        bikes, flat = draw(st.sampled_from([0, docks]) | st.integers(0, docks)), draw(st.integers(0, unusable))
        counts = {"bikes": bikes, "capacity": docks + unusable, "unusable_bikes": unusable, "flat_batteries": flat}
        rows.append({"station_id": name, **counts})
    names, spare = [row["station_id"] for row in rows], draw(st.integers(0, 30))
    depot = draw(st.sampled_from([None, DEPOT | {"bikes": spare, "capacity": spare + draw(st.integers(0, 30))}]))
    vans = []
    for number in range(draw(st.integers(1, 3))):
        capacity = draw(st.sampled_from([1, 5, 20, 45]))
        bikes = draw(st.integers(0, capacity))
        pauses = [draw(st.integers(0, 250)) for _ in range(draw(st.integers(0, 2)))]
        vans.append(
            {
                "id": str(number),
                "capacity": capacity,
                "bikes": bikes,
                "broken_bikes": draw(st.just(0) | st.integers(0, capacity - bikes)),
                "batteries": draw(st.integers(0, 12)),
                "station_id": draw(st.sampled_from(names + ["depot"] * bool(depot))),
                "next_station_id": draw(st.sampled_from([None, *names])),
                "stations": draw(st.just(names) | st.lists(st.sampled_from(names))),
                "from": time(-10, 70),
                "until": time(0, 300),
                "breaks": [{"from": time(begin, begin), "until": time(begin + 1, begin + 60)} for begin in pauses],
                "end_at_depot": bool(depot) and draw(st.booleans()),
            }
        )
    pace = {
        "speed_kmh": draw(st.sampled_from([1.5, 5, 15, 60])),
        "stop_minutes": draw(st.sampled_from([0, 3, 12])),
        "minutes_per_bike": draw(st.sampled_from([0, 0.5, 2])),
    }
    rules = [{"station_id": "101", "min_bikes": draw(st.integers(0, 9)), "max_bikes": draw(st.integers(9, 40))}]
    body = {
        "start": start.isoformat(),
        "stations": rows,
        "depot": depot,
        "vans": vans,
        "pace": pace,
        "station_rules": rules,
    }
    random, size = np.random.default_rng(draw(st.integers(0, 99))), len(names) + 1
    minutes = np.where(random.random((size, size)) < 0.2, np.nan, random.exponential(20, (size, size)))
    return body, draw(st.sampled_from([None, TravelTimes((*names, "depot"), minutes.astype(np.float32))]))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(requests())
def test_every_plan_can_be_driven(forecaster, asked):
    body, travel_times = asked
    planned(forecaster, travel_times, **body)
