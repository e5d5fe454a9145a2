import itertools
import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bikecast.cli.main import main
from bikecast.data.folder import read_data_set, write_data_set
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError
from tests.data.importer import NEW_YORK, rides, table
from tests.faults.killing import killed_at
from tests.faults.test_full_disk import disk  # noqa: F401
from tests.servers import COMMAND

SAMPLE = Path(__file__).parents[1] / "samples" / "data-set-format-1"
UNTIL = "2024-11-10T00:00"


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code


def test_a_data_set_comes_back_as_it_was_written(tmp_path):
    data = simulate(3, 10, end=SYSTEM.clock.hour(datetime(2024, 11, 10)), hidden_demand=True).data
    data.history.counts[5:9, 1] = np.nan
    write_data_set(data, tmp_path / "town")
    back = read_data_set(tmp_path / "town")
    assert (back.system, back.stations, back.history.first_hour) == (
        data.system,
        data.stations,
        data.history.first_hour,
    )
    for name in ("counts", "shares", "weather"):
        np.testing.assert_array_equal(getattr(back.history, name), getattr(data.history, name))


def test_the_stored_sample_of_format_1_still_opens():
    data = read_data_set(SAMPLE)
    assert (data.system.holidays, data.system.extra_holidays) == ("NO", (date(2024, 5, 2),))
    assert data.stations[0] == Station(
        station_id="094", name="Torget", latitude=60.39, longitude=5.32, capacity=20, aliases=("a1",)
    )
    assert data.system.clock.iso(data.history.first_hour) == "2024-05-01T07:00:00+02:00"
    np.testing.assert_array_equal(data.history.counts, [[[4, 1], [0, 2]], [[3, 0], [np.nan, np.nan]]])
    assert data.history.shares[0, 0, 0] == 0.5
    assert data.history.weather[0, [0, -1]].tolist() == [11.5, 2]


def test_a_folder_of_csv_files_keeps_ids_as_text(importer):
    importer.write("set/system.toml", 'timezone = "Europe/Oslo"')
    importer.write("set/counts.csv", "time,station_id,departures\n2024-05-01T07:00,094,4\n2024-05-01T07:00,94,1\n")
    assert read_data_set(importer.folder / "set").history.station_ids == ("094", "94")


def hand_made(importer, **tables):
    importer.write("set/system.toml", 'timezone = "Europe/Oslo"')
    for name, content in ({"counts": "time,station_id,departures\n2024-05-01T07:00,094,4\n"} | tables).items():
        importer.write(f"set/{name}.csv", content)
    return read_data_set(importer.folder / "set")


def test_a_hand_made_folder_as_pandas_and_spreadsheets_save_it(importer):
    data = hand_made(
        importer,
        counts=",time,station_id,departures,note\r\n0,2024-10-27 02:00,094,4.0,ok\r\n\r\n1,2024-10-27 02:00,094,7\r\n",
        weather="\ufefftime,temperature_c,condition\n2024-10-27T01:00Z,3.5,cloudy\n",
        stations="station_id;name;latitude;longitude;aliases\n94;Tøyen;59,91;10,77;a|b\n".encode("latin-1"),
    )
    assert data.history.counts[:, 0, 0].tolist() == [4, 7]
    assert data.history.weather[1, [0, -1]].tolist() == [3.5, 1]
    assert data.stations == (
        Station(station_id="094", name="Tøyen", latitude=59.91, longitude=10.77, aliases=("94", "a", "b")),
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("counts", "time,rentals\n2024-05-01T07:00,4\n", "has no column 'departures'.*bikecast import"),
        ("counts", "time,departures,arivals\n2024-05-01T07:00,4,1\n", "unknown column 'arivals'"),
        ("counts", "time,departures\n01/05/2024 07:00,4\n", "row 2, column 'time': '01/05/2024 07:00' is not a time"),
        ("counts", "time,departures\n2024-05-01T07:30,4\n", "row 2.* is not on the hour"),
        ("counts", "time,departures\n2024-05-01T07:00,1.5\n", "row 2.* is not a whole number"),
        ("counts", "time,departures\n2024-05-01T07:00,1\n2024-05-01T07:00,2\n", "row 2.* differs from a later row"),
        ("counts", "time,departures\n2024-03-31T02:00,1\n", "the clocks skip it"),
        ("counts", "time,departures\n2024-05-01T07:00,1,2\n", "more cells than its header"),
        ("counts", "", "cannot be read"),
        ("weather", "time,temperature (°F)\n2024-05-01T07:00,50\n", "unknown column"),
        ("weather", "time,condition\n2024-05-01T07:00,3\n", "'3' is not one of clear"),
        ("stations", "station_id,latitude\n094,404\n", "'404' is not a number from -90 to 90"),
    ],
)
def test_a_folders_tables_are_read_without_guessing(importer, name, content, cause):
    with pytest.raises(InvalidInputError, match=f"{name}.csv.*{cause}"):
        hand_made(importer, **{name: content})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('format_version = 2\ntimezone = "UTC"', "has format 2"),
        ('timezone = "Mars/Olympus"', "unknown time zone"),
        ('timezone = "UTC"\nholidays = "XX"', "unknown holidays code"),
        ('timezone = "UTC"\nholiday = "NO"', "holiday: Extra inputs"),
        ("timezone = UTC", "not valid TOML"),
    ],
)
def test_faulty_settings_are_named(tmp_path, settings, cause):
    shutil.copytree(SAMPLE, tmp_path / "set")
    (tmp_path / "set" / "system.toml").write_text(settings)
    with pytest.raises(InvalidInputError, match=f"system.toml.*{cause}"):
        read_data_set(tmp_path / "set")


