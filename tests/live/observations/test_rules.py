import random
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from pydantic import ValidationError

from bikecast.data.system import Station, System
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS
from bikecast.errors import InvalidInputError, TooLargeError
from tests.live.observations.reports import (
    CITY,
    SEVEN,
    SYSTEM,
    TOWN,
    Version,
    at,
    cells,
    count,
    everything,
    sample,
    send,
)

QUARTER_PAST = "2018-10-01T07:15"


def test_a_row_sent_again_overwrites_only_the_fields_that_it_names(observations):
    send(observations, count(departures=31, arrivals=12, renting_share=0.5))
    send(observations, count(departures=30.0, arrivals=None))
    assert cells(observations) == {(SEVEN, "128"): (30, 12)}
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.5, None)}


@pytest.mark.parametrize(
    ("first", "second"), [("128", "128"), ("094", "old-094"), ("128", "128.0"), ("094", "94"), ("new", "new")]
)
def test_two_counts_for_one_station_and_hour_are_refused(observations, first, second):
    in_utc = {"time": "2018-10-01T11:00Z"}
    with pytest.raises(InvalidInputError, match="rows 0 and 1 both have the departures") as raised:
        send(observations, count(SEVEN, first, departures=30), count(SEVEN, second, departures=4) | in_utc)
    assert raised.value.field == "counts.1"
    assert cells(observations) == {}


def test_a_row_of_departures_and_a_row_of_arrivals_make_one(observations):
    send(observations, count(departures=1), count(arrivals=2))
    assert cells(observations) == {(SEVEN, "128"): (1, 2)}


def test_two_temperatures_for_one_hour_are_refused(observations):
    with pytest.raises(InvalidInputError, match="another temperature_c"):
        send(observations, weather=[{"time": at(SEVEN), "temperature_c": degrees} for degrees in (9, 12)])


def test_a_complete_hour_that_is_sent_again_drops_the_stations_that_it_omits(observations):
    complete = {"complete_hours": [at(SEVEN)]}
    send(observations, count(departures=3), count(station_id="094", departures=5), **complete)
    send(observations, count(departures=4), **complete)
    assert cells(observations) == {(SEVEN, "128"): (4, None)}
    send(observations, count(station_id="094", departures=1), as_of=QUARTER_PAST, **complete)
    assert cells(observations)[SEVEN, "128"] == (4, None)
    send(observations, **complete)
    assert (cells(observations), everything(observations).complete.tolist()) == ({}, [1])


def test_marking_an_hour_complete_in_a_request_of_its_own_keeps_its_counts(observations):
    send(observations, count(departures=3))
    for _ in range(2):
        send(observations, complete_hours=[at(SEVEN)])
    assert cells(observations) == {(SEVEN, "128"): (3, None)}


def test_weather_is_overwritten_field_by_field(observations):
    send(observations, weather=[{"time": at(SEVEN), "temperature_c": 17.5, "condition": "light_rain"}])
    send(observations, weather=[{"time": at(SEVEN), "temperature_c": 18, "wind_kmh": 9, "condition": None}])
    weather = dict(zip(WEATHER_COLUMNS, everything(observations).weather[0], strict=True))
    known = {column: value for column, value in weather.items() if not np.isnan(value)}
    assert known == {"temperature_c": 18, "wind_kmh": 9, "condition": CONDITIONS.index("light_rain")}


@pytest.mark.parametrize("seed", range(3))
def test_late_repeated_and_shuffled_rows_give_what_clean_ones_do(connect, sqlite_url, tmp_path, seed):
    rng = random.Random(seed)
    ids = ("094", "128", "new-b", "new-a")
    rows = [count(SEVEN + hour, name, departures=rng.randrange(9), arrivals=hour) for hour in range(4) for name in ids]
    clean, messy = connect(sqlite_url), connect(f"sqlite:///{tmp_path / 'messy.sqlite'}")
    send(clean, *rows)
    requests = [([row], {}) for row in rows + rng.sample(rows, 4)]
    requests += [([row | {"departures": 0}], {"as_of": QUARTER_PAST}) for row in rows[: len(ids)]]
    for counts, fields in rng.sample(requests, len(requests)):
        send(messy, *counts, **fields)
    assert cells(messy) == cells(clean)
    assert cells(messy, "shares") == {}
    assert messy.of(TOWN).stations() == clean.of(TOWN).stations()


