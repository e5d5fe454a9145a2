import numpy as np
import pytest

from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.inspection import demand, factors, table
from bikecast.model.inspection.groups import MOST_GROUPS, by_typicality, cluster
from bikecast.model.inspection.requests import (
    DemandActivationsRequest,
    DemandEffectsRequest,
    OneSeriesRequest,
    TableActivationsRequest,
    TableEffectsRequest,
)
from bikecast.model.inspection.table_inputs import describe_inputs
from bikecast.store.loading import load
from bikecast.store.store import STARTERS, Store
from tests.tables import repairs, train_on

TUESDAY = {"start": "2026-06-02T00:00", "hours": 24}


@pytest.fixture(scope="module")
def washington():
    return Forecaster(load(Store(STARTERS).read("starter-washington")))


@pytest.fixture(scope="module")
def town_model(trained_store):
    return Forecaster(load(Store(trained_store).read("town")))


def effects(forecaster, **fields):
    return demand.effects(forecaster, DemandEffectsRequest(**TUESDAY | fields))


def test_copies_are_grouped_and_opposites_and_constants_are_not():
    random = np.random.default_rng(0)
    one, other = random.normal(size=(2, 500, 1))
    values = np.hstack([one * range(1, 7), -one.repeat(6, 1), other.repeat(6, 1)]) + random.normal(0, 0.1, (500, 18))
    values = np.hstack([values, np.ones((500, 2))])
    assert [group.tolist() for group in cluster(values)] == [[*range(6)], [*range(6, 12)], [*range(12, 18)], [18, 19]]
    neurons, likeness = by_typicality(values, np.arange(6))
    assert neurons[-1] == 0  # the weakest copy is the noisiest
    assert likeness == pytest.approx(np.corrcoef(values[:, :6].T)[np.triu_indices(6, 1)].mean(), abs=1e-3)


def test_a_small_layer_is_not_grouped_and_a_varied_one_is_kept_short():
    noise = np.random.default_rng(0).normal(size=(200, 100))
    assert len(cluster(noise[:, :1].repeat(10, 1))) == 10
    assert len(cluster(noise)) == MOST_GROUPS


@pytest.mark.parametrize("layer", ["hidden1", "hidden2"])
@pytest.mark.parametrize("stations", [(), ("105",)])
def test_an_effect_is_the_trips_that_silencing_the_group_takes_away(town_model, layer, stations):
    measured = effects(town_model, layer=layer, stations=stations)
    for group in measured["groups"][0], measured["groups"][-1]:
        silence = {layer: dict.fromkeys(map(str, group["neurons"]), 0)}
        request = DemandActivationsRequest(**TUESDAY, stations=stations, scale_neurons=silence)
        forecast = demand.activations(town_model, request)["forecast"]
        without = (forecast["stations"] or [forecast["system"]])[0]["arrivals"]["mean"]
        assert measured["predicted"]["arrivals"] - group["effects"]["arrivals"] == pytest.approx(without, abs=2e-3)
    listed = sorted(neuron for group in measured["groups"] for neuron in group["neurons"])
    # The neurons that divide the total among the stations come last, and are left out of the system's answer.
    assert listed == list(range(len(listed)))
    assert (len(listed) == town_model.model.manifest["layers"][layer]) == bool(stations)


def test_a_few_groups_make_the_starter_s_morning_rush(washington):
    measured = effects(washington)
    assert len(measured["groups"]) <= 30
    leader = max(measured["groups"], key=lambda group: abs(group["effects"]["departures"][8]))
    assert abs(leader["effects"]["departures"][8]) > 0.1 * measured["predicted"]["departures"][8]
    if leader["activation"][8] < 0:
        assert leader["dip_label"]

    alone = effects(washington, group=leader["group"])["groups"]
    assert sorted(neuron for entry in alone for neuron in entry["neurons"]) == sorted(leader["neurons"])
    described = demand.anatomy(washington).describe("hidden2", leader["neurons"][0])
    assert described["layers"][0]["neurons"][0]["group"] == leader["group"]