def test_an_import_replaces_only_what_bikecast_wrote_and_keeps_added_holidays(importer):
    settings = importer(table(rides("2024-05-01", 2))).folder / "system.toml"
    settings.write_text(settings.read_text() + "extra_holidays = [2024-05-02]\n")
    assert read_data_set(importer(table(rides("2024-05-01", 3))).folder).system.extra_holidays == (date(2024, 5, 2),)
    assert "holds real data" in run("simulate", "--out", settings.parent, "--days", 1)
    notes = importer.write("out/notes.txt", "mine")
    with pytest.raises(InvalidInputError, match=r"holds notes\.txt"):
        importer(table(rides("2024-05-01", 4)))
    assert notes.read_text() == "mine"


def test_a_killed_import_leaves_the_old_data_set_or_the_new_one(importer):
    out = importer(table(rides("2024-05-01", 1))).folder
    arguments = [
        "import",
        str(importer.write("new.csv", table(rides("2024-05-01", 2)))),
        "--out",
        str(out),
        "--timezone",
        NEW_YORK,
    ]
    totals = set()
    for step in itertools.count(1, 3):
        if not killed_at(step, ".out.", f"from bikecast.cli.main import main; main({arguments})"):
            break
        totals.add(np.nansum(read_data_set(out).history.counts[..., 0]))
    assert 16 in totals
    assert totals <= {16, 32}
    assert np.nansum(read_data_set(out).history.counts[..., 0]) == 32


@pytest.mark.parametrize("full", ["data", "temporary"])
def test_a_full_disk_leaves_the_old_data_set(importer, disk, full):  # noqa: F811
    trips = importer.write("trips.csv", table(rides("2024-05-01", 40)))
    shutil.copytree(SAMPLE, disk.seen / "set")
    scratch = disk.path if full == "temporary" else importer.folder
    with disk.full(but_for=8192):
        done = disk.run(
            "env", f"TMPDIR={scratch}", *COMMAND, "import", trips, "--out", disk.path / "set", "--timezone", NEW_YORK
        )
    named = disk.path if full == "temporary" else disk.path / "set"
    assert (done.returncode, done.stderr) == (1, f"error: cannot write {named}: No space left on device\n")
    assert [path.name for path in disk.seen.iterdir()] == ["set"]
    assert read_data_set(disk.seen / "set").history.station_ids == ("094", "B2")


def test_simulated_counts_follow_the_true_rates(tmp_path):
    assert run("simulate", "--out", tmp_path, "--stations", 5, "--days", 60, "--until", UNTIL) == 0
    rows = pd.read_parquet(tmp_path / "counts.parquet").merge(pd.read_parquet(tmp_path / "true_rates.parquet"))
    surprise = (rows.departures - rows.departures_rate) / np.sqrt(rows.departures_rate)
    assert len(rows) == 5 * 60 * 24
    assert (surprise.mean(), surprise.std()) == pytest.approx((0, 1), abs=0.05)
    assert read_data_set(tmp_path).system.synthetic


def test_simulated_trips_import_as_the_simulated_departures(tmp_path, capsys):
    size = "--stations", 12, "--days", 14, "--until", UNTIL
    assert run("simulate", "--out", tmp_path / "counts", *size) == 0
    assert run("simulate", "--out", tmp_path / "trips", "--trips", *size) == 0
    assert run("import", tmp_path / "trips", "--out", tmp_path / "imported", "--timezone", NEW_YORK) == 0
    true, imported = (read_data_set(tmp_path / name) for name in ("counts", "imported"))
    assert imported.system.synthetic
    assert imported.stations == true.stations
    daily = [
        pd.read_parquet(tmp_path / name / "counts.parquet")
        .groupby(["station_id", pd.Grouper(key="time", freq="D")])
        .departures.sum()
        for name in ("counts", "imported")
    ]
    pd.testing.assert_series_equal(*daily)
    same_hours = true.history.between(imported.history.first_hour, imported.history.end_hour)
    np.testing.assert_array_equal(imported.history.weather, same_hours.weather)
    assert f"{daily[0].sum():,} read, {daily[0].sum():,} kept" in capsys.readouterr().out
