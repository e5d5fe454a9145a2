"""Whether bikes that a station has lately gained are expected to leave again, in synthetic towns."""

import numpy as np
import pytest

from bikecast.data.simulation import simulate
from bikecast.model.demand.settings import default_settings
from bikecast.training.backtest import replay, until
from bikecast.training.demand.fit import fit
from tests.conftest import END
from tests.demand import editable

MIDNIGHT = END - 5 * 24
GAINED = 8


def with_riders_who_come_back(data):
    """Each hour, some of the bikes that chance has brought a station leave it, and some that it lost come back."""
    data, random = editable(data), np.random.default_rng(0)
    counts = data.history.counts
    net = np.diff(counts)[..., 0]
    usual = np.tile(net.reshape(-1, 168, net.shape[1]).mean(axis=0), (len(net) // 168, 1))
    busy, surplus = counts.sum(axis=(1, 2)) / counts.sum(axis=(1, 2)).mean(), np.zeros(net.shape[1])
    for hour, row in enumerate(counts):
        back = random.binomial(np.abs(surplus).round().astype(int), 1 - np.exp(-0.2 * busy[hour]))
        row[np.arange(len(row)), (surplus < 0).astype(int)] += back
        surplus += net[hour] - usual[hour] - np.sign(surplus) * back
    return data


def without_own_counts(data):
    """A version's own counts would win over those that these tests change."""
    return fit(until(data, MIDNIGHT), 0, 0.2, lambda done: None, keep_counts=False).load()


@pytest.fixture(scope="module")
def independent():
    data = simulate(24, 112, seed=2, end=END).data
    return data, without_own_counts(data)


@pytest.fixture(scope="module")
def returning(independent):
    data = with_riders_who_come_back(independent[0])
    return data, without_own_counts(data)


def change_after_a_gain(town, bikes=GAINED, hours=24):
    """hours x flows: what the busiest station's forecast does when it gained bikes in the evening."""
    data, model = town
    more, station = editable(data), data.history.counts.sum(axis=(0, 2)).argmax()
    more.history.between(MIDNIGHT - 6, MIDNIGHT - 2).counts[:, station] += (0, bikes / 4)
    before, after = (replay(model, given, range(MIDNIGHT, MIDNIGHT + 1), hours).mean[0] for given in (data, more))
    assert (after > 0).all()
    return (after - before)[:, 1 + station]


def leaving(change):
    return (change[:, 0] - change[:, 1]).sum()


def test_each_town_learns_how_many_of_the_gained_bikes_leave_again(independent, returning):
    assert 0.5 * GAINED < leaving(change_after_a_gain(returning)) < 1.1 * GAINED
    assert abs(leaving(change_after_a_gain(independent))) < 0.2 * GAINED


def test_bikes_left_in_the_evening_leave_with_the_mornings_riders(returning):
    change = change_after_a_gain(returning, hours=96)
    assert leaving(change[6:10]) > 3 * leaving(change[1:5]) > 0
    assert abs(leaving(change[72:])) < leaving(change[:24]) / 4


def test_the_bikes_of_a_crowd_are_not_all_expected_to_leave(returning):
    assert 0 < leaving(change_after_a_gain(returning, bikes=120)) < 120 / 2


def test_the_weights_move_from_the_usual_ones_towards_each_towns_own(independent, returning):
    few, many = (-float(model.network.corrections.net_flow.weights[1:9].sum()) for _, model in (independent, returning))
    assert few < -sum(default_settings().net_flow_weights[1:9]) - 0.1 < many
