import numpy as np
import pytest

from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.conftest import END
from tests.demand import ask, at, steady_weather


@pytest.fixture(scope="module")
def forecaster(trained_store):
    return Forecaster(load(Store(trained_store).read("town")))


def test_the_system_is_the_sum_of_its_stations_and_less_sure_than_independence_says(forecaster):
    forecast = ask(forecaster, END)
    assert forecast.system_mean == pytest.approx(forecast.mean.sum(axis=1), rel=1e-4)
    assert (forecast.mean > 0).all()
    assert (forecast.dispersion >= forecast.system_dispersion[:, None] - 1e-6).all()


def test_an_hour_has_the_same_forecast_in_a_short_window_as_in_a_long_one(forecaster):
    assert ask(forecaster, END, hours=5.0).mean == pytest.approx(ask(forecaster, END, hours=336).mean[:5], rel=1e-3)


@pytest.mark.parametrize(
    ("field", "values"),
    [("precipitation_mm", [0, 0.1, 1, 5, 50, 400]), ("condition", ["clear", "light_rain", "heavy_rain"])],
)
def test_more_rain_always_means_fewer_riders(forecaster, field, values):
    totals = [ask(forecaster, END, weather=steady_weather(END, **{field: value})).system_mean for value in values]
    assert (np.diff(totals, axis=0) < 0).all()


def test_a_model_that_has_seen_only_spring_expects_fewer_riders_in_great_heat(forecaster):
    cold, mild, hot = (
        ask(forecaster, END, weather=steady_weather(END, temperature_c=t)).mean.sum() for t in (3, 23, 41)
    )
    assert cold < mild > hot


def test_two_weather_rows_for_one_hour_are_merged_and_the_later_value_wins(forecaster):
    rows = steady_weather(END, temperature_c=30, precipitation_mm=2) + steady_weather(END, temperature_c=12)
    merged = steady_weather(END, temperature_c=12, precipitation_mm=2)
    assert ask(forecaster, END, weather=rows).mean == pytest.approx(ask(forecaster, END, weather=merged).mean)


def test_weather_that_is_left_out_is_named_and_widens_the_interval(forecaster):
    mild = {"temperature_c": 20, "humidity_pct": 60, "wind_kmh": 10}
    whole, part, none = (
        ask(forecaster, END, weather=steady_weather(END, **values))
        for values in ({**mild, "precipitation_mm": 0}, mild, {})
    )
    assert [f.weather[0] for f in (whole, part, none)] == ["given", "given", "typical"]
    assert [whole.typical_inputs, part.typical_inputs] == [[], ["precipitation_mm"]]
    assert whole.system_dispersion.mean() < part.system_dispersion.mean() < none.system_dispersion.mean()


def test_a_provider_completes_an_hour_and_never_overrules_the_caller(forecaster):
    def request(**values):
        return ForecastRequest(start=at(END), weather=steady_weather(END, **values))

    cold = {"temperature_c": 2, "humidity_pct": 60, "wind_kmh": 10}
    completed = forecaster.forecast(request(condition="clear"), request(**cold, precipitation_mm=9).weather)
    assert completed.mean == pytest.approx(forecaster.forecast(request(**cold, condition="clear")).mean)
    assert set(completed.weather) == {"given"}


@pytest.mark.parametrize("years", [1, 10, 70])
def test_a_date_years_on_gives_a_like_day_with_a_wider_interval(forecaster, years):
    later = END + round(years * 365.25 / 7) * 168 + 48
    near, far = ask(forecaster, END + 48), ask(forecaster, later)
    assert far.system_mean.sum() == pytest.approx(near.system_mean.sum(), rel=0.25)
    assert far.system_dispersion.mean() > near.system_dispersion.mean() + 0.04
    assert far.observed_until == at(END)


def test_a_closure_takes_its_minutes_once_from_its_stations(forecaster):
    closure = {"from": "2025-06-02T08:30", "until": "2025-06-02T10:00", "stations": ["101"]}
    usual, closed = ask(forecaster, END), ask(forecaster, END, closures=[closure, closure])
    assert (closed.mean / usual.mean)[7:11, 0, 0] == pytest.approx([1, 0.5, 0, 1])
    assert closed.mean[10:] == pytest.approx(usual.mean[10:])
    assert usual.mean[9, 1:].sum() < closed.mean[9].sum() < usual.mean[9].sum()
    assert closed.system_mean == pytest.approx(closed.mean.sum(axis=1), rel=1e-4)


def test_an_unknown_station_is_named(forecaster):
    with pytest.raises(InvalidInputError, match="unknown station '0101'"):
        ask(forecaster, END, stations=["101", "0101"])
