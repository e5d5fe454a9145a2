"""Systems with little history or none, on synthetic towns. No synthetic data is in the pretrained weights."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from bikecast.data.simulation import SYSTEM, simulate
from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.backtest import ObservedHistory, replay, until
from bikecast.training.demand.train import initialise, train
from bikecast.training.demand.untrained import untrained
from bikecast.training.scores import Errors
from tests.conftest import END
from tests.demand import ask, editable, fitted, steady_weather, true_weather

FORTNIGHT = END - 14 * 24


def since(data, first):
    return replace(data, history=data.history.between(first, END))


def scores(model, data, first=FORTNIGHT):
    return Errors(replay(model, data, range(first, END, 24))).headline()


@pytest.fixture(scope="module")
def blank(town):
    return untrained(SYSTEM, town.data.stations, FORTNIGHT).load()


@pytest.fixture(scope="module")
def summer():
    end = SYSTEM.clock.hour(datetime(2025, 8, 25))
    return Forecaster(fitted(simulate(0, 56, end=end).data)), end


def test_three_days_come_near_eight_weeks_with_an_honest_interval(town):
    three_days = since(town.data, FORTNIGHT - 72)
    young = scores(fitted(until(three_days, FORTNIGHT)), three_days)
    grown = scores(fitted(until(town.data, FORTNIGHT)), town.data)
    assert young["wql"] < 1.15 * grown["wql"]
    assert 0.08 < young["system_outside_80"] < 0.3


def test_one_day_trains_and_is_scored(town, tmp_path):
    trained = train(since(town.data, END - 24), "town", Store(tmp_path), effort=0.2)
    forecast = ask(Forecaster(load(Store(tmp_path).read("town"))), END)
    assert trained.promoted
    assert trained.scores["wql"] > 0
    assert forecast.mean.sum() == pytest.approx(town.rates[-168:].sum() / 7, rel=0.4)


def test_without_counts_there_is_a_day_and_a_night_and_a_very_wide_interval(town, tmp_path):
    store = Store(tmp_path)
    initialise(SYSTEM, town.data.stations, "town", store)
    document = ask(Forecaster(load(store.read("town"))), END).document()
    departures = document["system"]["departures"]
    assert document["observed_until"] is None
    assert departures["mean"][17] > 10 * departures["mean"][3]
    assert departures["quantiles"]["0.9"][17] > 10 * departures["quantiles"]["0.1"][17]


@pytest.mark.parametrize("size", [0.2, 1, 15])
def test_a_model_without_counts_learns_the_size_of_a_system_from_two_days(blank, town, size):
    data = editable(since(town.data, FORTNIGHT))
    data.history.counts[:] = np.random.default_rng(0).poisson(size * town.rates[-336:])
    forecast = ask(
        Forecaster(blank, ObservedHistory(data.history)), FORTNIGHT + 48, weather=true_weather(data, FORTNIGHT + 48)
    )
    truth = size * town.rates[-336 + 48 :][:24]
    assert forecast.doubted_hours == []
    assert forecast.mean.sum() == pytest.approx(truth.sum(), rel=0.35)
    assert np.corrcoef(forecast.mean.sum((0, 2)), truth.sum((0, 2)))[0, 1] > 0.8
    assert forecast.system_dispersion[8:20].mean() < 0.5


def test_a_model_of_a_summer_knows_that_cold_keeps_riders_in(summer):
    forecaster, end = summer
    trips = [
        ask(forecaster, end, hours=48, weather=steady_weather(end, 56, temperature_c=degrees)).system_mean[24:].sum()
        for degrees in (10, 0, -15)
    ]
    assert trips[1] < 0.8 * trips[0]
    assert trips[2] < 0.8 * trips[1]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"temperature_c": -10, "wind_kmh": 30}, []),
        ({"temperature_c": -30, "wind_kmh": 30}, ["temperature_c"]),
        ({"precipitation_mm": 80, "wind_kmh": 120}, ["precipitation_mm", "wind_kmh"]),
    ],
)
def test_an_answer_names_weather_that_no_training_saw(summer, values, named):
    forecaster, end = summer
    assert ask(forecaster, end, weather=steady_weather(end + 5, 1, **values)).document()["unfamiliar_inputs"] == named


def test_a_sudden_rush_lingers_into_the_next_hour_and_no_further(town, trained_store):
    model = load(Store(trained_store).read("town"))
    day = replace(editable(town.data).history.between(END - 168, END - 168 + 13), first_hour=END)
    usual = ask(Forecaster(model, ObservedHistory(day)), END + 13).system_mean[:, 0]
    day.counts[-1] *= 2
    rise = ask(Forecaster(model, ObservedHistory(day)), END + 13).system_mean[:, 0] / usual
    assert rise[0] > 1.2
    assert rise[8] < 1.08
