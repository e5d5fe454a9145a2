"""Every later release must open what users stored. Add a sample for a new format; never replace one."""

import shutil
from pathlib import Path

import numpy as np

from bikecast.data.system import Station
from tests.live.observations.reports import SEVEN, TOWN, cells, count, everything, send

SAMPLE = Path(__file__).parents[2] / "samples/observations-format-1.sqlite"


def test_a_database_of_format_1_is_read_and_written(connect, sqlite_url, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "observations.sqlite")
    observations = connect(sqlite_url)
    send(observations, count(station_id="094", arrivals=4))
    assert cells(observations) == {(SEVEN, "128"): (31, 12), (SEVEN, "094"): (5, 4), (SEVEN + 1, "128"): (6, None)}
    assert cells(observations, "shares") == {(SEVEN, "128"): (0.5, 0.75), (SEVEN + 1, "128"): (0.25, None)}
    assert everything(observations).complete.tolist() == [1, 0.25]
    np.testing.assert_equal(everything(observations).weather[0], [17.5, *[np.nan] * 5, 2])
    assert observations.of(TOWN).stations()[0] == Station(station_id="7", name="Pier", capacity=9, aliases=("x",))
