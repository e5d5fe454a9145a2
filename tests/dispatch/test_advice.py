from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bikecast.errors import InvalidInputError
from bikecast.model.demand.request import ForecastRequest
from tests.dispatch.asking import MONDAY, ask, given_and_taken, told_of

IDS = [str(number) for number in range(101, 113)]


def stock(*bikes, capacity=20):
    return [{"station_id": name, "bikes": n, "capacity": capacity} for name, n in zip(IDS, bikes, strict=False)]


LOPSIDED = stock(*[0, 20] * 6)


def failures(advice, when="failures_now"):
    return sum(sum(station[when].values()) for station in advice["stations"])


def net_flow(advice):
    """At a station with one dock, nearly all of it fails."""
    (station,) = advice["stations"]
    return station["failures_now"]["returns"] - station["failures_now"]["pickups"] + station["chance_full"][-1]


def test_a_station_holding_its_target_fails_least_and_as_often_as_was_said(forecaster):
    answers = [ask(forecaster, stations=stock(bikes))["stations"][0] for bikes in range(21)]
    (target,) = {answer["target"] for answer in answers}
    totals = [sum(answer["failures_now"].values()) for answer in answers]
    assert totals[target] == pytest.approx(min(totals), abs=0.01)
    assert answers[target]["failures_now"] == pytest.approx(answers[0]["failures_at_target"], abs=0.01)


@pytest.mark.parametrize("minute", [0, 15, 50])
def test_the_part_of_the_hour_that_has_passed_is_not_counted(forecaster, minute):
    mean = forecaster.forecast(ForecastRequest(start=f"{MONDAY}T08:00", hours=2)).mean[:, :, :]
    station = abs(mean[0, :, 1] - mean[0, :, 0]).argmax()
    advice = ask(
        forecaster, f"08:{minute:02}", hours=1, stations=[{"station_id": IDS[station], "bikes": 0, "capacity": 1}]
    )
    departures, arrivals = np.array([1 - minute / 60, minute / 60]) @ mean[:, station]
    assert net_flow(advice) == pytest.approx(arrivals - departures, rel=0.01)
    assert (advice["times"][0], advice["until"]) == tuple(f"{MONDAY}T{h}:{minute:02}:00-04:00" for h in ("08", "09"))
    assert (
        len(advice["times"]) == len(advice["weather"]) == len(advice["stations"][0]["chance_empty"]) == 1 + (minute > 0)
    )


def test_by_default_the_window_starts_at_this_minute(forecaster):
    before = datetime.now(UTC)
    start = datetime.fromisoformat(ask(forecaster, start=None, stations=LOPSIDED)["times"][0])
    assert before - timedelta(minutes=1) < start <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("start", "hours", "until"),
    [
        ("2025-11-02T00:30", 3, "2025-11-02T02:30:00-05:00"),
        ("2026-03-08T01:30", 1, "2026-03-08T03:30:00-04:00"),
        ("2025-06-02T04:10:59Z", 336, "2025-06-16T00:10:00-04:00"),
    ],
)
def test_the_window_lasts_its_hours_whatever_the_clock_does(forecaster, start, hours, until):
    advice = ask(forecaster, start=start, hours=hours, stations=stock(3))
    assert (advice["until"], len(advice["times"])) == (until, hours + 1)


def test_someone_must_act_by_the_hour_in_which_failures_pass_one_half(forecaster):
    stations = ask(forecaster, "00:00", stations=LOPSIDED)["stations"]
    hours = [datetime.fromisoformat(station["act_by"]).hour if station["act_by"] else 24 for station in stations]
    assert len(set(hours)) > 1
    for row, hour in zip(LOPSIDED, hours, strict=True):
        assert hour == 0 or failures(ask(forecaster, "00:00", hours=hour, stations=[row])) <= 0.5
        assert hour == 24 or failures(ask(forecaster, "00:00", hours=hour + 1, stations=[row])) >= 0.5


def test_dearer_failed_returns_lower_the_targets(forecaster):
    light, even, heavy = (
        np.array([s["target"] for s in ask(forecaster, stations=LOPSIDED, failed_return_weight=weight)["stations"]])
        for weight in (0.1, 1, 10)
    )
    assert (light >= even).all()
    assert (even >= heavy).all()
    assert light.sum() > even.sum() > heavy.sum()


def test_rain_and_closures_reach_the_advice(forecaster):
    rain = [{"time": f"{MONDAY}T{hour:02}:00", "precipitation_mm": 4} for hour in range(24)]
    usual, wet = (ask(forecaster, hours=12, stations=LOPSIDED, weather=weather) for weather in ([], rain))
    assert failures(wet) < 0.8 * failures(usual)
    assert (usual["weather"], wet["weather"]) == (["typical"] * 12, ["given"] * 12)
    shut = ask(
        forecaster, hours=12, stations=LOPSIDED, closures=[{"from": f"{MONDAY}T00:00", "until": f"{MONDAY}T23:00"}]
    )
    assert (failures(shut), shut["moves"]) == (0, [])


