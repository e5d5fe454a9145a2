import numpy as np
import pytest

from benchmarks.expected_failures import simulate_days, totals


def test_expected_failures_match_a_known_truth_of_which_a_replay_of_recorded_trips_shows_under_half(town):
    mean = town.rates[-14 * 24 :].reshape(14, 24, -1, 2)
    dispersion, random = np.full_like(mean, 0.1), np.random.default_rng(0)
    docks = np.array([station.capacity for station in town.data.stations])
    expected, true, replayed = totals(mean, dispersion, docks, simulate_days(mean, dispersion, docks, random), random)
    assert expected == pytest.approx(true, rel=0.1)
    assert replayed < 0.5 * true
