"""Every release must open what the first one stored. Add a sample for a new format; never change one."""

from pathlib import Path

import pytest

from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.conftest import END
from tests.demand import ask, at

STORE = Store(Path(__file__).parents[1] / "samples" / "store-format-1")


def test_a_demand_model_of_format_1_forecasts_as_it_did():
    weather = [{"time": at(END + 8), "temperature_c": 15, "precipitation_mm": 1}]
    forecast = ask(Forecaster(load(STORE.read("village"))), END + 8, hours=2, weather=weather)
    assert forecast.mean[0].ravel() == pytest.approx([4.504, 1.937, 2.737, 8.013, 3.026, 2.142], rel=0.01)
    assert (forecast.station_ids, forecast.observed_until) == (("101", "102", "103"), at(END))


def test_a_table_model_of_format_1_predicts_as_it_did():
    row = {
        "yr": 1,
        "holiday": 0,
        "temp": 0.6,
        "hum": 0.5,
        "windspeed": 0.2,
        "season": 2,
        "weathersit": 1,
        "mnth": 6,
        "hr": 8,
        "weekday": 2,
    }
    assert load(STORE.read("table")).predict([row]) == pytest.approx([712.1], rel=0.001)
