"""Ids that are neither trained on nor announced."""

import sqlite3
from contextlib import closing

from bikecast.live.observations import snapshot
from tests.live.observations.reports import SEVEN, TOWN, cells, count, everything, send


def listed(observations):
    return [station.station_id for station in observations.of(TOWN).stations()]


def flood(hour, number, prefix="stray"):
    return [count(hour, f"{prefix}-{each}", departures=1) for each in range(number)]


def test_a_flood_of_ids_locks_out_no_station_and_burdens_no_later_hour(observations, tmp_path):
    assert len(send(observations, *flood(SEVEN, 9_999), count(departures=2)).new_stations) == 9_999
    send(observations, *flood(SEVEN + 1, 9_999, "more"))
    later = [count(SEVEN + 2, station_id, departures=3) for station_id in ("094", "opened today", "pier")]
    send(observations, *later, stations=[{"station_id": "pier"}])
    assert everything(observations).station_ids == ("094", "128", "pier", "opened today")
    assert list(cells(observations).values()) == [(2, None)] + [(3, None)] * 3
    with closing(sqlite3.connect(tmp_path / "observations.sqlite")) as connection:
        (size,) = connection.execute("SELECT length(cells) FROM bikecast_hours WHERE hour = ?", [SEVEN + 2]).fetchone()
    assert size < 300


def test_many_new_stations_are_listed_once_they_keep_coming(observations):
    send(observations, *flood(SEVEN, 150))
    assert listed(observations) == []
    send(observations, *flood(SEVEN + 1, 150))
    assert len(listed(observations)) == 150
    assert cells(observations)[SEVEN, "stray-7"] == (1, None)


def test_announcing_one_of_a_flood_brings_back_its_counts(observations):
    send(observations, *flood(SEVEN, 500))
    send(observations, stations=[{"station_id": "stray-7"}])
    assert cells(observations) == {(SEVEN, "stray-7"): (1, None)}


def test_an_id_that_was_sent_once_leaves_the_list_with_its_hour(observations, monkeypatch):
    monkeypatch.setattr(snapshot, "KEPT_HOURS", 3)
    send(observations, count(station_id="misspelt", departures=1))
    assert listed(observations) == ["misspelt"]
    send(observations, *(count(SEVEN + hour, departures=1) for hour in (1, 2, 3)))
    assert listed(observations) == []
