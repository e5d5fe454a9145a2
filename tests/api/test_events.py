import shutil

import pytest

import bikecast
from tests.conftest import END
from tests.demand import at
from tests.servers import problem, serving

TOWN = "/v1/models/town"
MATCH = {"kind": " Match", "from": "2025-06-02T18:00", "until": at(END + 22), "stations": ["101"], "extra_trips": 100}


@pytest.fixture(scope="module")
def store(trained_store, tmp_path_factory):
    return shutil.copytree(trained_store, tmp_path_factory.mktemp("events") / "store")


@pytest.fixture(scope="module")
def site(store):
    with serving(store, {"BIKECAST_DATABASE_URL": "", "BIKECAST_API_KEY": "k" * 32}) as server:
        server.headers["Authorization"] = f"Bearer {'k' * 32}"
        yield server


def test_an_event_reaches_forecasts_advice_and_python_until_it_is_deleted(site, store):
    def departures():
        served = site.post(f"{TOWN}/forecast", json={"start": at(END), "stations": ["101"]}).json()
        with bikecast.load("town", store=store) as town:
            loaded = town.forecast(start=at(END)).mean[:, 0, 0].sum()
        stock = [{"station_id": "101", "bikes": 5}]
        advice = site.post(f"{TOWN}/rebalance", json={"start": at(END), "hours": 24, "stations": stock}).json()
        return (
            sum(served["stations"][0]["departures"]["mean"]),
            loaded,
            sum(advice["stations"][0]["failures_at_target"].values()),
        )

    usual = departures()
    stored = site.put(f"{TOWN}/events/cup final", json=MATCH).json()
    assert stored == MATCH | {"id": "cup final", "kind": "match", "from": at(END + 18)}
    *trips, failures = departures()
    assert trips == pytest.approx([usual[0] + 100] * 2, abs=0.1)
    assert failures > usual[2] + 1
    assert site.get(f"{TOWN}/events").json()["events"] == [stored]
    assert site.get(f"{TOWN}/events", params={"from": at(END + 22)}).json()["events"] == []
    assert site.delete(f"{TOWN}/events/cup final").json() == stored
    assert departures() == usual
    problem(site.delete(f"{TOWN}/events/cup final"), 404)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"until": MATCH["from"]}, "must end after"),
        ({"until": "2025-09-01T00:00"}, "31 days"),
        ({"from": "2025-03-09T02:30"}, "never occurs"),
        ({"stations": ["101", "nowhere"]}, "unknown station 'nowhere'"),
        ({"stations": []}, "stations"),
        ({"kind": "closure"}, "no extra trips"),
        ({"kind": " "}, "kind"),
        ({"extra_trips": -1}, "extra_trips"),
    ],
)
def test_a_faulty_event_is_refused_with_its_cause(site, change, cause):
    refused = site.put(f"{TOWN}/events/faulty", json=MATCH | change)
    assert cause in str(problem(refused, 422))
    assert "faulty" not in site.get(f"{TOWN}/events").text


def test_changing_events_takes_the_key(site):
    for method in ("PUT", "DELETE"):
        problem(site.request(method, f"{TOWN}/events/a", json=MATCH, headers={"Authorization": "Bearer x"}), 401)


def test_a_plain_training_learns_the_stored_events(site, store, city):
    event = {"kind": "parade", "from": at(END - 40), "until": at(END - 36)}
    assert site.put("/v1/models/city/events/parade", json=event).is_success
    version = bikecast.train(city.data, "city", store=store, effort=0.02, promote=False).version
    with bikecast.load("city", store=store, version=version) as trained:
        assert list(trained.model.network.events.crowds.trained) == ["parade"]