def test_a_running_hour_counts_for_the_part_that_had_passed(observations):
    rows = count(SEVEN - 1, departures=9), count(departures=2, arrivals=1, renting_share=0.5)
    send(observations, *rows, as_of=QUARTER_PAST, complete_hours=[at(SEVEN - 1), at(SEVEN)])
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.125, 0.25)}
    assert everything(observations).complete.tolist() == [1, 0.25]


def test_the_finished_hour_replaces_its_beginning_flow_by_flow(observations):
    send(observations, count(departures=2, arrivals=1), as_of=QUARTER_PAST)
    send(observations, count(departures=11))
    assert cells(observations) == {(SEVEN, "128"): (11, 1)}
    assert cells(observations, "shares") == {(SEVEN, "128"): (None, 0.25)}


def test_a_late_beginning_does_not_make_a_complete_hour_partial(observations):
    send(observations, complete_hours=[at(SEVEN)])
    send(observations, complete_hours=[at(SEVEN)], as_of=QUARTER_PAST)
    assert everything(observations).complete.tolist() == [1]


def test_training_gets_the_stated_shares_and_no_count_of_part_of_an_hour(observations):
    assert observations.finished("town", 0, SEVEN + 1, TOWN.identity)[1].counts.size == 0
    rows = count(SEVEN - 2, departures=8), count(SEVEN - 1, departures=9), count(departures=2, renting_share=0.5)
    send(observations, *rows, as_of=QUARTER_PAST, complete_hours=[at(SEVEN - 1), at(SEVEN)])
    stations, history = observations.finished("town", SEVEN - 1, SEVEN + 1, TOWN.identity)
    assert (stations, history.first_hour) == ((), SEVEN - 1)
    np.testing.assert_equal(history.counts[:, 1, 0], [9, np.nan])
    np.testing.assert_equal(history.shares[:, 1], [[np.nan, np.nan], [0.5, np.nan]])
    assert history.complete.tolist() == [1, 0]


def test_an_hour_that_begins_at_as_of_says_nothing(observations):
    send(observations, count(departures=0), complete_hours=[at(SEVEN)], as_of=at(SEVEN))
    assert observations.of(TOWN).latest_hour(SEVEN + 9) is None


def test_the_latest_hour_is_one_with_counts(observations):
    weather = [{"time": at(SEVEN + 5), "temperature_c": 9}]
    send(observations, count(departures=0), complete_hours=[at(SEVEN + 2)], weather=weather)
    sample(observations, SEVEN + 6, 0, {"128": (True, True)})
    latest = [observations.of(TOWN).latest_hour(SEVEN + before) for before in (0, 1, 2, 3, 9)]
    assert latest == [None, SEVEN, SEVEN, SEVEN + 2, SEVEN + 2]


def test_the_hour_that_occurs_twice_is_told_apart_by_its_offset(observations):
    rows = ({"time": f"2018-11-04T01:00-0{offset}:00", "departures": offset} for offset in (4, 5))
    send(observations, *rows, model=CITY)
    assert everything(observations, CITY).counts[:, 0, 0].tolist() == [4, 5]


def test_a_half_hour_zone_has_its_own_hours(observations):
    pune = Version("pune", system=System(timezone="Asia/Kolkata"))
    send(observations, {"time": "2018-10-01T01:30Z", "departures": 4}, as_of="2018-10-01T07:45", model=pune)
    assert cells(observations, "shares", pune) == {(pune.system.clock.hour(datetime(2018, 10, 1, 7)), ""): (0.75, None)}


