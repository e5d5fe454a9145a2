"""The state that a running forecaster carries forward, against one that is rebuilt from the database."""

import random
from contextlib import closing

import numpy as np
import pytest
import torch

from bikecast.data.simulation import SYSTEM, simulate
from bikecast.live.observations import Observations
from bikecast.model import torchscript
from bikecast.model.demand.corrections.fading import accumulate
from bikecast.model.demand.forecaster import Forecaster
from bikecast.training.backtest import until
from tests.conftest import END
from tests.demand import ask, at, count_rows, fitted, steady_weather, tell

TRAINED_UNTIL = END - 12 * 24


@pytest.fixture(scope="module")
def data():
    return simulate(6, 70, seed=4, end=END).data


@pytest.fixture(scope="module")
def model(data):
    return fitted(until(data, TRAINED_UNTIL))


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/observations.sqlite"


class HoursRead:
    """A view that notes how many hours are read from it."""

    def __init__(self, view):
        self.view, self.most = view, 0

    def __getattr__(self, name):
        return getattr(self.view, name)

    def history(self, first, end):
        self.most = max(self.most, end - first)
        return self.view.history(first, end)


def test_it_equals_the_state_rebuilt_from_scratch_after_late_corrected_and_deleted_rows(model, data, url):
    draw, now = random.Random(0), TRAINED_UNTIL + 5 * 24
    with closing(Observations(url)) as observations:
        running = Forecaster(model, observations.of(model))
        on_time = [row for row in count_rows(data, TRAINED_UNTIL, now) if draw.random() < 0.9]
        tell(observations, model, counts=on_time)
        for step in range(28):
            past = now - draw.choice([1, 3, 30, 60, 70, 100])
            row = draw.choice(count_rows(data, past, past + 1))
            match step % 7:
                case 0:
                    tell(observations, model, counts=count_rows(data, past, past + 1))
                case 1:
                    tell(observations, model, counts=[row | {"departures": row["departures"] + 9}])
                case 2:
                    tell(observations, model, weather=steady_weather(past, 2, precipitation_mm=draw.random() * 4))
                case 3:
                    tell(observations, model, counts=[row | {"station_id": "added", "arrivals": 2}])
                case 4:
                    tell(observations, model, counts=[row], complete_hours=[row["time"]])
                case 5:
                    observations.delete(model, SYSTEM.clock.time(past), SYSTEM.clock.time(past + 2))
                case 6:
                    tell(observations, model, counts=[row | {"renting_share": 0.5}])
            before = ask(running, now)
            tell(observations, model, counts=count_rows(data, now, now + 1))
            now += 1
            with closing(Observations(url)) as reopened:
                rebuilt = Forecaster(model, reopened.of(model))
                for carried, start in ((before, now - 1), (ask(running, now), now)):
                    fresh = ask(rebuilt, start)
                    assert np.array_equal(carried.series, fresh.series)
                    assert (carried.statuses, carried.doubted_hours) == (fresh.statuses, fresh.doubted_hours)


def test_a_new_hour_reads_only_the_last_days_and_a_feeds_sample_reads_no_counts(model, data, url):
    now = TRAINED_UNTIL + 5 * 24
    with closing(Observations(url)) as observations:
        tell(observations, model, counts=count_rows(data, TRAINED_UNTIL, now))
        running = Forecaster(model, view := HoursRead(observations.of(model)))
        ask(running, now)
        assert view.most > 1000

        view.most = 0
        tell(observations, model, counts=count_rows(data, now, now + 1))
        assert ask(running, now + 1).observed_until == at(now + 1)
        assert 0 < view.most < 3 * 24

        view.most = 0
        tell(observations, model, counts=[{"time": at(now + 1), "station_id": "101", "renting_share": 0.5}])
        ask(running, now + 1)
        assert view.most == 48  # the weather before the start


def test_tomorrows_weeks_are_read_ahead_of_its_first_request(model, data, url):
    midnight = TRAINED_UNTIL + 5 * 24
    with closing(Observations(url)) as observations:
        tell(observations, model, counts=count_rows(data, TRAINED_UNTIL, midnight - 3))
        running = Forecaster(model, view := HoursRead(observations.of(model)))
        running.look_ahead()
        view.most = 0
        tell(observations, model, counts=count_rows(data, midnight - 3, midnight))
        carried = ask(running, midnight)
        assert view.most < 5 * 24
        assert np.array_equal(carried.series, ask(Forecaster(model, observations.of(model)), midnight).series)


def test_fading_sums_that_are_carried_equal_those_of_all_the_hours():
    values, bins, lifetimes = torch.rand(200, 3, 2), torch.randint(5, (200,)), torch.tensor([12.0, 600.0])
    age = np.arange(200)[::-1]
    by_hand = [
        [np.tensordot(np.exp(-age / lifetime) * (bins.numpy() == number), values, 1) for number in range(6)]
        for lifetime in lifetimes.tolist()
    ]
    with torchscript.running():
        earlier = accumulate(None, values[:150], lifetimes, bins[:150], 6)
        np.testing.assert_allclose(accumulate(earlier, values[150:], lifetimes, bins[150:], 6), by_hand, rtol=1e-4)
