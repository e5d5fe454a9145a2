import json
import os
import re
import subprocess
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from bikecast.data.identity import Identity
from bikecast.data.simulation import simulate
from bikecast.live.observations import Observations
from bikecast.store.store import Store
from bikecast.training.demand.train import train
from tests.gbfs_feed import GbfsFeed
from tests.servers import COMMAND, eventually, metric, problem, serving

FRESH_CONNECTION = {"Connection": "close"}
MODEL = "/v1/models/past"


@pytest.fixture(scope="module")
def past(town):
    """A town whose counts end a month ago, so that later hours can be observed."""
    return simulate(3, 28, end=town.data.system.clock.current_hour() - 30 * 24).data


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def workers(store, past):
    train(past, "past", store, effort=0.03)
    with serving(store.path, {"BIKECAST_DATABASE_URL": ""}, options=["--workers", "2"]) as server:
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


def day_as_a_week_before(past, factor):
    week_before = (past.history.counts[-168:][:24] * factor).reshape(-1, 2).tolist()
    rows = zip(counts(past, range(24), 0), week_before, strict=True)
    return [row | {"departures": departures, "arrivals": arrivals} for row, (departures, arrivals) in rows]


def test_drift_shows_in_the_metrics_and_raises_the_next_forecast(workers, past):
    clock, end = past.system.clock, past.history.end_hour
    before = [workers.post(f"{MODEL}/forecast", json={"start": clock.iso(end + hour)}).json() for hour in (0, 24)]
    assert metric(workers, "bikecast_forecast_error_ratio") is None

    receipt = workers.post(f"{MODEL}/observations", json={"counts": day_as_a_week_before(past, 2)}).json()
    assert (receipt["model"], receipt["version"], receipt["counts"]) == ("past", "1", 72)

    after = workers.post(f"{MODEL}/forecast", json={"start": clock.iso(end + 24)}).json()
    assert sum(after["system"]["departures"]["mean"]) > 1.1 * sum(before[1]["system"]["departures"]["mean"])
    means = np.array(
        [[station[flow]["mean"] for flow in ("departures", "arrivals")] for station in before[0]["stations"]]
    )
    posted = 2 * past.history.counts[-168:][:24].transpose(1, 2, 0)
    expected = np.abs(means - posted).sum() / posted.sum(), means.sum() / posted.sum() - 1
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


@pytest.fixture
def emptied(workers):
    """The server, with no observations."""
    workers.delete(f"{MODEL}/observations", params={"from": "2000-01-02T00:00"}).raise_for_status()
    return workers


def departures(server, past, hours, **params):
    until = past.system.clock.iso(past.history.end_hour + hours)
    return server.get(f"{MODEL}/counts", params={"hours": hours, "until": until, **params}).json()["departures"]


def test_the_route_deletes_hours_or_a_station_whichever_worker_answers(emptied, past):
    clock, end, station = past.system.clock, past.history.end_hour, past.history.station_ids[0]
    body = {"counts": counts(past, range(4), 2), "complete_hours": [clock.iso(end + hour) for hour in range(4)]}
    emptied.post(f"{MODEL}/observations", json=body).raise_for_status()
    assert "at least one of" in problem(emptied.delete(f"{MODEL}/observations"), 422)["detail"]
    reply = emptied.delete(f"{MODEL}/observations", params={"from": clock.iso(end + 1), "until": clock.iso(end + 3)})
    assert (reply.json()["hours"], departures(emptied, past, 4)) == (2, [6, None, None, 6])
    emptied.delete(f"{MODEL}/observations", params={"station": station}).raise_for_status()
    assert departures(emptied, past, 4) == [4, None, None, 4]
    assert departures(emptied, past, 4, station=station) == [None] * 4


