"""Seeded property tests against the standard library's own view of time."""

import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from bikecast.clock import Clock
from bikecast.data.local_times import running_hours
from bikecast.importing.tables.times import read_times
from tests.data.importer import Importer, table

CHANGES = {
    "America/New_York": ["2024-03-10T07:00Z", "2024-11-03T06:00Z"],
    "Europe/London": ["2023-03-26T01:00Z", "2023-10-29T01:00Z"],
    "America/Santiago": ["2024-04-07T03:00Z", "2024-09-08T04:00Z"],
    "Australia/Adelaide": ["2024-04-06T16:30Z", "2024-10-05T16:30Z"],
    "Asia/Kathmandu": ["2024-02-29T00:00Z"],
}
SPELLINGS = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y/%m/%dT%H:%M:%S.%f": None,
    "%d/%m/%Y %H:%M:%S": "dmy",
    "%m/%d/%y %I:%M:%S %p": "mdy",
    "%d %b %Y %H:%M:%S": None,
    "%Y-%m-%dT%H:%M:%S%z": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%d.%m.%y %H:%M:%S": "dmy",
    "%H:%M:%S %d/%m/%Y": "dmy",
    "%a %b %d %H:%M:%S %z %Y": None,
    "%a %b %d %H:%M:%S GMT%z %Y": None,
}
seeded = settings(derandomize=True, deadline=None, database=None)


@st.composite
def moments(draw, reach_hours=30):
    """A zone, and some moments around a change of its clocks."""
    zone = draw(st.sampled_from(sorted(CHANGES)))
    change = datetime.fromisoformat(draw(st.sampled_from(CHANGES[zone])))
    shifts = draw(st.lists(st.integers(-3600 * reach_hours, 3600 * reach_hours), min_size=1, max_size=30))
    return zone, [(change + timedelta(seconds=shift)).astimezone(ZoneInfo(zone)) for shift in shifts]


@seeded
@given(moments(), st.sampled_from(sorted(SPELLINGS)))
def test_any_spelling_gives_the_moment_or_its_first_occurrence(drawn, spelling):
    zone, times = drawn
    cells = pa.array([format(time, spelling).encode() for time in times])
    expected = [(time if "%z" in spelling else time.replace(fold=0)).timestamp() for time in times]
    assert read_times(cells, None, ZoneInfo(zone), SPELLINGS[spelling]).seconds.tolist() == expected


@seeded
@given(moments())
def test_every_moment_lies_in_an_hour_that_starts_on_the_local_hour(drawn):
    zone, times = drawn
    clock = Clock(zone)
    hours, starts = running_hours(np.array([int(time.timestamp()) for time in times]), clock)
    for time, hour, start in zip(times, hours.tolist(), starts, strict=True):
        on_the_hour = time.replace(minute=0, second=0)
        assert start == on_the_hour.timestamp()
        assert hour == clock.hour_at(time.timestamp()) == clock.hour(on_the_hour)
        assert clock.start(hour + 1) - start == 3600
        assert clock.wall_hours(hour, 1)[0] % 24 == time.hour


@settings(seeded, max_examples=20)
@given(moments(reach_hours=3), st.randoms(use_true_random=False))
def test_counts_do_not_depend_on_how_trips_are_ordered_split_or_repeated(drawn, random):
    zone, times = drawn
    stations = [random.choice(["07", "7", "B"]) for _ in times]
    rows = [
        (
            f"r{n}",
            time.isoformat(),
            (time.astimezone(UTC) + timedelta(minutes=9)).isoformat(),
            at,
            f"Stop {at}",
            "B",
            "Stop B",
        )
        for n, (time, at) in enumerate(zip(times, stations, strict=True))
    ]
    shuffled, cut = random.sample(rows, len(rows)), random.randrange(len(rows))
    with tempfile.TemporaryDirectory() as folder:
        counts = Importer(Path(folder))(table(shuffled[cut // 2 :]), table(shuffled[: cut + 1]), timezone=zone).counts
    found = {(row.time.timestamp(), row.station_id): row.departures for row in counts.itertuples() if row.departures}
    assert found == Counter(
        (time.replace(minute=0, second=0).timestamp(), at) for time, at in zip(times, stations, strict=True)
    )
