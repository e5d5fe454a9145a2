"""Every release must open what the earlier ones stored. Add a sample for a new format; never change one."""

from dataclasses import replace
from pathlib import Path

import pytest

from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.backtest import ObservedHistory
from tests.conftest import END
from tests.demand import ask, at

STORES = {number: Store(Path(__file__).parents[1] / "samples" / f"store-format-{number}") for number in (1, 2, 3)}


def test_a_demand_model_of_format_1_forecasts_as_it_did():
    weather = [{"time": at(END + 8), "temperature_c": 15, "precipitation_mm": 1}]
    forecast = ask(Forecaster(load(STORES[1].read("village"))), END + 8, hours=2, weather=weather)
    assert forecast.mean[0].ravel() == pytest.approx([4.504, 1.937, 2.737, 8.013, 3.026, 2.142], rel=0.01)
    assert (forecast.station_ids, forecast.observed_until) == (("101", "102", "103"), at(END))


@pytest.mark.parametrize(
    ("format_version", "hours_later", "trips", "dispersion"),
    [
        (1, 0, [55.46, 67.86, 73.4, 67.16, 36.15, 36.43], 0.0641),
        (1, 81, [57.5, 64.31, 71.47, 72.28, 41.65, 37.18], 0.0689),
        (1, 360, [51.08, 50.04, 58.19, 58.85, 31.12, 30.58], 0.0833),
        (1, 4800, [55.67, 49.02, 46.8, 53.63, 25.77, 22.98], 0.1717),
        (2, 0, [58.09, 71.11, 72.05, 63.13, 35.74, 36.24], 0.0673),
        (2, 81, [57.13, 58.3, 71.87, 79.95, 43.27, 34.65], 0.0726),
        (3, 0, [57.86, 70.56, 71.96, 69.0, 38.92, 36.77], 0.0436),
        (3, 81, [61.99, 68.97, 75.96, 73.26, 42.36, 38.56], 0.0459),
    ],
)
def test_a_demand_model_follows_observations_as_it_did(format_version, hours_later, trips, dispersion):
    """The values are those of the release that wrote it, when the version's three weeks are observed again."""
    model = load(STORES[format_version].read("village"))
    observed = ObservedHistory(replace(model.metadata.recent, first_hour=END))
    forecast = ask(Forecaster(model, observed), END + hours_later)
    assert forecast.mean.sum(axis=0).ravel() == pytest.approx(trips, rel=0.003)
    assert forecast.system_dispersion.mean() == pytest.approx(dispersion, rel=0.003)


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_table_model_predicts_as_it_did(format_version):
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
    assert load(STORES[format_version].read("table")).predict([row]) == pytest.approx([712.1], rel=0.001)
