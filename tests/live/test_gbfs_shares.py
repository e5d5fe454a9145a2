"""Samples of a feed, and posted station_status documents, as the shares that forecasts read."""

import time
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from bikecast.data import gbfs
from bikecast.data.simulation import SYSTEM
from bikecast.errors import InvalidInputError
from bikecast.live.gbfs_samples import SampleRules, read_posted_sample
from bikecast.live.gbfs_shares import has_turn, record_sample
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.gbfs_feed import GbfsFeed

HOUR = SYSTEM.clock.hour(datetime(2025, 6, 2, 8))
EMPTY, FULL, FINE = (0, 20), (20, 0), (5, 15)


def feed_at(minute, stock):
    feed = GbfsFeed(stock)
    feed.age = time.time() - SYSTEM.clock.start(HOUR) - 60 * minute - 7
    return feed


class Worker:
    def __init__(self, model, folder, infers_counts=False):
        self.infers_counts = infers_counts
        self.model, self.observations = model, Observations(f"sqlite:///{folder}/observations.sqlite")
        self.forecaster = Forecaster(model, self.observations.of(model))

    def sample(self, minutes, stock, returns_when_full=False, **changes):
        """`changes` are to the first station's status."""
        for minute in minutes:
            feed = feed_at(minute, stock)
            document = feed.station_status()
            document["data"]["stations"][0].update(changes)
            status = gbfs.read_status(document, feed.station_information())
            record_sample(
                self.observations,
                self.forecaster,
                status,
                document["last_updated"],
                SampleRules(returns_when_full, self.infers_counts),
            )

    def post_status(self, feed, **changes):
        document, known = feed.station_status() | changes, self.forecaster.stations()
        sample = read_posted_sample(
            document, SYSTEM, known, SampleRules(False, self.infers_counts), information=feed.station_information()
        )
        self.observations.add(self.model, ObservationsRequest(), sample=sample)

    def post(self, **fields):
        self.observations.add(self.model, ObservationsRequest.model_validate(fields))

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
        (FULL, {"returns_when_full": True}, (1, 1)),
        (FINE, {"num_docks_available": None}, (1, 1)),
        (EMPTY, {"last_reported": 1_600_000_000}, (np.nan, np.nan)),
    ],
)
def test_closed_valet_unlimited_and_silent_stations(worker, stock, changes, shares):
    worker.sample([0], {"101": stock, "102": FINE}, **changes)
    np.testing.assert_allclose(worker.shares()[0], shares)


def test_a_closure_by_day_hides_demand_and_the_nightly_one_does_not(worker):
    worker.sample([0, 18 * 60], {"101": FINE}, is_renting=False, is_returning=False)
    np.testing.assert_allclose([worker.shares()[0], worker.shares(HOUR + 18)[0]], [(0, 0), (1, 1)])


def test_counts_posted_later_keep_the_sampled_shares_unless_they_bring_their_own(worker):
    worker.sample([0], {"101": EMPTY, "102": EMPTY})
    worker.sample([30], {"101": FINE, "102": FINE})
    row = {"time": "2025-06-02T08:00", "departures": 3, "arrivals": 1}
    worker.post(counts=[row | {"station_id": "101"}, row | {"station_id": "102", "renting_share": 0.9}])
    np.testing.assert_allclose(worker.shares()[:2], [(0.5, 1), (0.9, 1)])


def test_one_worker_has_the_turn(worker, model, tmp_path):
    with closing(Worker(model, tmp_path)) as other:
        assert [has_turn(w.observations, "town") for w in (worker, other, worker, other)] == [True, False, True, False]


def test_posted_documents_and_samples_add_up_across_workers_in_any_order_and_count_once(worker, model, tmp_path):
    worker.post_status(feed_at(50, {"101": FULL}))
    worker.sample([20], {"101": EMPTY})
    with closing(Worker(model, tmp_path)) as restarted:
        for minute, stock in [(5, EMPTY), (50, FULL), (35, EMPTY), (5, EMPTY)]:
            restarted.post_status(feed_at(minute, {"101": stock}))
        np.testing.assert_allclose(restarted.shares()[0], (0.25, 0.75))


@pytest.mark.parametrize(
    ("stock", "settings", "changes", "cause"),
    [
        ({"101": FINE}, {"age": -3600}, {}, "in the future"),
        ({"101": FINE}, {"silence": 3 * 86400}, {}, "not as of its last_updated"),
        ({"101": FINE}, {}, {"last_updated": None, "data": {"stations": [{"station_id": "101"}]}}, "time is unknown"),
        ({"elsewhere": FINE}, {}, {}, "no station matches"),
    ],
)
def test_a_posted_document_that_cannot_be_a_sample_is_refused(worker, stock, settings, changes, cause):
    feed = GbfsFeed(stock)
    vars(feed).update(settings)
    with pytest.raises(InvalidInputError, match=cause):
        worker.post_status(feed, **changes)


@pytest.fixture
def inferring(model, tmp_path):
    with closing(Worker(model, tmp_path, infers_counts=True)) as worker:
        yield worker


def departures(worker):
    return worker.forecaster.counts(HOUR, HOUR + 1).counts[0, 0, 0]


@pytest.mark.parametrize(
    ("stock", "changes", "trips"),
    [
        ((4, 16), {}, 1),
        ((4, 15), {"num_bikes_disabled": 1}, 0),
        ((0, 0), {}, np.nan),
        ((4, 16), {"is_installed": False}, np.nan),
        ((4, 16), {"eightd_active_station_services": [{}]}, np.nan),
        ((4, 16), {"last_reported": SYSTEM.clock.start(HOUR - 2)}, np.nan),
    ],
)
def test_only_a_station_that_is_in_touch_and_unstaffed_shows_its_trips(inferring, stock, changes, trips):
    others = {str(name): FINE for name in range(102, 113)}
    inferring.sample([0], {"101": FINE} | others)
    inferring.sample([1], {"101": stock} | others, **changes)
    np.testing.assert_equal(departures(inferring), trips)


def test_a_station_that_has_long_been_silent_has_no_trips(inferring):
    for minute, stock in enumerate([FINE, (4, 16)]):
        inferring.sample([minute], {"101": stock, "102": FINE}, last_reported=1_600_000_000)
    assert departures(inferring) == 0


def test_a_feed_that_shows_no_bike_for_a_minute_gives_no_trips(inferring):
    for minute, stock in enumerate([(1, 19), EMPTY, (1, 19)]):
        inferring.sample([minute], {str(name): stock for name in range(101, 113)})
    assert departures(inferring) == 0


def test_a_status_that_is_read_again_is_no_new_sample_of_the_stock(inferring):
    inferring.sample([0], {"101": FINE})
    feed = feed_at(6, {"101": (4, 16)})
    status = gbfs.read_status(feed.station_status(), feed.station_information())
    for minute in range(6, 15):
        record_sample(
            inferring.observations,
            inferring.forecaster,
            status,
            SYSTEM.clock.start(HOUR) + 60 * minute + 9,
            SampleRules(),
        )
    assert (departures(inferring), inferring.shares()[0, 0]) == (1, pytest.approx(6 / 60))
