"""Fits on synthetic towns, held against their true rates."""

from dataclasses import replace

import numpy as np
import pytest

from bikecast.data.simulation import simulate
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.training.backtest import replay, until
from bikecast.training.demand.fit import fit
from bikecast.training.demand.train import prepared
from bikecast.training.scores import Errors
from tests.conftest import END
from tests.demand import ask, editable, fitted, true_weather

LAST_WEEK = END - 168


def last_week(data, town):
    return ask(
        Forecaster(fitted(until(data, LAST_WEEK))),
        LAST_WEEK,
        hours=168,
        weather=true_weather(town.data, LAST_WEEK, 168),
    )


def test_the_same_seed_gives_the_same_weights_and_another_does_not(city):
    first, again, other = (fit(city.data, seed, 0.05, lambda done: None).files["weights.npz"] for seed in (1, 1, 2))
    assert first == again != other


def test_shares_recover_the_demand_that_empty_and_full_stations_hid():
    town = simulate(12, 140, seed=2, end=END, hidden_demand=True)
    unstated = editable(town.data)
    unstated.history.shares[:] = np.nan
    truth = town.rates[-168:]
    peaks = truth > 1.5 * town.rates.mean(axis=0)
    assert last_week(town.data, town).mean[peaks].sum() == pytest.approx(truth[peaks].sum(), rel=0.06)
    assert last_week(unstated, town).mean[peaks].sum() < 0.8 * truth[peaks].sum()


@pytest.fixture(scope="module")
def troubled(town):
    """Station 0 opened three days before the last week, 1 fell silent, 2 stopped being listed, and all shut twice."""
    data = editable(town.data)
    counts = data.history.counts
    counts[-168 - 20 * 24 : -168 - 15 * 24] = counts[-168 - 6 * 24 : -168 - 4 * 24] = 0
    counts[: -168 - 72, 0], counts[-3 * 168 :, 1], counts[-3 * 168 :, 2] = np.nan, 0, np.nan
    return last_week(data, town)


def test_shut_days_do_not_teach_that_demand_is_low(troubled, town):
    assert troubled.mean[:, 3:].sum() == pytest.approx(town.rates[-168:, 3:].sum(), rel=0.1)


def test_a_station_of_three_days_is_marked_new_and_forecast_sensibly(troubled, town):
    assert troubled.statuses[:4] == ["new", "quiet", "quiet", "active"]
    truth = town.rates[-168:, 0]
    counted = town.data.history.counts[-168 - 72 : -168, 0]
    own_hourly_mean = np.tile(counted.reshape(3, 24, 2).mean(axis=0), (7, 1))
    assert np.abs(troubled.mean[:, 0] - truth).sum() < 0.6 * np.abs(own_hourly_mean - truth).sum()


def test_stations_that_went_quiet_are_not_forecast_as_busy(troubled, town):
    assert troubled.mean[:, 1:3].sum() < 0.01 * town.rates[-168:, 1:3].sum()


def test_unseen_weeks_beat_the_weekly_mean_with_honest_intervals(town):
    first = END - 14 * 24
    scores = Errors(replay(fitted(until(town.data, first)), town.data, range(first, END, 24))).headline()
    assert scores["gain"] > 0.1
    # Quantiles are whole numbers, so the band of a small count holds more than its 80%.
    assert 0.05 < scores["outside_80"] < 0.2
    assert 0.08 < scores["system_outside_80"] < 0.25


def test_departures_alone_without_weather_make_a_model_of_that_flow(town):
    data = editable(town.data)
    data.history.counts[..., 1] = data.history.weather[:] = np.nan
    document = ask(Forecaster(fitted(data)), END).document()
    assert list(document["system"]) == ["departures"]
    assert document["system"]["departures"]["mean"].sum() == pytest.approx(town.rates[-672:, :, 0].sum() / 28, rel=0.3)


def test_too_little_to_learn_from_is_refused(city):
    history = city.data.history
    with pytest.raises(InvalidInputError, match="needs a day of counts, and there are 12 hours"):
        prepared(until(city.data, history.first_hour + 12))
    with pytest.raises(InvalidInputError, match="no trips"):
        fitted(replace(city.data, history=replace(history, counts=history.counts * 0)))
