import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from pydantic import ValidationError

from bikecast.errors import InvalidInputError
from bikecast.live.observations.trip_ledger import KEPT_DAYS
from tests.live.observations.reports import CITY, SEVEN, TOWN, at, cells, count, everything, minute, send, trip

NINE = minute(120)


def complete(observations, model=TOWN):
    history = everything(observations, model)
    return {hour: part for hour, part in enumerate(history.complete.tolist(), history.first_hour) if part}


def test_each_end_of_a_trip_counts_in_its_own_hour(connect, url):
    receipt = send(connect(url), trips=[trip("a", 5, 20), trip("b", 50, 70), trip("c", 55)], trips_until=minute(180))
    restarted = connect(url)
    assert cells(restarted) == {(SEVEN, "128"): (3, 0), (SEVEN, "094"): (0, 1), (SEVEN + 1, "094"): (0, 1)}
    assert complete(restarted) == {SEVEN: 1, SEVEN + 1: 1, SEVEN + 2: 1}
    assert (receipt.trips, receipt.dropped_trips, receipt.new_stations) == (3, {}, [])


@pytest.mark.parametrize("seed", range(4))
def test_any_order_repeats_and_late_copies_give_the_true_counts(observations, seed):
    rng = random.Random(seed)
    trips, truth = [], Counter()
    for number in range(60):
        start, ids = rng.randrange(600), rng.sample(["094", "128"], 2)
        end = start + rng.randrange(1, 90)
        trips += [trip(number, start, end, *ids)] * 2 + [trip(number, start, None, ids[0], None)]
        truth.update([(SEVEN + start // 60, ids[0], 0), (SEVEN + end // 60, ids[1], 1)])
    rng.shuffle(trips)
    for first in range(0, len(trips), 15):
        until = rng.choice([None, minute(rng.randrange(700))])
        send(observations, trips=trips[first : first + 20], trips_until=until)
    send(observations, trips_until=minute(720))
    assert cells(observations) == {(h, id_): (truth[h, id_, 0], truth[h, id_, 1]) for h, id_, _ in truth}
    assert complete(observations) == dict.fromkeys(range(min(truth)[0], SEVEN + 12), 1)


def test_a_corrected_trip_leaves_its_old_hour_and_station(observations):
    send(observations, trips=[trip("a", 5, 20, "typo")], trips_until=NINE)
    assert [station.station_id for station in observations.of(TOWN).stations()] == ["typo"]
    send(observations, trips=[trip("a", 65, 80, "128.0", "old-094")])
    assert cells(observations) == {(SEVEN + 1, "128"): (1, 0), (SEVEN + 1, "094"): (0, 1)}
    assert observations.of(TOWN).stations() == ()


def test_the_running_hour_counts_as_far_as_trips_until(observations):
    send(observations, trips=[trip("a", 5, 10), trip("b", 20), trip("c", 70, 80)], trips_until=minute(15))
    assert cells(observations) == {(SEVEN, "128"): (1, 0), (SEVEN, "094"): (0, 1)}
    assert cells(observations, "shares")[SEVEN, "128"] == (0.25, 0.25)
    assert observations.of(TOWN).latest_hour(SEVEN + 9) == SEVEN
    send(observations, trips_until=minute(30))
    assert (cells(observations)[SEVEN, "128"], complete(observations)) == ((2, 0), {SEVEN: 0.5})
    send(observations, trips_until=minute(15))
    assert complete(observations) == {SEVEN: 0.5}


def test_without_trips_until_hours_count_up_to_the_latest_start_and_gaps_stay_unknown(observations):
    send(observations, trips=[trip("a", 5, 10), trip("b", 30, 40)])
    send(observations, trips=[trip("c", 150, 400)])
    assert complete(observations) == {SEVEN: 1, SEVEN + 2: pytest.approx(0.5, abs=0.001)}
    assert cells(observations) == {(SEVEN, "128"): (2, 0), (SEVEN, "094"): (0, 2), (SEVEN + 2, "128"): (1, 0)}


def test_no_hour_is_complete_before_the_first_trip_nor_after_a_misdated_one(observations):
    send(observations, trips_until=minute(0))
    assert complete(observations) == {}
    a_year = 365 * 24
    send(observations, trips=[trip("misdated", -60 * a_year), trip("a", 65)], trips_until=NINE)
    assert complete(observations) == {SEVEN - a_year: 1, SEVEN + 1: 1}


def test_trips_are_cleaned_as_on_import(observations):
    false_start = trip("false start", 5, 5.5, "128", "128.0")
    trips = [trip("backwards", 30, 20), false_start, trip("round", 5, 6, "128", "128"), trip("free", 5, 9, "", "128")]
    trips += [trip("undated", 5) | {"start_time": "1970-01-01T00:00"}, trip("away", 5, 9, "128", "another city's")]
    send(observations, trips=[trip("false start", 5)], trips_until=NINE)
    receipt = send(observations, trips=trips)
    send(observations, trips=[trip("false start", 5)])
    assert cells(observations) == {(SEVEN, "128"): (2, 2)}
    assert receipt.dropped_trips == {
        "it ends before it starts": 1,
        "a false start, back within a minute": 1,
        "it starts outside the years 2000 to 2100": 1,
    }


def test_a_trip_across_the_autumn_change_of_clocks_ends_after_it_starts(observations):
    night = trip("a", 0, 0) | {"start_time": "2018-11-04T01:50", "end_time": "2018-11-04T01:10"}
    send(observations, trips=[night], trips_until="2018-11-04T03:00")
    (departure, _), (arrival, _) = sorted(cells(observations))
    assert (at(departure), at(arrival)) == ("2018-11-04T01:00:00-04:00", "2018-11-04T01:00:00-05:00")


def test_a_model_of_a_whole_system_counts_trips_with_or_without_stations(observations):
    trips = [trip("a", 5, 20), trip("b", 5, 20, None, None)]
    assert send(observations, trips=trips, trips_until=minute(60), model=CITY).new_stations == []
    assert cells(observations, model=CITY) == {(SEVEN, ""): (2, 2)}


@pytest.mark.parametrize("counts_first", [True, False])
def test_a_posted_count_replaces_the_trips_unless_they_cover_more_of_the_hour(observations, counts_first):
    counts = {"counts": [count(departures=9), count(SEVEN + 1, departures=9)], "as_of": minute(75)}
    trips = {"trips": [trip("a", 5, 20), trip("b", 65, 80)], "trips_until": NINE}
    for request in (counts, trips) if counts_first else (trips, counts):
        send(observations, **request)
    assert cells(observations) == {
        (SEVEN, "128"): (9, 0),
        (SEVEN, "094"): (0, 1),
        (SEVEN + 1, "128"): (1, 0),
        (SEVEN + 1, "094"): (0, 1),
    }


@pytest.mark.parametrize("field", ["member_casual", "user_id", "birth_year", "start_lat"])
def test_nothing_about_a_rider_is_accepted(observations, field):
    with pytest.raises(ValidationError, match=field):
        send(observations, trips=[trip("a", 5) | {field: "x"}])


def test_a_trips_id_is_not_kept(observations, tmp_path):
    send(observations, trips=[trip("ride-of-member-4711", 5, 20)], trips_until=NINE)
    assert b"member-4711" not in (tmp_path / "observations.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"trips": [trip("a", 5), trip("b", 5) | {"start_time": "2099-01-01T00:00"}]}, "trips.1.start_time"),
        ({"trips": [trip("a", 5)], "trips_until": "2099-01-01T00:00"}, "trips_until"),
    ],
)
def test_a_future_moment_is_refused(observations, fields, field):
    with pytest.raises(InvalidInputError, match="in the future") as raised:
        send(observations, **fields)
    assert (raised.value.field, cells(observations)) == (field, {})


def test_old_trips_are_forgotten_but_their_counts_stay_and_are_not_doubled(observations, tmp_path, monkeypatch):
    for day in range(2 * KEPT_DAYS):
        now = datetime.fromisoformat(at(SEVEN + 2)) + timedelta(days=day)
        monkeypatch.setattr(time, "time", now.timestamp)
        send(observations, trips=[trip(day, 1440 * day + 5, 1440 * day + 20)], trips_until=now.isoformat())
    with closing(sqlite3.connect(tmp_path / "observations.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM bikecast_trips").fetchone() == (KEPT_DAYS + 1,)
    before = cells(observations)
    receipt = send(observations, trips=[trip(day, 1440 * day + 5, 1440 * day + 20) for day in range(2 * KEPT_DAYS)])
    assert list(receipt.dropped_trips.values()) == [KEPT_DAYS - 1]
    assert cells(observations) == before
    assert len(before) == 4 * KEPT_DAYS
