"""No trip is moved to midnight because its time of day is missing, apart from its date, or oddly spelled."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from bikecast.errors import InvalidInputError
from bikecast.importing.tables.times import read_times
from tests.data.importer import HEADERS, NEW_YORK, rides, table

RIDES = rides("2024-05-13", 2)


def spelled(start, end):
    return [(ride[0], format(ride[1], start), format(ride[2], end), *ride[3:]) for ride in RIDES]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%m/%d/%Y 00:00", "%Y-%m-%dT00:00:00-04:00"])
def test_trips_with_dates_alone_are_refused(importer, spelling):
    with pytest.raises(InvalidInputError, match=r"'started_at', shows no time of day.*--column start_hour"):
        importer(table(spelled(spelling, spelling)))


def test_an_end_with_a_date_alone_gives_way_to_the_duration(importer):
    rows = [(*row, 3600) for row in spelled("%Y-%m-%d %H:%M:%S", "%Y-%m-%d")]
    done = importer(table(rows, [*HEADERS, "duration_seconds"]))
    assert done.totals() == {"1": 32}
    assert min(done.busy("arrivals")) == ("2024-05-13T07:00", "2")
    assert "'ended_at' shows no time of day" in done.report


def test_rounded_times_may_be_midnight_in_all_the_first_rows(importer):
    rows = [(n, *[f"2024-05-13 0{n // 600}:00"] * 2, *RIDES[0][3:]) for n in range(700)]
    assert importer(table(rows)).busy() == {("2024-05-13T00:00", "1"): 600, ("2024-05-13T01:00", "1"): 100}


def test_a_date_with_an_offset_takes_its_time_of_day_from_the_other_column(importer):
    zone, both_sides_of_the_change = ZoneInfo(NEW_YORK), rides("2024-11-02", 3)
    rows = [
        (ride[0], datetime(*ride[1].timetuple()[:3], tzinfo=zone).isoformat(), ride[1].time(), *ride[3:])
        for ride in both_sides_of_the_change
    ]
    done = importer(table(rows, ["ride_id", "start_date", "start_time", *HEADERS[3:]]))
    assert done.busy() == {(f"{ride[1]:%Y-%m-%dT%H}:00", "1"): 1 for ride in both_sides_of_the_change}


@pytest.mark.parametrize("cell", ["13-May-2024 0805", "13 May 2024 08:05:07 CH", "02/30/2024 08:05 PM"])
def test_a_time_that_is_not_understood_is_unread(cell):
    times = read_times(pa.array(["05/13/2024 08:05 PM", cell]), None, ZoneInfo("UTC"), "mdy")
    assert times.seconds.tolist() == pytest.approx([1715630700, float("nan")], nan_ok=True, abs=0, rel=0)