@pytest.mark.parametrize("spelling", ["old-094", "94", "94.0", '="094"', " 094"])
def test_an_alias_or_a_damaged_id_corrects_its_station(observations, spelling):
    send(observations, count(station_id="094", departures=1))
    receipt = send(observations, count(station_id=spelling, departures=2))
    assert cells(observations) == {(SEVEN, "094"): (2, None)}
    assert (receipt.counts, receipt.new_stations) == (1, [])


def test_94_is_another_station_than_094_once_it_is_announced(observations):
    rows = count(station_id="094", departures=1), count(station_id="94", departures=2)
    receipt = send(observations, *rows, stations=[{"station_id": "94"}, {"station_id": "128.0", "capacity": 9}])
    assert cells(observations) == {(SEVEN, "094"): (1, None), (SEVEN, "94"): (2, None)}
    assert receipt.new_stations == ["94"]
    assert everything(observations).station_ids == ("094", "128", "94")


def test_an_announcement_overwrites_the_fields_that_it_names(observations):
    receipt = send(observations, stations=[{"station_id": "7", "name": "Pier", "capacity": 9, "aliases": ["x"]}])
    again = send(observations, stations=[{"station_id": "7", "capacity": 12, "name": None}])
    assert observations.of(TOWN).stations() == (Station(station_id="7", name="Pier", capacity=12, aliases=("x",)),)
    assert (receipt.new_stations, again.new_stations) == (["7"], [])


def test_counts_that_came_before_their_alias_was_announced_make_no_second_station(observations):
    send(observations, count(station_id="gbfs-128", departures=5))
    send(observations, count(departures=6), stations=[{"station_id": "128", "aliases": ["gbfs-128"]}])
    assert [station.station_id for station in observations.of(TOWN).stations()] == ["128"]
    assert list(cells(observations).values()) == [(6, None)]


def test_a_posted_share_wins_over_a_sampled_one_in_either_order(observations):
    sample(observations, SEVEN, 0, {"128": (True, True)})
    send(observations, count(renting_share=0), count(SEVEN + 1, renting_share=0))
    sample(observations, SEVEN + 1, 0, {"128": (True, True)})
    assert cells(observations, "shares") == {(SEVEN, "128"): (0, 1), (SEVEN + 1, "128"): (0, 1)}


def test_each_minute_is_sampled_once_in_any_order(observations):
    for minute, has_bike in [(59, True), (0, False), (30, True), (30, False), (0, False), (7, False)]:
        sample(observations, SEVEN, minute, {"128": (has_bike, True)})
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.25, 1)}


@pytest.mark.parametrize("posted_first", [True, False])
def test_posted_weather_wins_over_a_providers_field_by_field(observations, posted_first):
    provided = [{"time": SYSTEM.clock.time(SEVEN), "temperature_c": 5, "precipitation_mm": 2}]
    steps = [
        lambda: send(observations, weather=[{"time": at(SEVEN), "temperature_c": 9}]),
        lambda: observations.add_provided_weather(TOWN, provided),
    ]
    for step in steps if posted_first else reversed(steps):
        step()
    assert everything(observations).weather[0, :2].tolist() == [9, 2]


def test_a_posted_condition_hides_a_providers_rain(observations):
    observations.add_provided_weather(TOWN, [{"time": SYSTEM.clock.time(SEVEN), "precipitation_mm": 2}])
    send(observations, weather=[{"time": at(SEVEN), "condition": "clear"}])
    assert np.isnan(everything(observations).weather[0, WEATHER_COLUMNS.index("precipitation_mm")])


def test_last_change_moves_only_for_the_hours_that_change(observations):
    def changes():
        return [observations.of(TOWN).last_change(hour, hour + 1) for hour in (SEVEN, SEVEN + 1)]

    send(observations, count(departures=1))
    first = changes()
    send(observations, count(departures=1))
    sample(observations, SEVEN + 1, 5, {"128": (True, True)})
    second = changes()
    send(observations, count(departures=2))
    assert first[0] == second[0] != changes()[0]
    assert first[1] != second[1] == changes()[1]


