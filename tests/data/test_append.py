"""Adding to a data set, and not losing one."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bikecast.data.folder import read_data_set
from bikecast.errors import InvalidInputError
from tests.data.importer import HEADERS, Importer, rides, table

SAMPLES = Path(__file__).parents[1] / "samples"
LATE = datetime(2024, 4, 30, 23, 55, 10)
# A trip that crosses the month's end, and friends who ride together.
APRIL = [*rides("2024-04-25", 6), ("late", LATE, LATE + timedelta(minutes=20), "1", "Alder St", "2", "Birch St")]
APRIL.append(("friend", *APRIL[40][1:]))
MAY = rides("2024-05-01", 6) + rides("2024-05-04", 3, ("3", "Cedar St"))
DOCKS = "station_id,name,capacity\n1,Alder St,20\n2,Birch St,15\n3,Cedar St,9\n"
WEATHER = "time,temperature_c\n2024-04-26T08:00,11.5\n2024-05-02T08:00,14\n"


def without_ids(rows):
    return table([row[1:] for row in rows], HEADERS[1:])


def assert_same(one, other):
    one, other = read_data_set(one), read_data_set(other)
    assert (one.system, one.stations, one.history.first_hour) == (
        other.system,
        other.stations,
        other.history.first_hour,
    )
    np.testing.assert_array_equal(one.history.counts, other.history.counts)
    np.testing.assert_array_equal(one.history.weather, other.history.weather)


@pytest.fixture
def extras(importer):
    stations, weather = importer.write("docks.csv", DOCKS), importer.write("weather.csv", WEATHER)
    return {"holidays": "US-NJ", "stations": [stations], "weather": [weather]}


@pytest.fixture
def at_once(tmp_path):
    return Importer(tmp_path / "at-once")


@pytest.mark.parametrize("layout", [table, without_ids])
@pytest.mark.parametrize(
    "parts",
    [[APRIL, MAY], [MAY, APRIL], [APRIL, MAY, APRIL, MAY], [APRIL + MAY[:40], APRIL[30:] + MAY]],
    ids=["in order", "out of order", "twice", "overlapping"],
)
def test_appending_gives_one_import_of_all_the_files(importer, at_once, extras, layout, parts):
    done = importer(layout(parts[0]), **extras)
    for part in parts[1:]:
        done = importer(layout(part), timezone=None, append=True)
    assert_same(done.folder, at_once(*map(layout, parts), **extras).folder)
    assert done.totals() == {"1": 194, "3": 48}
    assert done.busy("arrivals")["2024-05-01T00:00", "2"] == 1
    assert done.stations.capacity.to_dict() == {"1": 20, "2": 15, "3": 9}


def test_a_trip_that_one_export_caught_under_way_arrives(importer):
    importer(table([*MAY[:20], (*MAY[20][:2], "", *MAY[20][3:5], "", "")]))
    assert importer(table(MAY[20:96]), append=True).totals("arrivals") == {"2": 96}


def test_the_folder_keeps_no_id_of_a_trip_and_nothing_of_a_rider(importer):
    rows = [(f"secret-{row[0]}", *row[1:], "kim@example.org") for row in APRIL]
    folder = importer(table(rows, [*HEADERS, "user"])).folder
    kept = "".join(pd.read_parquet(path).to_csv() for path in folder.rglob("*.parquet"))
    kept += (folder / "imported" / "record.json").read_text()
    assert "Alder St" in kept
    assert "secret" not in kept
    assert "kim@" not in kept


def test_options_for_reading_hold_for_later_files(importer, at_once):
    headers = ["ride_id", "alfa", *HEADERS[2:]]
    options = {"input_timezone": "UTC", "columns": ["start_time=alfa"]}
    importer(table(APRIL, headers), **options)
    done = importer(table(MAY, headers), append=True)
    assert_same(done.folder, at_once(table(APRIL + MAY, headers), **options).folder)


def test_weather_or_a_list_can_be_appended_alone(importer, at_once, extras):
    importer(table(APRIL))
    assert_same(importer(append=True, **extras).folder, at_once(table(APRIL), **extras).folder)


def test_hourly_counts_are_appended(importer, at_once):
    header = "time,station_id,departures,renting_share\n"
    first, second = (
        header + "2024-05-13T07:00,094,4,0.5\n2024-05-13T08:00,094,1,\n",
        header + "2024-05-13T08:00,94,6,\n",
    )
    importer(first)
    done = importer(second, append=True)
    assert_same(done.folder, at_once(first, second).folder)
    assert (done.totals(), done.counts.renting_share[0]) == ({"094": 10}, 0.5)


@pytest.mark.parametrize("parts", [[APRIL, APRIL[50:] + MAY], [MAY, APRIL, APRIL], [APRIL, MAY, APRIL]])
def test_appending_to_counts_whose_trips_are_not_kept(importer, at_once, parts):
    done = importer(table(parts[0]))
    shutil.rmtree(done.folder / "imported")
    for part in parts[1:]:
        done = importer(table(part), append=True)
    whole = at_once(table(APRIL + MAY))
    assert (done.busy(), done.busy("arrivals")) == (whole.busy(), whole.busy("arrivals"))
    assert set(done.counts.time) == set(whole.counts.time)


def test_appending_to_the_stored_sample_keeps_all_of_it(importer):
    before = read_data_set(shutil.copytree(SAMPLES / "data-set-format-1", importer.folder / "out"))
    after = read_data_set(importer(table(rides("2024-05-02", 2, ("094", "Torget"))), timezone=None, append=True).folder)
    assert after.system == before.system
    assert after.stations[0] == before.stations[0]
    columns = [after.history.station_ids.index(station_id) for station_id in before.history.station_ids]
    for name in ("counts", "shares"):
        np.testing.assert_array_equal(getattr(after.history, name)[:2, columns], getattr(before.history, name))
    np.testing.assert_array_equal(after.history.weather[:2], before.history.weather)
    assert np.nansum(after.history.counts[..., 0]) == 7 + 32


def test_the_stored_sample_with_its_trips_knows_them_again(importer):
    shutil.copytree(SAMPLES / "data-set-imported-1", importer.folder / "out")
    done = importer(table(APRIL[-5:] + MAY), timezone=None, append=True)
    assert done.said("dropped: repeated") == 5
    assert done.totals() == {"1": 194, "3": 48}
    assert done.stations.capacity["3"] == 9


def test_corrections_in_the_data_set_outlive_an_append(importer, extras):
    folder = importer(table(APRIL), **extras).folder
    counts, stations = pd.read_parquet(folder / "counts.parquet"), pd.read_parquet(folder / "stations.parquet")
    counts[counts.time.dt.day != 27].to_parquet(folder / "counts.parquet")
    stations.assign(capacity=33).to_parquet(folder / "stations.parquet")
    done = importer(table(MAY), append=True)
    assert 27 not in set(done.counts.time.dt.tz_convert("UTC").dt.day)
    assert done.stations.capacity.to_dict() == {"1": 33, "2": 33, "3": 9}


@pytest.mark.parametrize(
    ("rows", "left_out", "loss"),
    [
        (MAY, None, "138 hours of departures, 2024-04-25 06:00 to 2024-05-01 00:00"),
        ([APRIL[0], *APRIL[2::2], APRIL[-2]], None, "49 of its 98 departures"),
        (APRIL + MAY, "weather", r"2 hours of weather \(temperature_c\)"),
        (APRIL + MAY, "holidays", r"its holidays \(US-NJ\)"),
        (APRIL + MAY, "stations", "the capacities of 2 stations"),
    ],
)
def test_an_import_that_would_lose_something_is_refused(importer, extras, rows, left_out, loss):
    folder = importer(table(APRIL), **extras).folder
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    extras.pop(left_out, None)
    with pytest.raises(InvalidInputError, match=f"would lose .*{loss}.*--append.*--replace"):
        importer(table(rows), replace=False, **extras)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
    assert importer(table(rows), replace=True, **extras).counts.departures.sum() == len(set(rows))


def test_an_import_that_loses_nothing_needs_no_flag(importer, extras):
    importer(table(APRIL), **extras)
    assert importer(table(APRIL + MAY), replace=False, **extras).totals() == {"1": 194, "3": 48}


def placed(latitude, first):
    rows = [
        row for number in range(3) for row in rides(first, 1, (f"{latitude}-{number}", f"Stop {latitude} {number}"))
    ]
    return table([(*row, latitude, -74) for row in rows], [*HEADERS, "start_lat", "start_lng"])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (table(MAY), {"timezone": "Europe/Oslo"}, "is in America/New_York, not Europe/Oslo"),
        (table(MAY), {"replace": True}, "either --append or --replace"),
        ("time,station_id,departures\n2024-05-13T07:00,1,4\n", {}, "import them apart"),
        (table([row[:3] for row in MAY], HEADERS[:3]), {}, "has no stations"),
        (placed(42.4, "2024-05-02"), {}, "another system's"),
    ],
    ids=["zone", "both flags", "counts", "no stations", "another city"],
)
def test_an_append_that_does_not_fit_is_refused(importer, content, options, cause):
    importer(placed(40.7, "2024-05-01"))
    with pytest.raises(InvalidInputError, match=cause):
        importer(content, append=True, **options)


def test_the_first_append_needs_a_zone_and_damage_is_named(importer):
    with pytest.raises(InvalidInputError, match=r"no data set to append to.*--timezone"):
        importer(table(APRIL), timezone=None, append=True)
    trips = importer(table(APRIL), append=True).folder / "imported" / "trips.parquet"
    trips.write_bytes(trips.read_bytes()[:-20])
    with pytest.raises(InvalidInputError, match="imported is damaged"):
        importer(table(MAY), append=True)


def test_jersey_citys_months_one_by_one(real, importer, at_once):
    months = sorted((real / "trips" / "jersey-city-2021").iterdir())
    options = {"stations": [real / "gbfs" / "v1_citibike_2019" / "station_information.json"], "holidays": "US-NJ"}
    done = importer(months[0], **options)
    for month in months[1:]:
        done = importer(month, timezone=None, append=True)
    assert_same(done.folder, at_once(*months, **options).folder)
    assert done.counts.departures.sum() == 159_694
