from datetime import datetime

import pytest

from bikecast.errors import InvalidInputError
from tests.live.observations.reports import CITY, SEVEN, SYSTEM, TOWN, at, cells, count, everything, minute, send, trip

time_of = SYSTEM.clock.time


def test_hours_go_whole_and_another_worker_follows(connect, url):
    writer, reader = connect(url), connect(url)
    rows = [count(SEVEN + hour, departures=hour) for hour in range(4)] + [count(SEVEN + 3, "stray", departures=1)]
    send(writer, *rows, weather=[{"time": at(SEVEN + 3), "wind_kmh": 5}], complete_hours=[at(SEVEN + 3)])
    view = reader.of(TOWN)
    before = view.last_change(SEVEN, SEVEN + 2), view.last_change(SEVEN, SEVEN + 3)
    assert writer.delete(TOWN, start=time_of(SEVEN + 2)).hours == 2
    reader.refresh()
    assert cells(reader) == {(SEVEN, "128"): (0, None), (SEVEN + 1, "128"): (1, None)}
    assert (view.stations(), view.latest_hour(SEVEN + 9), everything(reader).end_hour) == ((), SEVEN + 1, SEVEN + 2)
    assert view.last_change(SEVEN, SEVEN + 2) == before[0]
    assert view.last_change(SEVEN, SEVEN + 3) != before[1]
    assert writer.delete(TOWN, until=time_of(SEVEN + 1)).hours == 1
    assert cells(writer) == {(SEVEN + 1, "128"): (1, None)}


def test_a_station_deleted_from_a_complete_hour_is_unknown_and_not_zero(observations):
    hours = [at(SEVEN), at(SEVEN + 1)]
    send(observations, count(departures=3, renting_share=0.5), count(SEVEN + 1, departures=4), complete_hours=hours)
    assert observations.delete(TOWN, until=time_of(SEVEN + 1), station="128").hours == 1
    assert cells(observations) == {(SEVEN, "094"): (0, 0), (SEVEN + 1, "128"): (4, None)}
    assert (cells(observations, "shares"), everything(observations).complete.tolist()) == ({}, [0, 1])
    assert observations.delete(TOWN, until=time_of(SEVEN + 1), station="128").hours == 0
    assert observations.delete(TOWN, start=time_of(SEVEN), station="misspelt").hours == 0


def test_a_station_goes_with_its_announcement_and_its_trips(connect, url):
    observations, pier = connect(url), {"station_id": "pier", "aliases": ["p"]}
    send(observations, trips=[trip("a", 5, 20, "p")], trips_until=minute(60), stations=[pier])
    receipt = observations.delete(TOWN, station="p")
    assert (receipt.hours, receipt.withdrawn_stations) == (1, ["pier"])
    assert (cells(observations), observations.of(TOWN).stations()) == ({(SEVEN, "094"): (0, 1)}, ())
    send(observations, trips=[trip("a", 5, 20, "128")])
    assert cells(observations) == {(SEVEN, "128"): (1, 0), (SEVEN, "094"): (0, 1)}


@pytest.mark.parametrize(("first", "end"), [(0, 9), (0, 1), (1, 2), (1, 9)])
def test_deleted_trips_stay_deleted_until_they_are_sent_again(connect, url, first, end):
    observations = connect(url)
    trips = [trip("a", 5, 70), trip("b", 65, 130), trip("c", 125, 130), trip("d", 245, 250)]
    send(observations, trips=trips, trips_until=minute(300))
    clean = cells(observations)
    observations.delete(TOWN, time_of(SEVEN + first), time_of(SEVEN + end))
    send(observations, trips_until=minute(360))
    assert cells(observations) == {key: value for key, value in clean.items() if not first <= key[0] - SEVEN < end}
    assert not everything(observations).between(SEVEN + first, SEVEN + end).complete.any()
    send(observations, trips=trips, trips_until=minute(360))
    assert cells(observations) == clean
    assert everything(observations).complete.tolist() == [1] * 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "at least one of"),
        ({"station": ""}, "empty"),
        ({"station": "128.0"}, "is read as station '128'"),
        ({"start": datetime(2018, 10, 1, 7, 30)}, "not on the hour"),
        ({"start": time_of(SEVEN), "until": time_of(SEVEN)}, "later than from"),
        ({"model": CITY, "station": "128"}, "has no stations"),
    ],
)
def test_an_unclear_deletion_is_refused(observations, arguments, cause):
    send(observations, count(departures=1))
    with pytest.raises(InvalidInputError, match=cause):
        observations.delete(**{"model": TOWN} | arguments)
    assert cells(observations) == {(SEVEN, "128"): (1, None)}