def test_a_running_server_follows_the_delete_command(emptied, past, store):
    emptied.post(f"{MODEL}/observations", json={"counts": counts(past, range(3), 2)}).raise_for_status()
    start = past.system.clock.iso(past.history.end_hour + 1)
    command = [*COMMAND, "observations", "delete", "past", "--from", start, "--store", store.path]
    assert subprocess.check_output(command, text=True) == "Deleted the observations of past in 2 hours\n"
    eventually(lambda: departures(emptied, past, 3) == [6, None, None])


def test_the_receipt_names_hours_that_cannot_be_true(emptied, past):
    day = [past.system.clock.iso(past.history.end_hour + hour) for hour in range(24)]
    lagging = emptied.post(f"{MODEL}/observations", json={"complete_hours": day}).json()
    assert lagging["doubted_hours"] == [{"time": hour, "reason": "too_few"} for hour in day]
    corrected = emptied.post(f"{MODEL}/observations", json={"counts": day_as_a_week_before(past, 1)}).json()
    assert corrected["doubted_hours"] == []


def test_weather_in_a_wrong_unit_is_refused_with_its_counts(emptied, past):
    weather = [{"time": past.system.clock.iso(past.history.end_hour), "humidity_pct": 0.62}]
    reply = emptied.post(f"{MODEL}/observations", json={"counts": counts(past, [0], 2), "weather": weather})
    assert "send it in percent" in problem(reply, 422)["detail"]
    assert departures(emptied, past, 1) == [None]


def test_a_posted_station_status_is_a_sample_of_its_own_hour(emptied, past, store):
    empty, *others = past.history.station_ids
    feed = GbfsFeed({empty: (0, 9), **dict.fromkeys(others, (4, 5))})
    feed.age, hour = 7200, past.system.clock.hour_at(time.time() - 7200)
    body = {"station_status": feed.station_status(), "station_information": feed.station_information()}
    for row, station in zip(body["station_information"]["data"]["stations"], past.stations, strict=True):
        row.update(lat=station.latitude, lon=station.longitude)
    emptied.post(f"{MODEL}/observations", json=body).raise_for_status()
    with closing(Observations(f"sqlite:///{store.path}/observations.sqlite")) as observations:
        _, stored = observations.finished("past", hour, hour + 2, Identity.of(past))
    assert stored.shares.tolist() == [[[0, 1], [1, 1], [1, 1]]]


def test_the_client_in_the_docs_declares_no_hour_complete_that_its_source_lacks(emptied, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/client.md").read_text()
    page = page.replace(":8000", f":{emptied.port}").replace('"demo"', '"past"')
    client, post_trips, ask_for_advice, post_counts = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def last_hours():
        until = (names["last_hour"] + timedelta(hours=1)).isoformat()
        return emptied.get(f"{MODEL}/counts", params={"hours": 2, "until": until}).json()["departures"]

    exec(client + post_trips, names := {})
    with closing(names["bikecast"].http):
        assert last_hours() == [None, 1]
        lagging = names["last_hour"] - timedelta(minutes=30)
        assert names["bikecast"].post_counts(names["last_hour"] - timedelta(hours=1), {}, lagging) is None
        exec(post_counts + ask_for_advice, names)
        assert last_hours() == [None, 4]
    assert datetime.fromisoformat(names["advice"]["observed_until"]) == names["last_hour"] + timedelta(hours=1)
    assert re.search(r"\d+ bikes from 102 to 10[13] by 20", capsys.readouterr().out)


def test_the_requests_on_the_observations_page_succeed(emptied):
    page = (Path(__file__).parents[2] / "docs/observations.md").read_text()
    page = page.replace("localhost:8000/v1/models/town", f"127.0.0.1:{emptied.port}{MODEL}")
    commands = re.findall(r"^curl .*?'$", page, re.DOTALL | re.MULTILINE)
    env = {"PATH": os.environ["PATH"]}
    trips, counts, deleted = (json.loads(subprocess.check_output(each, shell=True, env=env)) for each in commands)
    assert (trips["trips"], trips["dropped_trips"], counts["counts"], deleted["hours"]) == (2, {}, 1, 1)
