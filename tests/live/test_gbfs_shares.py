from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from bikecast.data import gbfs
from bikecast.data.simulation import SYSTEM
from bikecast.live.gbfs_shares import Sampler
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.gbfs_feed import GbfsFeed

HOUR = SYSTEM.clock.hour(datetime(2025, 6, 2, 8))
EMPTY, FULL, FINE = (0, 20), (20, 0), (5, 15)


class Worker:
    def __init__(self, model, folder):
        self.observations = Observations(f"sqlite:///{folder}/observations.sqlite")
        self.forecaster = Forecaster(model, self.observations.of("town"))
        self.sampler = Sampler("town", self.observations)

    def sample(self, minutes, stock, **changes):
        """`changes` are to the first station's status."""
        feed = GbfsFeed(stock)
        status = feed.station_status()
        status["data"]["stations"][0].update(changes)
        snapshot = gbfs.read_snapshot(status, feed.station_information())
        for minute in minutes:
            self.sampler.record(self.forecaster, snapshot, SYSTEM.clock.start(HOUR) + 60 * minute + 7)

    def post(self, **fields):
        self.observations.add(self.forecaster.model, ObservationsRequest.model_validate(fields))

    def shares(self, hour=HOUR):
        """Stations 101, 102, ... x (renting, returning)."""
        return self.forecaster.counts(hour, hour + 1).shares[0]

    def close(self):
        self.observations.close()


@pytest.fixture(scope="module")
def model(trained_store):
    return load(Store(trained_store).read("town"))


@pytest.fixture
def worker(model, tmp_path):
    with closing(Worker(model, tmp_path)) as worker:
        yield worker


def test_shares_are_the_part_of_each_hours_samples_with_a_bike_and_with_a_dock(worker):
    worker.sample(range(0, 15, 5), {"101": EMPTY, "102": FULL, "elsewhere": FINE})
    worker.sample(range(15, 60, 5), {"101": FINE, "102": FULL})
    worker.sample([60], {"101": FULL})
    np.testing.assert_allclose(worker.shares()[:3], [(0.75, 1), (1, 0), (np.nan, np.nan)])
    np.testing.assert_allclose(worker.shares(HOUR + 1)[:2], [(1, 0), (np.nan, np.nan)])
    assert len(worker.forecaster.stations()) == 12


@pytest.mark.parametrize(
    ("stock", "changes", "shares"),
    [
        (FINE, {"is_renting": False}, (0, 1)),
        (FINE, {"is_installed": False}, (0, 0)),
        (FULL, {"eightd_active_station_services": [{}]}, (1, 1)),
        (FINE, {"num_docks_available": None}, (1, 1)),
        (EMPTY, {"last_reported": 1_600_000_000}, (np.nan, np.nan)),
    ],
)
def test_closed_valet_virtual_and_silent_stations(worker, stock, changes, shares):
    worker.sample([0], {"101": stock, "102": FINE}, **changes)
    np.testing.assert_allclose(worker.shares()[0], shares)


def test_counts_posted_later_keep_the_sampled_shares_unless_they_bring_their_own(worker):
    worker.sample([0], {"101": EMPTY, "102": EMPTY})
    worker.sample([30], {"101": FINE, "102": FINE})
    row = {"time": "2025-06-02T08:00", "departures": 3, "arrivals": 1}
    worker.post(counts=[row | {"station_id": "101"}, row | {"station_id": "102", "renting_share": 0.9}])
    np.testing.assert_allclose(worker.shares()[:2], [(0.5, 1), (0.9, 1)])


@pytest.mark.parametrize("part_posted", [False, True])
def test_one_worker_has_the_turn_and_its_successor_carries_on_the_hour(worker, model, tmp_path, part_posted):
    worker.sample(range(30), {"101": EMPTY})
    row = {"time": "2025-06-02T08:00", "station_id": "101", "departures": 0, "arrivals": 0}
    if part_posted:
        worker.post(counts=[row], as_of="2025-06-02T08:20")
    with closing(Worker(model, tmp_path)) as other:
        assert [w.sampler.has_turn() for w in (worker, other, worker, other)] == [True, False, True, False]
        other.sample(range(30, 60), {"101": FULL})
        other.post(counts=[row])
        np.testing.assert_allclose(other.shares()[0], (0.5, 0.5))
