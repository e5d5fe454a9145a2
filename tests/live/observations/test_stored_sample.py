"""Every later release must open what users stored. Add a sample for a new format; never replace one."""

import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import MetaData, NullPool, create_engine

from bikecast.data.system import Station
from bikecast.errors import UnavailableError
from tests.live.observations.reports import (
    SEVEN,
    TOWN,
    Version,
    cells,
    count,
    everything,
    minute,
    sample,
    send,
    stock,
    trip,
)

SAMPLES = Path(__file__).parents[2] / "samples"
FORMAT_1 = SAMPLES / "observations-format-1.sqlite"


def copy_tables(file, url):
    source = create_engine(f"sqlite:///file:{file}?mode=ro&uri=true", poolclass=NullPool)
    target = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    with source.connect() as reading, target.begin() as writing:
        (tables := MetaData()).reflect(reading)
        for table in tables.sorted_tables:
            for column in table.columns:
                column.type = column.type.as_generic()
            table.create(writing)
            for row in reading.execute(table.select()).mappings():
                writing.execute(table.insert(), dict(row))


def check_format_1(observations, arrivals_at_094):
    assert cells(observations) == {
        (SEVEN, "128"): (31, 12),
        (SEVEN, "094"): (5, arrivals_at_094),
        (SEVEN + 1, "128"): (6, None),
    }
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.5, 0.75), (SEVEN + 1, "128"): (0.25, None)}
    assert everything(observations).complete.tolist() == [1, 0.25]
    np.testing.assert_equal(everything(observations).weather[0], [17.5, *[np.nan] * 5, 2])
    assert observations.of(TOWN).stations() == (Station(station_id="7", name="Pier", capacity=9, aliases=("x",)),)
    assert observations.of(TOWN).announced_at() == {"7": 0}


def test_a_database_of_format_1_is_read_and_written(connect, url):
    copy_tables(FORMAT_1, url)
    running = connect(url)
    check_format_1(running, None)
    send(connect(url), count(station_id="094", arrivals=4))
    running.refresh()
    check_format_1(running, 4)
    send(running, trips=[trip("a", 125)], trips_until=minute(180))
    assert cells(connect(url))[SEVEN + 2, "128"] == (1, 0)


def test_a_database_of_format_1_is_read_where_it_cannot_be_written(connect, url):
    copy_tables(FORMAT_1, url)
    read_only = "?mode=ro" if url.startswith("sqlite") else "%20-cdefault_transaction_read_only%3Don"
    observations = connect(url + read_only)
    with pytest.raises(UnavailableError, match=r"read-?only"):
        send(observations, count(departures=1))
    observations.refresh()
    check_format_1(observations, None)


def test_damaged_ids_in_format_1_are_restored_and_the_right_id_wins(connect, sqlite_url, tmp_path):
    nan = np.nan
    # Each position's count, part of the hour, posted share and sampled share. 128.0 was given a share of 0 as a remedy.
    hour = {"128": (30, 1, nan, nan), "128.0": (99, 1, 0, nan), "94.0": (7, 1, nan, nan)}
    planes = np.array(list(hour.values()), "<f4").T[..., None].repeat(2, axis=-1)
    with closing(sqlite3.connect(shutil.copy(FORMAT_1, tmp_path / "observations.sqlite"))) as connection, connection:
        connection.execute("DELETE FROM bikecast_series")
        connection.executemany("INSERT INTO bikecast_series VALUES ('town', ?, ?)", enumerate(hour))
        connection.execute("DELETE FROM bikecast_hours WHERE hour != ?", [SEVEN])
        connection.execute("UPDATE bikecast_hours SET cells = ?", [zlib.compress(planes.tobytes())])
    observations = connect(sqlite_url)
    assert (cells(observations), cells(observations, "shares")) == (
        {(SEVEN, "128"): (30, 30), (SEVEN, "094"): (7, 7)},
        {},
    )
    send(observations, count(station_id="094", departures=8))
    assert cells(observations) == {(SEVEN, "128"): (30, 30), (SEVEN, "094"): (8, 7)}
    assert everything(observations).station_ids == ("094", "128", "7")


def test_a_database_of_format_2_is_read_and_written(connect, url):
    copy_tables(SAMPLES / "observations-format-2.sqlite", url)
    observations = connect(url)
    counts = {(SEVEN, "128"): (31, 12), (SEVEN + 1, "128"): (1, 0), (SEVEN + 1, "094"): (0, 1)}
    assert cells(observations) == counts
    assert cells(observations, "shares")[SEVEN, "128"] == (0.5, 1)
    assert everything(observations).complete.tolist() == [0, 0.5]
    assert everything(observations).weather[0, :2].tolist() == [17.5, 2]
    assert observations.of(TOWN).announced_at() == {"7": SEVEN + 1}
    assert cells(observations, model=Version("town", [Station(station_id="A")])) == {(SEVEN, "A"): (8, None)}

    send(observations, trips=[trip("a", 65, 80)], trips_until=minute(120))
    sample(observations, SEVEN, 2, {"128": (True, False)})
    assert cells(observations) == counts | {(SEVEN + 1, "128"): (2, 0)}
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.5, 0.5)}
    stock(observations, 180, 5)
    stock(observations, 181, 4)
    assert cells(observations)[SEVEN + 3, "128"] == (1, 0)


def test_a_database_of_format_3_is_read_and_written(connect, url, monkeypatch):
    monkeypatch.setattr("bikecast.live.observations.stock_ledger.KEPT_DAYS", 100 * 365)
    copy_tables(SAMPLES / "observations-format-3.sqlite", url)
    observations = connect(url)
    assert cells(observations) == {(SEVEN, "128"): (2, 0), (SEVEN, "094"): (31, 12)}
    assert everything(observations).inferred[0, :, 0].tolist() == [False, True]
    assert cells(observations, "shares")[SEVEN, "128"] == (0.25, 0.25)
    stock(observations, 30, 7)
    assert cells(observations)[SEVEN, "128"] == (3, 0)
