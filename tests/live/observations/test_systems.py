"""One name, trained on one bike system and then on another."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from bikecast.data.simulation import simulate
from bikecast.data.system import Station, System
from tests.live.observations.reports import SEVEN, SYSTEM, TOWN, Version, at, cells, count, minute, send, trip

FORMAT_1 = Path(__file__).parents[2] / "samples/observations-format-1.sqlite"


def stations(ids, latitude):
    return [Station(station_id=id_, latitude=latitude + int(id_) / 5000, longitude=-74) for id_ in ids]


@cache
def totals(seed):
    """A synthetic system's counts, up to two days after SEVEN."""
    return simulate(0, 28, seed, end=SEVEN + 48).data.history


def here():
    return Version("town", stations(["094", "128"], 40))


@pytest.mark.parametrize(
    "other",
    [
        Version("town", stations(["094", "128"], 45)),
        Version("town", [Station(station_id="A"), Station(station_id="B")]),
        Version("town", stations(["094", "128"], 40), System(timezone="America/Chicago")),
    ],
    ids=["the same ids elsewhere", "other ids", "another zone"],
)
def test_another_city_starts_empty_and_a_rollback_finds_its_own(connect, url, other):
    running, first, own_id = connect(url), here(), other.stations[1].station_id
    send(running, trips=[trip("a", 5)], trips_until=minute(60), stations=[{"station_id": "pier"}], model=first)
    assert (cells(running, model=other), running.of(other).stations()) == ({}, ())
    same_trip_id = trip("a", 5, origin=own_id) | {"start_time": at(SEVEN + 1)}
    send(running, trips=[same_trip_id], trips_until=at(SEVEN + 2), model=other)
    for observations in (running, connect(url)):
        assert cells(observations, model=here()) == {(SEVEN, "128"): (1, 0)}
        assert cells(observations, model=other) == {(SEVEN + 1, own_id): (1, 0)}
    assert running.finished("town", 0, SEVEN + 9, other.identity)[1].first_hour == SEVEN + 1


def test_a_system_that_grows_and_changes_keeps_its_observations(observations):
    for step in range(6):
        version = Version("town", stations([str(number) for number in range(step, step + 4)] + ["128"], 40))
        send(observations, count(SEVEN + step, departures=step), model=version)
    assert len(cells(observations, model=version)) == 6


def test_without_stations_the_counts_tell_two_cities_apart(observations):
    first = Version("city", counts=totals(1).between(0, SEVEN))
    send(observations, {"time": at(SEVEN), "departures": 5}, model=first)
    assert cells(observations, model=Version("city", counts=totals(1))) == {(SEVEN, ""): (5, None)}
    assert cells(observations, model=Version("city", counts=totals(2))) == {}


def test_observed_counts_tell_them_apart_where_the_trained_ones_do_not_overlap(observations):
    first, last_week = Version("city", counts=totals(1).between(0, SEVEN - 168)), totals(1).between(SEVEN - 168, SEVEN)
    rows = [
        {"time": at(hour), "departures": float(counts[0, 0])}
        for hour, counts in enumerate(last_week.counts, SEVEN - 168)
    ]
    send(observations, *rows, model=first)
    assert len(cells(observations, model=Version("city", counts=last_week))) == 168
    assert cells(observations, model=Version("city", counts=totals(2).between(SEVEN - 168, SEVEN))) == {}


def test_a_model_of_stations_does_not_take_a_whole_systems_complete_hours(observations):
    send(observations, {"time": at(SEVEN), "departures": 5}, complete_hours=[at(SEVEN)], model=Version("town"))
    assert observations.of(TOWN).latest_hour(SEVEN + 1) is None


def test_a_new_version_has_its_observations_while_the_database_is_away(observations, tmp_path):
    send(observations, count(departures=1), model=here())
    (tmp_path / "observations.sqlite").unlink()
    assert cells(observations, model=Version("town", stations(["094", "128", "129"], 40))) == {
        (SEVEN, "128"): (1, None)
    }


def test_observations_of_format_1_stay_with_the_version_that_claims_them(connect, sqlite_url, tmp_path):
    shutil.copy(FORMAT_1, tmp_path / "observations.sqlite")
    assert cells(connect(sqlite_url), model=Version("town", [Station(station_id="A")], SYSTEM)) == {}
    connect(sqlite_url).claim(here())
    assert cells(connect(sqlite_url), model=Version("town", stations(["094", "128"], 45))) == {}
    assert cells(connect(sqlite_url), model=here())[SEVEN, "128"] == (31, 12)


def test_a_claim_creates_no_database(observations, tmp_path):
    observations.claim(TOWN)
    assert list(tmp_path.iterdir()) == []