def test_unusable_bikes_fill_docks_and_serve_nobody(forecaster):
    broken = ask(forecaster, stations=[{"station_id": "101", "bikes": 4, "capacity": 20, "unusable_bikes": 7}])
    assert broken["stations"] == [ask(forecaster, stations=stock(4, capacity=13))["stations"][0] | {"broken_bikes": 7}]


def test_counts_may_have_a_decimal_point_but_no_fraction(forecaster):
    assert ask(forecaster, stations=stock(4.0, capacity=13.0)) == ask(forecaster, stations=stock(4, capacity=13))
    with pytest.raises(ValidationError, match=r"stations\.0\.bikes"):
        ask(forecaster, stations=stock(4.5))


def test_a_capacity_that_is_left_out_is_the_models_unless_the_bikes_show_more(forecaster):
    advice = ask(forecaster, stations=[{"station_id": "101", "bikes": 4}, {"station_id": "102", "bikes": 99}])
    assert [station["usable_docks"] for station in advice["stations"]] == [forecaster.stations()[0].capacity, 99]


def test_the_moves_avoid_what_they_say_and_are_not_ordered_twice(forecaster):
    first = ask(forecaster, stations=LOPSIDED)
    avoided = sum(move["failures_avoided"] for move in first["moves"])
    assert avoided > 20
    for pending in ([move | {"by": None} for move in first["moves"]], first["moves"]):
        second = ask(forecaster, stations=LOPSIDED, pending_moves=pending)
        assert failures(first) - failures(second) == pytest.approx(avoided, rel=0.05 if pending[0]["by"] else 0.001)
        assert sum(move["failures_avoided"] for move in second["moves"]) < 0.05 * avoided


def test_a_van_that_comes_later_avoids_less(forecaster):
    now, later = (ask(forecaster, "07:00", hours=4, stations=LOPSIDED, lead_minutes=lead) for lead in (0, 100))
    assert 0 < sum(m["failures_avoided"] for m in later["moves"]) < sum(m["failures_avoided"] for m in now["moves"])
    assert [s["target"] for s in later["stations"]] == pytest.approx([s["target"] for s in now["stations"]], abs=1)


def test_a_move_that_is_not_worth_the_drive_is_skipped(forecaster):
    move = ask(forecaster, stations=LOPSIDED)["moves"][0]
    source, destination = (LOPSIDED[IDS.index(move[end])] for end in ("from", "to"))
    near, far = (
        ask(
            forecaster,
            stations=[source | {"latitude": 40, "longitude": 0}, destination | {"latitude": north, "longitude": 0}],
        )
        for north in (40.01, 50)
    )
    assert [move["distance_km"] for move in near["moves"]] == [1.11]
    assert far["moves"] == []


def test_a_depot_supplies_an_empty_town_and_relieves_a_full_one(forecaster):
    assert ask(forecaster, stations=stock(*[0] * 12))["moves"] == []
    given, _ = given_and_taken(ask(forecaster, stations=stock(*[0] * 12), depot={"bikes": 45})["moves"])
    _, taken = given_and_taken(
        ask(forecaster, stations=stock(*[20] * 12), depot={"id": "yard", "capacity": 31})["moves"]
    )
    assert (given, taken) == ({"depot": 45}, {"yard": 31})


def test_without_coordinates_there_are_moves_and_distance_is_said_to_be_ignored(forecaster, tmp_path):
    unplaced = told_of(forecaster, [{"station_id": "a"}, {"station_id": "b"}], tmp_path)
    rows = [{"station_id": "a", "bikes": 0, "capacity": 20}, {"station_id": "b", "bikes": 20, "capacity": 20}]
    advice = ask(unplaced, stations=rows)
    assert advice["distance"] == "ignored"
    assert [(move["from"], move["to"], move["distance_km"]) for move in advice["moves"]] == [("b", "a", None)]
    assert [ask(unplaced, stations=s)["distance"] for s in (rows + LOPSIDED, LOPSIDED)] == ["partial", "used"]


def test_an_answer_uses_the_alias_that_was_asked_with(forecaster, tmp_path):
    aliased = told_of(forecaster, [{"station_id": "101", "aliases": ["old"]}], tmp_path)
    (station,) = ask(aliased, stations=[{"station_id": "old", "bikes": 3, "capacity": 20}])["stations"]
    assert station == ask(forecaster, stations=stock(3))["stations"][0] | {"station_id": "old"}


