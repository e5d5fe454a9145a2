import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bikecast.data.system import Station
from bikecast.errors import InvalidInputError, UnavailableError
from bikecast.live.observations import Observations, backends, snapshot
from bikecast.model.demand.request import HOURS_BEFORE
from bikecast.model.demand.settings import StateSettings
from bikecast.settings import Settings
from tests.live.observations.reports import SEVEN, TOWN, at, cells, count, everything, send
from tests.postgres import PASSWORD


def test_a_restart_finds_all_that_was_stored(connect, url):
    station = {"station_id": "'); DROP TABLE x; -- é%s", "name": "a\0b 🚲", "latitude": 40.7, "aliases": ["%"]}
    row = count(station_id=station["station_id"], departures=3, returning_share=0)
    weather = [{"time": at(SEVEN), "temperature_c": 17.5}]
    send(connect(url), row, stations=[station], weather=weather, complete_hours=[at(SEVEN)])
    restarted = connect(url)
    assert cells(restarted) == {(SEVEN, station["station_id"]): (3, None)}
    assert cells(restarted, "shares") == {(SEVEN, station["station_id"]): (None, 0)}
    assert restarted.of(TOWN).stations() == (Station(**station),)
    assert (everything(restarted).weather[0, 0], everything(restarted).complete[0]) == (17.5, 1)


def test_a_refresh_takes_in_what_another_worker_wrote_and_only_then_is_there_a_new_revision(connect, url):
    writer, reader = connect(url), connect(url)
    seen = reader.of(TOWN)
    for departures in (1, 2):
        before = seen.revision
        reader.refresh()
        assert seen.revision == before
        send(writer, count(departures=departures))
        reader.refresh()
        assert seen.revision != before
        assert cells(reader) == {(SEVEN, "128"): (departures, None)}


def test_workers_that_write_one_hour_at_once_lose_nothing(connect, url):
    def work(worker):
        observations = connect(url)
        observations.of(TOWN)
        for number in range(worker, 16, 4):
            send(observations, count(station_id=str(number), departures=number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert cells(connect(url)) == {(SEVEN, str(number)): (number, None) for number in range(16)}


def test_one_worker_holds_a_lease_until_it_lets_it_lapse(connect, url):
    workers = [connect(url) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        holds = list(pool.map(lambda worker: worker.lease("sampling", 60), workers))
    assert sorted(holds) == [False, False, True]
    holder, other = workers[holds.index(True)], workers[holds.index(False)]
    assert other.lease("another job", 60)
    assert holder.lease("sampling", 0)
    assert other.lease("sampling", 60)
    assert not holder.lease("sampling", 60)


def test_memory_holds_the_last_counts_and_older_hours_come_from_the_database(connect, url, monkeypatch):
    monkeypatch.setattr(snapshot, "KEPT_HOURS", 3)
    observations = connect(url)
    send(observations, *(count(SEVEN + hour, departures=hour) for hour in range(150)))
    send(observations, weather=[{"time": at(SEVEN + hour), "wind_kmh": 1} for hour in range(150, 160)])
    assert sorted(hour - SEVEN for hour in observations.of(TOWN)._state.hours) == [147, 148, 149, 157, 158, 159]
    assert cells(observations) == {(SEVEN + hour, "128"): (hour, None) for hour in range(150)}


def test_memory_holds_all_that_a_forecast_reads():
    assert StateSettings().window_hours + 24 + HOURS_BEFORE <= snapshot.KEPT_HOURS


@pytest.mark.parametrize("fault", ["away", "frozen"])
def test_without_its_database_a_view_keeps_what_it_knows_and_recovers(connect, postgres, monkeypatch, fault):
    monkeypatch.setattr(backends, "ANSWER_SECONDS", 1)
    observations = connect(postgres.new_schema() + "&connect_timeout=2")
    observations.of(TOWN)
    send(observations, count(departures=1))
    with getattr(postgres, fault)():
        with pytest.raises(UnavailableError, match="database is unavailable") as raised:
            send(observations, count(departures=2))
        with pytest.raises(UnavailableError):
            observations.refresh()
        assert cells(observations) == {(SEVEN, "128"): (1, None)}
    assert PASSWORD not in str(raised.value)
    send(observations, count(arrivals=3))
    assert cells(observations) == {(SEVEN, "128"): (1, 3)}


def test_a_worker_that_starts_without_its_database_catches_up(connect, postgres):
    url = postgres.new_schema()
    send(connect(url), count(departures=1))
    with postgres.away():
        late = connect(url)
        assert cells(late) == {}
    late.refresh()
    assert cells(late) == {(SEVEN, "128"): (1, None)}


@pytest.mark.parametrize("writes_since", [0, 1, 3])
def test_a_running_worker_follows_a_database_that_is_restored(connect, sqlite_url, tmp_path, writes_since):
    running, file = connect(sqlite_url), tmp_path / "observations.sqlite"
    running.of(TOWN)
    send(running, count(departures=1))
    backup = shutil.copy(file, tmp_path / "backup")
    send(running, count(SEVEN + 1, "undone", departures=2))
    backup.replace(file)
    for arrivals in range(writes_since):
        send(connect(sqlite_url), count(station_id="094", arrivals=arrivals))
    running.refresh()
    assert cells(running) == cells(connect(sqlite_url))
    assert (SEVEN + 1, "undone") not in cells(running)


def test_a_newer_format_is_neither_read_nor_written(connect, sqlite_url, tmp_path):
    send(connect(sqlite_url), count(departures=1))
    with closing(sqlite3.connect(tmp_path / "observations.sqlite")) as connection, connection:
        connection.execute("UPDATE bikecast_format SET version = 3")
    for action in (Observations.refresh, send):
        with pytest.raises(UnavailableError, match=r"format 3.*upgrade bikecast"):
            action(connect(sqlite_url))


def test_a_file_that_is_no_database_is_left_alone(connect, sqlite_url, tmp_path):
    (file := tmp_path / "observations.sqlite").write_text("time,departures\n" * 100)
    with pytest.raises(UnavailableError, match="not a database"):
        send(connect(sqlite_url), count(departures=1))
    assert file.read_text() == "time,departures\n" * 100


def test_the_first_write_creates_the_file_whatever_the_store_is_called(connect, tmp_path):
    store = tmp_path / "what? 100%20 #1"
    observations = connect(Settings(store=store).database)
    assert cells(observations) == {}
    assert not store.exists()
    send(observations, count(departures=1))
    assert (store / "observations.sqlite").is_file()


@pytest.mark.parametrize(
    "url",
    [
        "sqlite://",
        "sqlite:///:memory:",
        "mysql://me:secret@localhost/x",
        "secret",
        "postgresql://me:a@secret@localhost/x",
    ],
)
def test_a_mistaken_url_is_refused_without_showing_it(url):
    with pytest.raises(InvalidInputError, match="BIKECAST_DATABASE_URL") as raised:
        Observations(url)
    assert "secret" not in str(raised.value)
