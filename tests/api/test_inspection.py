import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.servers import problem, serving
from tests.tables import train_on

ROWS = {"rows": [{"depot": "Harbour", "trips": 1000, "rain_mm": 1.5}]}
DAY = {"start": "2025-06-02T06:00", "hours": 6, "stations": ["105"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory, trained_store):
    folder = tmp_path_factory.mktemp("inspection")
    shutil.copytree(trained_store, folder / "store")
    train_on(folder)
    with serving(folder / "store") as running:
        yield running


def test_a_users_recipe_is_served_by_every_route(server):
    answers = [
        server.post(f"/v1/models/repairs/{route}", json=ROWS).json() for route in ("predict", "activations", "explain")
    ]
    for answer in answers:
        assert (answer["model"], answer["version"]) == ("repairs", "1")
        assert answer["predictions"] == pytest.approx([42], abs=1.5)
    assert [len(layer["values"][0]) for layer in answers[1]["layers"]] == [12, 6]
    (layer,) = server.get("/v1/models/repairs/neurons?layer=hidden1&neuron=3").json()["layers"]
    (neuron,) = layer["neurons"]
    assert neuron["weights"].keys() == {"trips", "rain_mm", "depot=Harbour", "depot=North", "depot=Zürich West"}


def test_scaled_neurons_do_not_reach_requests_that_run_beside_them(server):
    silence = {"scale_neurons": {"hidden1": dict.fromkeys(map(str, range(8)), 0)}}

    def ask(scaled):
        if scaled:
            return server.post("/v1/models/town/activations", json=DAY | silence).json()["forecast"]
        return server.post("/v1/models/town/forecast", json=DAY).json()

    usual, scaled = ask(False), ask(True)
    assert usual["stations"] != scaled["stations"]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(ask, [False, True] * 12))
    for answer, wanted in zip(answers, [usual, scaled] * 12, strict=True):
        assert answer["system"]["arrivals"]["mean"] == pytest.approx(wanted["system"]["arrivals"]["mean"], abs=1e-3)


def test_a_station_that_was_never_trained_on_is_explained_too(server):
    opened = {"station_id": "900", "latitude": 40.001, "longitude": -76.001}
    counts = [{"time": "2025-06-02T05:00", "station_id": "900", "departures": 2, "arrivals": 1}]
    server.post("/v1/models/town/observations", json={"stations": [opened], "counts": counts}).raise_for_status()
    forecast, seen, told = (
        server.post(f"/v1/models/town/{route}", json=DAY | {"stations": ["900"]}).raise_for_status().json()
        for route in ("forecast", "activations", "explain")
    )
    mean, parts = forecast["stations"][0]["departures"]["mean"], seen["contributions"]["departures"]
    assert np.exp(np.sum(parts["values"], axis=1) + parts["baseline"]) == pytest.approx(mean, abs=1e-3)
    assert np.prod(list(told["flows"]["departures"]["factors"].values()), axis=0) == pytest.approx(mean, abs=1e-3)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("repairs/predict", {"rows": [ROWS["rows"][0] | {"depot": "South"}]}, "never seen in training"),
        ("repairs/activations", DAY, "rows"),
        ("town/predict", ROWS, "town is a demand model"),
        ("town/activations", DAY | {"stations": ["101", "102"]}, "stations"),
        ("town/activations", DAY | {"scale_neurons": {"hidden1": {"99999": 0}}}, "has no neuron '99999'"),
        ("town/activations", DAY | {"actual": {"rentals": [1] * 6}}, "no flow 'rentals'"),
        ("town/explain", DAY | {"stations": ["nowhere"]}, "nowhere"),
        ("town/neurons?neuron=1", None, "name the neuron's layer too"),
        ("repairs/neurons?station=101", None, "has no stations"),
    ],
)
def test_a_bad_request_names_the_cause(server, path, body, cause):
    response = server.request("POST" if body else "GET", f"/v1/models/{path}", json=body)
    assert cause in problem(response, 422)["detail"]
