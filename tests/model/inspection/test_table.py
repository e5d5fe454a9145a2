import numpy as np
import pytest

from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.inspection import table
from bikecast.model.inspection.requests import TableActivationsRequest
from bikecast.store.loading import load
from bikecast.store.store import STARTERS, Store
from tests.tables import repairs, train_on

ROWS = repairs().head(30).to_dict("records")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("table"))[1]


def look(model, rows=ROWS, **fields):
    return table.activations(model, TableActivationsRequest(rows=rows, **fields))


@pytest.mark.parametrize("fields", [{}, {"top": 2}, {"scale_neurons": {"hidden1": {"3": 0}, "hidden2": {"1": 2.5}}}])
def test_contributions_and_baseline_add_up_to_the_prediction(model, fields):
    seen = look(model, **fields)
    parts = seen["contributions"]["repairs"]
    assert parts["values"].sum(axis=1) + parts["baseline"] == pytest.approx(seen["predictions"], abs=1e-4)


def test_the_listed_weights_rebuild_the_prediction(model):
    values = dict(zip(model.columns.input_names, model.inputs(ROWS[:1])[0], strict=True))
    described = table.anatomy(model).describe()
    for layer in described["layers"]:
        for neuron in layer["neurons"]:
            total = neuron["bias"] + sum(weight * values[name] for name, weight in neuron["weights"].items())
            values[f"{layer['name']}.{neuron['neuron']}"] = np.tanh(total)
    last = described["layers"][-1]["neurons"]
    output = sum(neuron["output_weights"]["repairs"] * values[f"hidden2.{neuron['neuron']}"] for neuron in last)
    assert output + described["output_bias"]["repairs"] == pytest.approx(model.predict(ROWS[:1])[0], abs=1e-3)


def test_silencing_a_neuron_removes_its_contribution_from_that_request_alone(model):
    before, silenced = look(model), look(model, scale_neurons={"hidden2": {"4": 0}})
    lost = np.subtract(before["predictions"], silenced["predictions"])
    assert np.abs(lost).max() > 0.1
    assert lost == pytest.approx(before["contributions"]["repairs"]["values"][:, 4], abs=1e-4)
    assert model.predict(ROWS) == before["predictions"]


def test_top_keeps_the_largest_contributions(model):
    sizes = np.abs(look(model)["contributions"]["repairs"]["values"]).mean(axis=0)
    assert look(model, top=2)["layers"][0]["neurons"] == np.argsort(-sizes)[:2].tolist()


@pytest.mark.parametrize("neuron", range(6))
def test_blame_finds_the_neuron_that_makes_the_miss(model, neuron):
    actual = look(model, scale_neurons={"hidden2": {str(neuron): 0.7}})["predictions"]
    first = look(model, actual=[None, *actual[1:]], top=1)["ranking"][0]
    assert (first["neuron"], first["blame"], first["best_scale"]) == pytest.approx((neuron, 1, 0.7), abs=1e-3)


def test_columns_effects_follow_the_rule_of_the_table(model):
    rows = [{"depot": depot, "trips": trips, "rain_mm": 6} for depot, trips in (("North", 400), ("Harbour", 1200))]
    explained = table.explain(model, rows)["outputs"]["repairs"]
    gaps = {column: effect[1] - effect[0] for column, effect in explained["effects"].items()}
    assert gaps == pytest.approx({"depot": 12, "trips": 16, "rain_mm": 0}, abs=1.5)
    assert explained["baseline"] + sum(explained["effects"].values()) == pytest.approx(model.predict(rows), abs=1e-3)


def test_a_classifiers_largest_sum_is_its_class(tmp_path):
    _, classifier = train_on(tmp_path, target={"classes": "above_mean"}, training={"epochs": 5})
    seen = look(classifier, actual=[1] * len(ROWS))
    sums = [parts["values"].sum(axis=1) + parts["baseline"] for parts in seen["contributions"].values()]
    assert np.argmax(sums, axis=0).tolist() == seen["predictions"]
    assert set(seen["predictions"]) == {0, 1}
    assert 0 < seen["ranking"][0]["blame"] <= 1


def test_the_starter_has_the_books_weekend_neuron():
    neurons = table.anatomy(load(Store(STARTERS).read("starter-book"))).describe()["layers"][0]["neurons"]
    (weights,) = (one["weights"] for one in neurons if one["label"] == "11 to 16 h, Saturday to Sunday; damped by rain")
    assert weights["weekday=6"] > weights["weekday=3"]
    assert weights["hr=13"] > weights["hr=7"]
    assert weights["weathersit=1"] > weights["weathersit=3"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scale_neurons": {"hidden3": {}}}, "no layer 'hidden3'; this model has hidden1, hidden2"),
        ({"scale_neurons": {"hidden2": {"-1": 0}}}, "hidden2 has no neuron '-1'; its neurons are 0 to 5"),
        ({"actual": [1]}, "actual has 1 values for 30 rows"),
        ({"actual": [None] * 30}, "actual holds no value"),
        ({"actual": [None, "few", *[1] * 28]}, r"actual\[1\] is 'few'"),
    ],
)
def test_a_bad_probe_names_the_cause(model, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        look(model, **fields)


def test_too_many_values_are_refused(tmp_path):
    _, wide = train_on(tmp_path, network={"hidden": [300]}, training={"epochs": 1})
    with pytest.raises(TooLargeError, match="1,080,000, and the limit is 1,000,000"):
        look(wide, ROWS * 60)