def test_a_station_is_announced_at_the_end_of_the_counts_so_far(observations):
    send(observations, stations=[{"station_id": "early"}])
    later = [{"station_id": "early", "capacity": 9}, {"station_id": "late"}]
    send(observations, count(SEVEN + 5, departures=1), stations=later)
    assert observations.of(TOWN).announced_at() == {"early": 0, "late": SEVEN + 6}


def test_models_keep_their_observations_apart(observations):
    send(observations, count(departures=1))
    send(observations, {"time": at(SEVEN), "departures": 500}, model=CITY)
    assert cells(observations) == {(SEVEN, "128"): (1, None)}
    assert cells(observations, model=CITY) == {(SEVEN, ""): (500, None)}
    assert observations.of(CITY).stations() == ()


def test_an_unfinished_hour_needs_as_of(observations, monkeypatch):
    now = SYSTEM.clock.start(SEVEN) + 1800
    monkeypatch.setattr(time, "time", lambda: now)
    for fields in ({"counts": [count(departures=1)]}, {"complete_hours": [at(SEVEN)]}):
        with pytest.raises(InvalidInputError, match=r"is not over.*as_of"):
            send(observations, **fields)
    send(observations, count(departures=1), as_of=datetime.fromtimestamp(now, UTC).isoformat())
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.5, None)}


@pytest.mark.parametrize(
    ("row", "fields", "field", "cause"),
    [
        ({"time": "2018-10-01T07:30"}, {}, "counts.1.time", "not on the hour"),
        ({"time": "2018-03-11T02:00"}, {}, "counts.1.time", "never occurs"),
        ({"time": "2018-11-04T01:00"}, {}, "counts.1.time", "occurs twice"),
        ({}, {"complete_hours": ["2018-11-04T01:00"]}, "complete_hours.0", "occurs twice"),
        ({}, {"weather": [{"time": "2018-11-04T01:00"}]}, "weather.0.time", "occurs twice"),
        ({"time": "1999-10-01T07:00"}, {}, "counts.1.time", "outside the years"),
        ({"time": "2099-10-01T07:00"}, {}, "counts.1.time", "begins after now"),
        ({"time": at(SEVEN + 1)}, {"as_of": QUARTER_PAST}, "counts.1.time", "begins after `as_of`"),
        ({"station_id": None}, {}, "counts.1.station_id", "each count needs one"),
        ({}, {"as_of": "2099-10-01T07:15"}, "as_of", "in the future"),
        ({}, {"weather": [{"time": QUARTER_PAST}]}, "weather.0.time", "not on the hour"),
        ({}, {"complete_hours": [QUARTER_PAST]}, "complete_hours.0", "not on the hour"),
        ({}, {"model": CITY}, "counts.0.station_id", "has no stations"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_stored(observations, row, fields, field, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        send(observations, count(departures=1), count(station_id="094", departures=1) | row, **fields)
    assert raised.value.field == field
    assert cells(observations) == cells(observations, model=CITY) == {}


@pytest.mark.parametrize(
    "row",
    [
        *({"departures": value} for value in (-1, 1.5, float("nan"), "3", True, 1e30)),
        *({"station_id": value} for value in (128, "", "a\0b", "x" * 201)),
        {"renting_share": 1.1},
        {"departurs": 1},
    ],
)
def test_a_value_that_cannot_be_right_is_refused(observations, row):
    with pytest.raises(ValidationError, match=next(iter(row))):
        send(observations, count() | row)


def test_too_many_stations_are_refused_whole(observations):
    with pytest.raises(TooLargeError, match="10,001 stations"):
        send(observations, *(count(station_id=str(number), departures=1) for number in range(10_001)))
    assert observations.of(TOWN).stations() == ()