def test_the_neurons_for_rain_are_one_group_that_takes_trips_away(washington):
    wet = [{"time": "2026-06-02T08:00", "precipitation_mm": 4}]
    (rain,) = (
        group for group in effects(washington, weather=wet)["groups"] if group["label"] == "fewer trips from rain"
    )
    assert rain["effects"]["departures"].argmin() == 8
    assert rain["effects"]["departures"].max() <= 0


@pytest.mark.parametrize(("fields", "cause"), [({"layer": "top"}, "no layer 'top'"), ({"group": 999}, "no group 999")])
def test_an_unknown_layer_or_group_is_named(washington, fields, cause):
    with pytest.raises(InvalidInputError, match=cause):
        effects(washington, **fields)


def test_the_assumed_weather_follows_the_season_and_given_back_changes_little(washington):
    def explained(start, **fields):
        return factors.explain(washington, OneSeriesRequest(start=start, hours=24, **fields))

    january, july = explained("2026-01-13T00:00"), explained("2026-07-14T00:00")
    temperatures = [answer["assumed_weather"]["temperature_c"] for answer in (january, july)]
    assert -5 < np.mean(temperatures[0]) < 8 < 20 < np.mean(temperatures[1]) < 32
    assert temperatures[0][15] > temperatures[0][5]
    for answer in january, july:
        assumed = answer["assumed_weather"]
        rows = [
            {"time": time} | {field: assumed[field][hour] for field in assumed}
            for hour, time in enumerate(answer["times"])
        ]
        again = explained(answer["times"][0], weather=rows)
        totals = [told["flows"]["departures"]["mean"].sum() for told in (again, answer)]
        assert totals[0] == pytest.approx(totals[1], rel=0.03)
    frost = explained("2026-07-14T00:00", weather=[{"time": "2026-07-14T00:00", "temperature_c": -30}])
    assert frost["assumed_weather"]["temperature_c"][0] == -30


@pytest.fixture(scope="module")
def repair_model(tmp_path_factory):
    rows = repairs().assign(weekend=lambda rows: rows.index % 7 // 5, wet=lambda rows: (rows.rain_mm / 5).clip(0, 1))
    sections = {"inputs": {"unchanged": ["weekend", "wet"]}, "network": {"hidden": [40, 6]}, "training": {"epochs": 5}}
    return train_on(tmp_path_factory.mktemp("table"), rows, units={"rain_mm": "mm"}, **sections)[1]


def test_a_table_model_s_effects_are_in_its_target_s_unit(repair_model):
    rows = [describe_inputs(repair_model)["typical_row"] | {"trips": trips} for trips in (300, 1400)]
    measured = table.effects(repair_model, TableEffectsRequest(rows=rows, layer="hidden1"))
    assert len(measured["groups"]) <= MOST_GROUPS
    group = measured["groups"][0]
    silence = {"hidden1": dict.fromkeys(map(str, group["neurons"]), 0)}
    without = table.activations(repair_model, TableActivationsRequest(rows=rows, scale_neurons=silence))["predictions"]
    assert group["effects"]["repairs"] == pytest.approx(np.subtract(repair_model.predict(rows), without), abs=1e-4)


def test_a_fraction_from_0_to_1_is_not_taken_for_a_flag(repair_model):
    described, training = describe_inputs(repair_model), repairs().head(240)
    assert set(described["whole_numbers"]) == {"weekend", "trips"}
    typical = described["typical_row"]
    assert (typical["weekend"], typical["trips"]) == (0, round(training.trips.mean()))
    assert typical["wet"] == pytest.approx((training.rain_mm / 5).clip(0, 1).mean(), rel=1e-3)
    assert typical["depot"] == training.depot.mode()[0]
    assert described["units"] == {"rain_mm": "mm"}
