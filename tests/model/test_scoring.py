import numpy as np
import pytest

from bikecast.data.history import History
from bikecast.model import scoring
from bikecast.model.scoring import ErrorSums

BOTH = [0, 1]


def counted(hours, trips=10.0):
    history = History.unknown(0, hours, ("a", "b"))
    history.counts[:] = trips
    return history


def compared(history, station_mean=10.0):
    mean = np.full((24, 3, 2), station_mean, np.float32)
    mean[:, 0] *= 2
    return scoring.compare(history, BOTH, mean, np.full_like(mean, 1e-3), np.full((24, 2, 2), 5, np.float32))


def test_scores_are_those_worked_out_by_hand():
    stations = ErrorSums.of(compared(counted(24, trips=15)))[:, 1:].sum()
    # Poisson's deciles at a mean of 10 are all below the 15 trips counted.
    deciles = np.array([6, 7, 8, 9, 10, 11, 12, 13, 14])
    assert stations.figures()["wql"] == pytest.approx(
        2 * np.mean(np.arange(1, 10) / 10 * (15 - deciles)) / 15, abs=1e-4
    )
    assert stations.figures()["mae"] == 5
    assert stations.calibration() == {
        "bias": -0.3333,
        "weekly_mean_bias": -0.6667,
        "coverage_80": 0,
        "weekly_mean_coverage_80": 0,
    }


def test_a_count_is_judged_against_the_part_of_the_hour_and_system_that_it_covers():
    history = counted(24)
    history.counts[3, 0], history.shares[3, 0] = 5, 0.5
    history.counts[4, 1] = np.nan
    comparison = compared(history)
    assert comparison.mean[3, :, 0].tolist() == [15, 5, 10]
    assert comparison.mean[4, 0, 0] == comparison.actual[4, 0, 0] == 10
    assert ErrorSums.of(comparison).sum().calibration()["bias"] == 0


def test_a_typing_error_spoils_neither_the_score_nor_the_weekly_mean():
    day, past = counted(24), counted(scoring.WEEKLY_MEAN_HOURS)
    day.counts[8, 0, 0] = past.counts[8, 0, 0] = 999_999
    day.counts[20, 1, 0] = 300  # a match ends
    assert ErrorSums.of(compared(day))[:, 1:].sum().trips == 94 * 10 + 300
    assert (scoring.weekly_mean(past, 24, BOTH) == 10).all()


def test_the_weekly_mean_is_of_the_same_hour_of_the_week_or_else_of_the_day():
    past = counted(scoring.WEEKLY_MEAN_HOURS)
    past.counts[5] = 50
    assert scoring.weekly_mean(past, 200, BOTH)[[5, 29, 173], 0, 0].tolist() == [20, 10, 20]
    past.counts[:-48] = np.nan
    past.counts[-24:] = 30
    assert scoring.weekly_mean(past, 168, BOTH)[[0, 120, 144], 0, 0].tolist() == [20, 10, 30]
