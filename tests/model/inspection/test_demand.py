import numpy as np
import pytest

from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.inspection import demand, factors
from bikecast.model.inspection.requests import DemandActivationsRequest, OneSeriesRequest
from bikecast.store.loading import load
from bikecast.store.store import Store

MONDAY = {"start": "2025-06-02T00:00", "hours": 24}
DOWNPOUR = [{"time": f"2025-06-02T{hour:02}:00", "precipitation_mm": 4} for hour in range(12, 20)]


@pytest.fixture(scope="module", params=[("city", ()), ("town", ()), ("town", ("105",))], ids=str)
def series(request, trained_store):
    return Forecaster(load(Store(trained_store).read(request.param[0]))), MONDAY | {"stations": request.param[1]}


def look(series, **fields):
    return demand.activations(series[0], DemandActivationsRequest(**series[1] | fields))


def why(series, **fields):
    return factors.explain(series[0], OneSeriesRequest(**series[1] | fields))["flows"]["departures"]


def mean(forecast, flow="departures"):
    return np.array((forecast["stations"] or [forecast["system"]])[0][flow]["mean"])


def plain_mean(series, **fields):
    return mean(series[0].forecast(ForecastRequest(**series[1] | fields)).document())


def test_the_forecast_beside_the_activations_is_the_ordinary_one(series):
    seen = look(series, weather=DOWNPOUR)
    assert mean(seen["forecast"]) == pytest.approx(plain_mean(series, weather=DOWNPOUR))
    shapes = {layer["name"]: layer["values"].shape for layer in seen["layers"]}
    assert shapes == {name: (24, width) for name, width in series[0].model.manifest["layers"].items()}


@pytest.mark.parametrize("fields", [{}, {"top": 3}, {"scale_neurons": {"hidden1": {"0": 0}, "hidden2": {"1": 3}}}])
def test_contributions_and_baseline_add_up_to_the_log_rate(series, fields):
    seen = look(series, weather=DOWNPOUR, **fields)
    for flow, parts in seen["contributions"].items():
        rate = np.exp(parts["values"].sum(axis=1) + parts["baseline"])
        assert rate == pytest.approx(mean(seen["forecast"], flow), rel=1e-4, abs=1e-4)


def test_no_part_of_the_systems_rate_is_swept_into_the_baseline(series):
    terms = look(series, weather=DOWNPOUR, stations=())["contributions"]["departures"]["baseline_terms"]
    assert terms["sharing"] == pytest.approx(0, abs=1e-4)


def test_a_stations_neurons_explain_its_share_up_to_a_term_that_all_stations_have(trained_store):
    town = Forecaster(load(Store(trained_store).read("town"))), MONDAY
    one, other = (look(town, stations=[name])["contributions"]["arrivals"] for name in ("101", "108"))
    assert one["baseline_terms"]["sharing"] == pytest.approx(other["baseline_terms"]["sharing"], abs=1e-4)
    assert np.abs(one["values"] - other["values"]).max() > 0.01


def test_a_silenced_neuron_moves_that_forecast_and_no_other(series):
    before = look(series, top=1)
    neuron = before["ranking"][0]["neuron"]
    silenced = look(series, top=1, scale_neurons={"hidden2": {str(neuron): 0}})
    assert silenced["layers"][0]["neurons"] == [neuron]
    assert not silenced["layers"][0]["values"].any()
    assert mean(silenced["forecast"]) != pytest.approx(mean(before["forecast"]), rel=1e-3)
    assert plain_mean(series) == pytest.approx(mean(before["forecast"]))


def test_every_neuron_is_scaled_under_its_own_number(series):
    for before in look(series, weather=DOWNPOUR)["layers"]:
        scales = np.linspace(0.5, 1.5, len(before["neurons"]))
        asked = {before["name"]: {str(neuron): scale for neuron, scale in enumerate(scales.tolist())}}
        after = {layer["name"]: layer for layer in look(series, weather=DOWNPOUR, scale_neurons=asked)["layers"]}
        np.testing.assert_allclose(after[before["name"]]["values"], before["values"] * scales, atol=1e-5)


def test_rain_that_kept_nobody_home_is_blamed_on_a_rain_neuron(series):
    dry = plain_mean(series).tolist()
    first = look(series, weather=DOWNPOUR, actual={"departures": dry}, top=1)["ranking"][0]
    assert "rain" in first["label"]
    assert first["best_scale"] < 1
    mended = look(series, weather=DOWNPOUR, scale_neurons={"hidden2": {str(first["neuron"]): first["best_scale"]}})
    misses = [((rates - dry) ** 2).sum() for rates in (mean(mended["forecast"]), plain_mean(series, weather=DOWNPOUR))]
    assert 1 - misses[0] / misses[1] == pytest.approx(first["blame"], abs=0.1)


def test_listed_weights_are_those_behind_the_contributions(series):
    seen = look(series)
    first, last = demand.anatomy(series[0], *series[1]["stations"]).describe()["layers"]
    weights = [neuron["output_weights"]["arrivals"] for neuron in last["neurons"]]
    np.testing.assert_allclose(
        seen["layers"][-1]["values"] * weights, seen["contributions"]["arrivals"]["values"], atol=1e-4
    )
    assert {"hour_8", "day_off", "temperature"} <= first["neurons"][0]["weights"].keys()
    assert any(" h" in neuron["label"] for neuron in first["neurons"])


def test_the_factors_multiply_to_the_forecast(series):
    fields = {"weather": DOWNPOUR, "closures": [{"from": "2025-06-02T08:30", "until": "2025-06-02T10:00"}]}
    told = why(series, **fields)["factors"]
    assert np.prod(list(told.values()), axis=0) == pytest.approx(plain_mean(series, **fields), rel=1e-4, abs=1e-4)
    assert told["closures"][7:11] == pytest.approx([1, 0.5, 0, 1], abs=1e-4)


def test_each_cause_lands_in_its_own_factor(series):
    usual, wet = why(series), why(series, weather=DOWNPOUR)
    independence_day = why(series, start="2025-07-04T00:00")
    assert usual["factors"]["time_of_week"][3] < 0.3 < 1.3 < usual["factors"]["time_of_week"][17]
    assert usual["factors"]["holiday"] == pytest.approx(1, abs=1e-4)
    assert usual["factors"]["weather"][17] == pytest.approx(1, abs=0.2)
    assert wet["factors"]["weather"][17] < 0.4  # the town keeps 0.27 of its riders
    assert wet["factors"]["season"] == pytest.approx(usual["factors"]["season"])
    assert "weather -" in wet["reasons"][17]
    assert independence_day["factors"]["holiday"][8] < 0.7
