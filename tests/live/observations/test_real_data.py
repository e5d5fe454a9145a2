import random
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import bikecast
from bikecast.data.folder import read_data_set
from tests.live.observations.reports import Version, everything, send

SHARED = Path(__file__).parents[4] / "shared"
JUNE = SHARED / "data/trips/jersey-city-2021/JC-202106-citibike-tripdata.csv.zip"
FIELDS = {"ride_id": "trip_id", "started_at": "start_time", "ended_at": "end_time"}

pytestmark = pytest.mark.skipif(not SHARED.exists(), reason="needs the public data in ../shared")


def test_jersey_citys_june_in_overlapping_batches_gives_the_imported_counts(observations, tmp_path):
    bikecast.import_data([JUNE], tmp_path / "june", timezone="America/New_York")
    data = read_data_set(tmp_path / "june")
    model, imported = Version("jersey", data.stations, data.system), data.history
    with ZipFile(JUNE) as archive:
        table = pd.read_csv(archive.open(JUNE.stem), dtype=str, keep_default_na=False).rename(columns=FIELDS)
    trips = table.sort_values("start_time")[[*FIELDS.values(), "start_station_id", "end_station_id"]].to_dict("records")
    batches = [trips[first : first + 6000] for first in range(0, len(trips), 5000)]
    for batch in random.Random(0).sample(batches, len(batches)):
        send(observations, trips=batch, trips_until=batch[-1]["start_time"], model=model)
    send(observations, trips_until="2021-07-01T00:00", model=model)

    posted = everything(observations, model)
    assert (posted.first_hour, posted.station_ids) == (imported.first_hour, imported.station_ids)
    assert posted.complete.tolist() == [1] * 720
    np.testing.assert_equal(np.nan_to_num(posted.counts), np.nan_to_num(imported.counts))


@pytest.mark.parametrize(
    ("first", "second"), [("washington", "seoul"), ("manhattan", "jersey"), ("jersey", "pittsburgh")]
)
def test_a_real_city_keeps_its_observations_through_retraining_and_from_another(observations, first, second):
    def version(data, end):
        return Version("town", data.stations, data.system, data.history.between(end - 8 * 168, end))

    data, other = (read_data_set(SHARED / "bench/sets" / name) for name in (first, second))
    hour = data.history.end_hour - 168
    send(observations, complete_hours=[data.system.clock.iso(hour)], model=version(data, hour))
    assert observations.of(version(data, hour + 168)).latest_hour(10**7) == hour
    assert observations.of(version(other, other.history.end_hour)).latest_hour(10**7) is None
