import gc
import shutil
import sqlite3
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from urllib.parse import parse_qsl, quote, urlsplit

import psycopg
import pytest
from sqlalchemy import Column, MetaData, Table, Text

from bikecast.data.system import Station
from bikecast.errors import InvalidInputError, UnavailableError
from bikecast.live.observations import Observations, backends, snapshot, station_ids
from bikecast.model.demand.request import HOURS_BEFORE
from bikecast.model.demand.settings import StateSettings
from bikecast.settings import Settings
from tests.live.observations.reports import SEVEN, TOWN, at, cells, count, everything, send
from tests.postgres import PASSWORD
from tests.servers import free_port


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
        connection.execute("UPDATE bikecast_format SET version = 99")
    for action in (Observations.refresh, send):
        with pytest.raises(UnavailableError, match=r"format 99.*upgrade bikecast"):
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
        "postgresql://me:secret/word@localhost/x",
        "postgresql://me:secret%@localhost/x",
        "postgresql://me:secret@localhost/x?no_such=1",
        "sqlite:///x.sqlite?timout=5",
        "sqlite:///x.sqlite?timeout=long",
    ],
)
def test_a_mistaken_url_is_refused_without_showing_it(url):
    with pytest.raises(InvalidInputError, match="BIKECAST_DATABASE_URL") as raised:
        Observations(url)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("loss", ["deleted", "emptied", "whole folder"])
def test_a_file_that_vanishes_is_not_started_anew(connect, tmp_path, loss):
    file = tmp_path / "store/observations.sqlite"
    running = connect(url := f"sqlite:///{file}")
    send(running, count(departures=1))
    backup = shutil.copy(file, tmp_path / "backup")
    {
        "deleted": file.unlink,
        "emptied": partial(file.write_bytes, b""),
        "whole folder": partial(shutil.rmtree, file.parent),
    }[loss]()
    restarted = [] if loss == "whole folder" else [connect(url)]
    for observations in (running, *restarted):
        for action in (Observations.refresh, send, lambda worker: worker.lease("job", 1)):
            with pytest.raises(UnavailableError, match=r"observations\.sqlite held observations, and is now missing"):
                action(observations)
    assert cells(running) == {(SEVEN, "128"): (1, None)}
    assert not file.exists() or file.read_bytes() == b""
    file.parent.mkdir(exist_ok=True)
    shutil.copy(backup, file)
    send(running, count(arrivals=2))
    assert cells(running) == {(SEVEN, "128"): (1, 2)}


def test_deleting_the_marker_too_starts_with_no_observations(connect, sqlite_url, tmp_path):
    send(connect(sqlite_url), count(departures=1))
    for name in ("observations.sqlite", "observations.sqlite.in-use"):
        (tmp_path / name).unlink()
    send(restarted := connect(sqlite_url), count(arrivals=2))
    assert cells(restarted) == {(SEVEN, "128"): (None, 2)}


def test_tables_that_vanish_from_postgresql_are_not_made_anew(connect, postgres):
    running = connect(url := postgres.new_schema())
    send(running, count(departures=1))
    with psycopg.connect(url) as connection:
        connection.execute("DROP TABLE bikecast_format, bikecast_hours")
    with pytest.raises(UnavailableError, match="tables held observations, and are now gone"):
        send(running, count(departures=2))


@pytest.mark.parametrize(
    "form",
    [
        "postgres://bikecast@127.0.0.1:{closed},127.0.0.1:{port}/postgres?target_session_attrs=read-write&{schema}",
        "postgresql:///postgres?user=bikecast&host={socket}&port={port}&{schema}",
        "postgresql://bikecast@{quoted_socket}:{port}/postgres?{schema}",
        "postgresql+psycopg://bikecast:a%40b@127.0.0.1:{port}/postgres?sslmode=disable&{schema}",
    ],
)
def test_postgresql_is_reached_by_each_of_libpqs_forms(connect, postgres, form):
    usual, socket = postgres.new_schema(), dict(parse_qsl(postgres.socket))
    parts = {"port": socket["port"], "socket": socket["host"], "quoted_socket": quote(socket["host"], safe="")}
    send(connect(form.format(closed=free_port(), schema=urlsplit(usual).query, **parts)), count(departures=1))
    assert cells(connect(usual)) == {(SEVEN, "128"): (1, None)}


@pytest.mark.parametrize(
    "form",
    ["sqlite:///{}?timeout=5", "sqlite+pysqlite:///{}?check_same_thread=false", "sqlite:///file:{}?mode=rwc&uri=true"],
)
def test_sqlites_parameters_are_no_part_of_the_files_name(connect, sqlite_url, tmp_path, form):
    send(connect(form.format(tmp_path / "observations.sqlite")), count(departures=1))
    assert cells(connect(sqlite_url)) == {(SEVEN, "128"): (1, None)}


def test_a_file_that_the_first_release_named_after_its_parameters_is_still_used(connect, sqlite_url, tmp_path):
    send(connect(sqlite_url), count(departures=1))
    (tmp_path / "observations.sqlite").rename(tmp_path / "old.sqlite?timeout=5")
    assert cells(connect(f"sqlite:///{tmp_path}/old.sqlite?timeout=5")) == {(SEVEN, "128"): (1, None)}


def test_sqlites_timeout_is_how_long_a_writer_waits(connect, sqlite_url, tmp_path):
    with closing(sqlite3.connect(tmp_path / "observations.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        started = time.monotonic()
        with pytest.raises(UnavailableError, match="locked"):
            send(connect(f"{sqlite_url}?timeout=0.01"), count(departures=1))
    assert time.monotonic() - started < backends.TURN_SECONDS


def test_another_modules_table_shares_the_transaction(connect, url):
    notes = Table("bikecast_notes", MetaData(), Column("model", Text), Column("note", Text))
    observations = connect(url)
    with observations.reading(TOWN, notes) as scope:
        assert scope is None
    with observations.writing(TOWN, notes) as scope:
        scope.replace(notes, "note", [{"note": "kept"}])
    with suppress(ZeroDivisionError), observations.writing(TOWN, notes) as scope:
        scope.replace(notes, "note", [{"note": "undone"}])
        raise ZeroDivisionError
    with observations.reading(TOWN, notes) as scope:
        assert scope.connection.execute(notes.select()).all() == [("town", "kept")]


def test_memory_stays_flat_as_hours_and_new_ids_are_posted(observations, monkeypatch):
    monkeypatch.setattr(snapshot, "KEPT_HOURS", 5)
    monkeypatch.setattr(station_ids, "_MOST_REMEMBERED", 200)

    def memory_after(hours):
        for hour in hours:
            send(observations, *(count(SEVEN + hour, f"{hour}-{each}", departures=1) for each in range(100)))
        gc.collect()
        ours = tracemalloc.Filter(True, "*/bikecast/live/*")  # pydantic has a bounded cache of strings
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    tracemalloc.start()
    try:
        before, after = memory_after(range(10)), memory_after(range(10, 50))
    finally:
        tracemalloc.stop()
    assert after - before < before / 4
