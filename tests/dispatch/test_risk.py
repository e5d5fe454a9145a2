"""The expected failures, beside a matrix exponential and beside riders who arrive one by one."""

import numpy as np
import pytest
from scipy.linalg import expm

from bikecast.dispatch.demand import Demand
from bikecast.dispatch.risk import Risk
from bikecast.errors import TooLargeError

RUNS = 6000


def risk_of(mean, dispersion, docks):
    mean = np.array(mean, np.float32)
    return Risk(Demand.of(mean, np.broadcast_to(np.float32(dispersion), mean.shape)), np.array(docks))


def no_vans(risk):
    return np.zeros((risk.periods, len(risk.docks)), np.int64)


def simulated(rates, dispersion, docks, bikes, vans=None):
    """For each run and hour: failed pickups, failed returns, and the stock at its end. Riders come one by one."""
    random, stock, hours = np.random.default_rng(1), np.full(RUNS, bikes), []
    for hour, (pickups, returns) in enumerate(rates):
        stock = np.clip(stock + (vans or {}).get(hour, 0), 0, docks)
        busy = random.gamma(1 / dispersion, dispersion, RUNS)
        failed = np.zeros((2, RUNS))
        next_pickup, next_return = (random.exponential(1 / (rate * busy)) for rate in (pickups, returns))
        while (running := np.minimum(next_pickup, next_return) < 1).any():
            takes, brings = running & (next_pickup < next_return), running & (next_pickup >= next_return)
            failed += takes & (stock == 0), brings & (stock == docks)
            stock = np.clip(stock - takes + brings, 0, docks)
            next_pickup += takes * random.exponential(1 / (pickups * busy))
            next_return += brings * random.exponential(1 / (returns * busy))
        hours.append([*failed, stock])
    return np.array(hours).transpose(2, 0, 1)


def assert_is_mean_of(figure, runs):
    error = runs.std(axis=0) / np.sqrt(len(runs))
    np.testing.assert_array_less(abs(figure - runs.mean(axis=0)), 4 * error + 0.01 * runs.mean(axis=0) + 0.003)


def exact_failures(rates, docks):
    """stock x (pickups, returns) for Poisson demand, from the chain's generator."""
    to_come = np.vstack([np.zeros((docks + 1, 2)), np.eye(2)])
    for pickups, returns in rates[::-1]:
        generator = np.zeros((docks + 3, docks + 3))
        for stock in range(docks):
            generator[stock, stock + 1], generator[stock + 1, stock] = returns, pickups
        generator -= np.diag(generator.sum(axis=1))
        generator[0, -2], generator[docks, -1] = pickups, returns
        to_come = expm(generator) @ to_come
    return to_come[:-2]


DAYS = {
    "homes": ([(0.2, 0.1), (9, 1), (14, 2), (3, 3), (2, 8), (1, 12)], 20),
    "a busy hub": ([(40, 55), (70, 60), (30, 10)], 35),
    "a quiet corner": ([(0.3, 0.05)] * 12, 8),
    "one dock": ([(1, 2), (2, 1)], 1),
}


@pytest.mark.parametrize("dispersion", [0.01, 0.3, 1.0])
@pytest.mark.parametrize("day", DAYS)
def test_failures_and_chances_are_those_of_a_simulation(day, dispersion):
    rates, docks = DAYS[day]
    risk = risk_of(np.array(rates)[:, None], dispersion, [docks])
    for bikes in (0, docks * 2 // 3):
        runs, trajectory = simulated(rates, dispersion, docks, bikes), risk.trajectory(np.array([bikes]), no_vans(risk))
        assert_is_mean_of(risk.curves().failures[0, bikes], runs[..., :2].sum(axis=1))
        assert_is_mean_of(trajectory.failures[:, 0], runs[..., :2])
        assert_is_mean_of(trajectory.empty[:, 0], runs[..., 2] == 0)
        assert_is_mean_of(trajectory.full[:, 0], runs[..., 2] == docks)


def test_vans_change_the_course_as_in_a_simulation():
    rates, docks = DAYS["homes"]
    risk, vans = risk_of(np.array(rates)[:, None], 0.2, [docks]), {0: 3, 2: 18, 4: -6}
    delivered = np.array([[vans.get(hour, 0)] for hour in range(len(rates))])
    trajectory, runs = risk.trajectory(np.array([5]), delivered, lead=3), simulated(rates, 0.2, docks, 5, vans)
    assert_is_mean_of(trajectory.failures[:, 0], runs[..., :2])
    assert_is_mean_of(trajectory.stock_at_lead[0], runs[:, 2, 2, None] == np.arange(docks + 1))


def test_unlike_stations_in_one_call_each_get_the_matrix_exponentials_figures():
    random = np.random.default_rng(0)
    docks = np.array([1, 2, 120, *random.integers(5, 45, 40)])
    mean = random.lognormal(0, 1, (len(docks), 1)) * random.gamma(1, 2, (12, len(docks), 2))
    curves = risk_of(mean, 0, docks).curves()
    for station, size in enumerate(docks):
        exact = exact_failures(mean[:, station], size)
        np.testing.assert_allclose(curves.failures[station, : size + 1], exact, rtol=0.005, atol=0.01)
        for weight in (0.2, 1, 5):
            cost = exact @ [1, weight]
            assert cost[curves.targets(weight)[station]] < cost.min() + 0.02


def test_an_uncertain_forecast_expects_more_failures_than_its_mean_does():
    sure, unsure = (risk_of([[(10, 1)]], dispersion, [20]).curves().failures[0, 15, 0] for dispersion in (0, 0.5))
    assert sure < 0.15
    assert unsure > 0.9


def test_a_station_with_no_demand_is_best_half_full_and_safe_at_any_stock():
    curves = risk_of(np.zeros((24, 1, 2)), 0.2, [20]).curves()
    assert curves.targets().tolist() == [10]
    assert np.concatenate(curves.safe_ranges(np.zeros((1, 2)), 0.95)).tolist() == [0, 20]


@pytest.mark.parametrize(("docks", "has_range"), [(30, True), (6, False)])
def test_the_safe_range_is_the_stocks_that_serve_the_level_on_both_sides(docks, has_range):
    rates = np.array([(8, 2), (3, 7), (5, 5)], float)
    safe = np.flatnonzero((exact_failures(rates, docks) <= 0.05 * rates.sum(axis=0)).all(axis=1))
    (low,), (high,) = risk_of(rates[:, None], 0, [docks]).curves().safe_ranges(rates.sum(axis=0)[None], 0.95)
    assert list(range(low, high + 1)) == safe.tolist()
    assert bool(len(safe)) == has_range


def test_work_past_the_limit_is_refused():
    with pytest.raises(TooLargeError, match="fewer hours"):
        risk_of(np.full((336, 100, 2), 5000), 0.2, [400] * 100)