def test_unknown_and_dockless_stations_are_skipped(forecaster):
    advice = ask(forecaster, stations=[{"station_id": "0101", "bikes": 1, "capacity": 9}, *stock(0, capacity=0)])
    assert [(row["station_id"], row["reason"]) for row in advice["skipped"] if row["reason"] != "missing"] == [
        ("0101", "unknown"),
        ("101", "no_docks"),
    ]
    assert advice["stations"] == advice["moves"] == []


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({}, "stations", "no GBFS feed"),
        ({"stations": []}, "stations", "no station matches"),
        ({"stations": [{"station_id": "x", "bikes": 1}]}, "stations", "such as 'x'.*such as '101'"),
        ({"stations": stock(21)}, "stations[0].bikes", "21 bikes"),
        ({"stations": stock(1) * 2}, "stations[1].station_id", "already given"),
        ({"stations": stock(1), "station_status": {}}, "stations", "not both"),
        ({"stations": stock(1), "station_information": {}}, "station_information", "goes with station_status"),
        ({"station_status": {"data": []}}, "station_status", "no list at data.stations"),
        ({"stations": stock(1), "hours": 1, "lead_minutes": 60}, "lead_minutes", "no van can arrive"),
        ({"stations": stock(1), "depot": {"id": "101"}}, "depot.id", "is a station"),
        ({"stations": stock(1), "pending_moves": [{"to": "x", "bikes": 1}]}, "pending_moves[0].to", "not a station"),
        ({"stations": stock(1), "start": "2026-03-08T02:30"}, "start", "never occurs"),
    ],
)
def test_bad_input_names_its_field_and_cause(forecaster, fields, field, cause):
    with pytest.raises(InvalidInputError, match=cause) as error:
        ask(forecaster, **fields)
    assert error.value.field == field


@st.composite
def requests(draw):
    rows = []
    for name in IDS[: draw(st.integers(2, 12))]:
        docks, unusable = draw(st.integers(1, 30)), draw(st.integers(0, 3))
        bikes = draw(st.sampled_from([0, docks]) | st.integers(0, docks))
        rows.append({"station_id": name, "bikes": bikes, "capacity": docks + unusable, "unusable_bikes": unusable})
    start, hours = datetime.fromisoformat(f"{MONDAY}T05:00-04:00") + timedelta(minutes=draw(st.integers(0, 800))), 6
    spare = draw(st.integers(0, 50))
    depot = draw(st.sampled_from([None, {"bikes": spare, "capacity": spare + draw(st.integers(0, 50))}]))
    end = st.sampled_from([None, *(row["station_id"] for row in rows), *(["depot"] if depot else [])])
    due = st.integers(-60, 500).map(lambda minutes: start + timedelta(minutes=minutes))
    van = st.fixed_dictionaries({"from": end, "to": end, "bikes": st.integers(0, 12), "by": st.none() | due})
    return {
        "start": start,
        "hours": hours,
        "stations": rows,
        "depot": depot,
        "pending_moves": draw(st.lists(van, max_size=4)),
        "lead_minutes": draw(st.just(0) | st.integers(0, 359)),
        "max_bikes_moved": draw(st.none() | st.integers(0, 25)),
        "failed_return_weight": draw(st.sampled_from([0.2, 1, 5])),
    }


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(requests())
def test_moves_keep_every_limit(forecaster, request_):
    advice = ask(forecaster, **request_)
    moves, depot, budget = advice["moves"], request_["depot"], request_["max_bikes_moved"]
    places = {s["station_id"]: (s["bikes"], s["capacity"] - s["unusable_bikes"]) for s in request_["stations"]}
    places |= {"depot": (depot["bikes"], depot["capacity"])} if depot else {}
    (given, taken), (leaving, coming) = given_and_taken(moves), given_and_taken(request_["pending_moves"])
    assert {*given, *taken} <= places.keys()
    assert not given.keys() & taken.keys()
    for name, (bikes, docks) in places.items():  # in whatever order the vans come
        assert given[name] <= max(bikes - leaving[name], 0)
        assert taken[name] <= max(docks - bikes - coming[name], 0)
    assert budget is None or given.total() <= budget
    earliest = request_["start"] + timedelta(minutes=request_["lead_minutes"])
    for move in moves:
        assert move["bikes"] > 0
        assert earliest <= datetime.fromisoformat(move["by"]) < datetime.fromisoformat(advice["until"])
        assert move["failures_avoided"] >= 0.2 + 0.05 * (move["distance_km"] or 0)
    avoided = [move["failures_avoided"] for move in moves]
    assert avoided == sorted(avoided, reverse=True)
    for station in advice["stations"]:
        assert 0 <= station["target"] <= station["usable_docks"]
        assert (np.add(station["chance_empty"], station["chance_full"]) <= 1.002).all()


def test_the_failure_that_comes_first_is_named_though_the_other_is_the_larger(forecaster):
    stations = [row for bikes in (0, 20) for row in ask(forecaster, "12:00", stations=stock(*[bikes] * 12))["stations"]]
    early = [row for row in stations if row["act_by"] and row["act_by"] < f"{MONDAY}T14"]
    assert {(row["bikes"], row["fails_first"]) for row in early} == {(0, "pickups"), (20, "returns")}
    assert any(max(row["failures_now"], key=row["failures_now"].get) != row["fails_first"] for row in early)
    assert all((row["act_by"] is None) == (row["fails_first"] is None) for row in stations)
