import numpy as np
import pytest

from bikecast.data.simulation import simulate
from bikecast.store.store import Store
from bikecast.training.demand.train import train
from tests.servers import eventually, metric, problem, serving

FRESH_CONNECTION = {"Connection": "close"}
MODEL = "/v1/models/past"


@pytest.fixture(scope="module")
def past(town):
    """A town whose counts end a month ago, so that later hours can be observed."""
    return simulate(3, 28, end=town.data.system.clock.current_hour() - 30 * 24).data


@pytest.fixture(scope="module")
def workers(tmp_path_factory, past):
    store = Store(tmp_path_factory.mktemp("store"))
    train(past, "past", store, effort=0.03)
    with serving(store.path, options=["--workers", "2"]) as server:
        eventually(lambda: server.log().count("Application startup complete") == 2, 120)
        server.headers.update(FRESH_CONNECTION)
        yield server


def counts(past, hours, trips):
    clock, end = past.system.clock, past.history.end_hour
    return [
        {"time": clock.iso(end + hour), "station_id": station_id, "departures": trips, "arrivals": trips}
        for hour in hours
        for station_id in past.history.station_ids
    ]


def test_drift_shows_in_the_metrics_and_raises_the_next_forecast(workers, past):
    clock, end = past.system.clock, past.history.end_hour
    before = [workers.post(f"{MODEL}/forecast", json={"start": clock.iso(end + hour)}).json() for hour in (0, 24)]
    assert metric(workers, "bikecast_forecast_error_ratio") is None

    receipt = workers.post(f"{MODEL}/observations", json={"counts": counts(past, range(24), 40)}).json()
    assert (receipt["model"], receipt["version"], receipt["counts"]) == ("past", "1", 72)

    after = workers.post(f"{MODEL}/forecast", json={"start": clock.iso(end + 24)}).json()
    assert sum(after["system"]["departures"]["mean"]) > 1.1 * sum(before[1]["system"]["departures"]["mean"])
    means = np.array(
        [[station[flow]["mean"] for flow in ("departures", "arrivals")] for station in before[0]["stations"]]
    )
    expected = np.abs(means - 40).mean() / 40, means.mean() / 40 - 1
    figures = [metric(workers, f"bikecast_forecast_{name}_ratio", model="past") for name in ("error", "bias")]
    assert figures == pytest.approx(expected, rel=1e-3)
    assert metric(workers, "bikecast_observation_age_seconds") == pytest.approx(29 * 86400, abs=2 * 3600)


def test_the_very_next_forecast_uses_an_observation_whichever_worker_answers(workers, past):
    for hour in range(24, 36):
        workers.post(f"{MODEL}/observations", json={"counts": counts(past, [hour], 2)}).raise_for_status()
        answer = workers.post(f"{MODEL}/forecast", json={"hours": 1}).json()
        assert answer["observed_until"] == past.system.clock.iso(past.history.end_hour + hour + 1)


def test_a_long_request_is_stored_whole_or_names_its_bad_row(workers, past):
    def stored():
        until = past.system.clock.iso(past.history.end_hour + 400)
        return workers.get(f"{MODEL}/counts", params={"hours": 300, "until": until}).json()["departures"]

    rows = counts(past, range(100, 400), 1)
    bad = [*rows[:777], rows[777] | {"departures": -1}, *rows[778:]]
    assert problem(workers.post(f"{MODEL}/observations", json={"counts": bad}), 422)["field"] == "counts.777.departures"
    assert stored() == [None] * 300
    assert workers.post(f"{MODEL}/observations", json={"counts": rows}).json()["counts"] == 900
    assert stored() == [3] * 300
