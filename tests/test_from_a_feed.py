"""A system that has only a feed: init, serve, infer, and train with no data set. All stations are synthetic."""

import os
import shutil
import stat
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml

import bikecast
from benchmarks.inference import drive
from bikecast.cli.main import main
from bikecast.data.simulation import SYSTEM
from bikecast.dispatch.simulator import Simulator, trips_from_counts
from bikecast.live.feed_address import feed_address
from bikecast.live.gbfs_samples import Sample
from bikecast.live.inference import StationStock
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.settings import Settings
from bikecast.store.store import Store
from bikecast.training.backtest import until
from tests.conftest import END
from tests.gbfs_feed import GbfsFeed
from tests.servers import eventually, fake_server, serving

CLOCK, ROUTES = SYSTEM.clock, "/v1/models/new"
INIT = "init", "new", "--timezone", SYSTEM.timezone


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("BIKECAST_")]:
        monkeypatch.delenv(name)


def command(*arguments):
    """Returns 0, or the error that the command ends with."""
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


@pytest.fixture
def feed():
    feed = GbfsFeed({"101": (0, 20), "102": (20, 0), "103": (9, 11)})
    with fake_server(feed, feed.requests) as feed.url:
        yield feed


@pytest.fixture(scope="module")
def listed_store(town, tmp_path_factory):
    """A store in which "new" has only the town's stations."""
    folder = tmp_path_factory.mktemp("listed")
    rows = [f"{s.station_id},{s.latitude},{s.longitude},{s.capacity}" for s in town.data.stations]
    (folder / "stations.csv").write_text("\n".join(["station_id,latitude,longitude,capacity", *rows]))
    bikecast.init("new", timezone=SYSTEM.timezone, stations=folder / "stations.csv", store=folder / "store")
    return folder / "store"


@pytest.fixture
def store(listed_store, tmp_path):
    return shutil.copytree(listed_store, tmp_path / "store")


def test_a_server_with_no_settings_follows_the_feed_and_keeps_its_keys(feed, tmp_path, capsys):
    secrets = "--gbfs", f"{feed.url}/gbfs.json?key=s3cret", "--header", "X-Key: s3cret"
    assert command(*INIT, *secrets, "--store", tmp_path) == 0
    feed.stations["104"] = (5, 5)
    with serving(tmp_path) as server:
        eventually(lambda: len(server.get(ROUTES).json()["stations"]) == 4)
        van = {"id": "a", "capacity": 20, "bikes": 0, "station_id": "102"}
        answers = {
            "model": server.get(ROUTES),
            "advice": server.post(f"{ROUTES}/rebalance", json={"hours": 24}),
            "plan": server.post(f"{ROUTES}/plan", json={"vans": [van]}),
            **{path: server.get(path) for path in ("/v1/models", f"{ROUTES}/scores", "/metrics", "/openapi.json")},
        }
        assert {name: answer.text for name, answer in answers.items() if not answer.is_success} == {}
        assert answers["model"].json()["gbfs_feed"]
        targets = [station["target"] for station in answers["advice"].json()["stations"]]
        assert targets[0] > 0
        assert targets[1] < 20
        assert len(targets) == 4
        assert [route["van"] for route in answers["plan"].json()["routes"]] == ["a"]

        hour = CLOCK.current_hour() - 3
        for minute, bikes in zip(range(0, 61, 10), (9, 8, 8, 7, 19, 19, 19), strict=True):  # two riders and a van
            earlier = GbfsFeed(feed.stations | {"103": (bikes, 20 - bikes)})
            earlier.age = time.time() - CLOCK.start(hour) - 60 * minute - 5
            server.post(f"{ROUTES}/observations", json={"station_status": earlier.station_status()}).raise_for_status()

        def counted():
            query = {"station": "103", "hours": 2, "until": CLOCK.iso(hour + 1)}
            counts = server.get(f"{ROUTES}/counts", params=query).json()
            return counts["departures"], counts["arrivals"], counts["inferred"]

        assert counted() == ([None, pytest.approx(2, abs=0.4)], [None, 0], [False, True])
        real = {"time": CLOCK.iso(hour), "station_id": "103", "departures": 4, "arrivals": 1}
        server.post(f"{ROUTES}/observations", json={"counts": [real]}).raise_for_status()
        assert counted() == ([None, 4], [None, 1], [False, False])

        feed.faults["station_status"] = lambda: (500, {})
        failure = server.post(f"{ROUTES}/rebalance", json={})
        assert failure.status_code == 503
        shown = [*capsys.readouterr(), server.log(), failure.text, *(answer.text for answer in answers.values())]

    assert not any("s3cret" in text for text in shown)
    assert all("key=s3cret" in path and headers["X-Key"] == "s3cret" for path, headers in feed.requests)
    (holder,) = [file for file in tmp_path.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]
    assert (holder.parent, stat.S_IMODE(holder.stat().st_mode)) == (tmp_path, 0o600)
    moved = Settings(store=tmp_path, gbfs_feeds={"new": "https://moved.example/gbfs.json"})
    assert feed_address(moved, "new").model_dump() == {"url": "https://moved.example/gbfs.json", "headers": {}}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "either --gbfs URL or --stations FILE"),
        (("--gbfs", "s3cret.example/gbfs.json"), "expected the http://"),
        (("--gbfs", "{url}/gbfs.json", "--header", "s3cret"), "NAME: VALUE"),
        (("--gbfs", "{url}/gbfs.json", "--holidays", "XX"), "unknown holidays"),
        (("--gbfs", "{url}/station_status.json?key=s3cret"), "not a GBFS gbfs.json"),
        (("--gbfs", "{url}/locked.json?key=s3cret"), "HTTP 401"),
    ],
)
def test_a_refused_init_names_the_cause_and_leaves_nothing(feed, tmp_path, options, cause):
    feed.faults["locked"] = lambda: (401, {})
    error = command(*INIT, *(option.format(url=feed.url) for option in options), "--store", tmp_path / "store")
    assert cause in error
    assert "s3cret" not in error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("zone", "warnings"), [("US/Eastern", 0), ("America/Chicago", 1), ("Nowhere", 0)])
def test_init_warns_of_another_zone_than_the_feeds(feed, tmp_path, zone, warnings):
    feed.extra["system_information"] = {"timezone": zone}
    made = bikecast.init(
        "new", timezone=SYSTEM.timezone, holidays="US-NY", gbfs=f"{feed.url}/gbfs.json", store=tmp_path
    )
    assert made.warnings == [f"the feed says that its zone is {zone}, not {SYSTEM.timezone}"] * warnings


def test_init_keeps_an_existing_model(feed, store):
    assert "already has a model named new" in command(*INIT, "--gbfs", f"{feed.url}/gbfs.json", "--store", store)
    assert (Store(store).versions("new"), feed_address(Settings(store=store), "new")) == (["1"], None)


def test_training_on_inferred_counts_needs_no_data_and_real_counts_still_win(town, store, capsys):
    assert "give DATA" in command("train", "--name", "new", "--store", store)
    assert "no current version" in command("train", "--name", "other", "--with-observations", "--store", store)
    assert "no observations" in command("train", "--name", "new", "--with-observations", "--store", store)

    history = town.data.history.between(END - 36, END)
    trips = trips_from_counts(history, CLOCK, np.random.default_rng(0))
    simulator = Simulator(town.data.stations, CLOCK, history.first_hour, trips, vans=0)
    stock, _ = drive(simulator, 36)
    with closing(Observations(Settings(store=store).database)) as observations:
        model = bikecast.load("new", store).model
        for minute in range(0, 36 * 60 + 1, 15):
            bikes = dict(zip(simulator.ids, map(StationStock, stock[:, minute].tolist()), strict=True))
            moment = CLOCK.start(history.first_hour) + 60 * minute
            observations.add_sample(model, Sample(moment, dict.fromkeys(bikes, (True, True)), bikes))
        trained = bikecast.train(name="new", with_observations=True, store=store, effort=0.05)
        assert (trained.version, trained.promoted) == ("2", True)

        real = {"time": CLOCK.iso(END - 5), "station_id": "101", "departures": 77}
        observations.add(model, ObservationsRequest.model_validate({"counts": [real]}))
    counts = bikecast.load("new", store).forecaster.counts(END - 5, END).counts[..., 0]
    assert counts[0, 0] == 77
    assert not np.isnan(counts).any()
    assert command("models", "list", "--store", store) == 0
    first, second = capsys.readouterr().out.splitlines()
    assert "no counts yet" in first
    assert "36 hours inferred" in second

    older = until(town.data, town.data.history.first_hour + 24)
    comparable = bikecast.train(older, "new", store=store, effort=0.02).objections
    assert not any("older" in reason or "shorter" in reason for reason in comparable)


def test_training_with_no_data_says_what_history_it_lacks(trained_store, tmp_path):
    shutil.copytree(trained_store / "city", tmp_path / "city")
    with closing(Observations(Settings(store=tmp_path).database)) as observations:
        request = ObservationsRequest.model_validate({"counts": [{"time": CLOCK.iso(END), "departures": 3}]})
        observations.add(bikecast.load("city", tmp_path).model, request)
    trained = bikecast.train(name="city", with_observations=True, store=tmp_path, effort=0.02)
    assert not trained.promoted
    assert "its data is shorter" in trained.objections[0]
    assert "of the days that version 1 was trained on" in trained.warnings[0]


def test_the_compose_service_trains_again_after_a_failure(tmp_path):
    service = yaml.safe_load((Path(__file__).parents[1] / "docker-compose.yml").read_text())["services"]["retrain"]
    # The first run fails, and the second ends the loop.
    (tmp_path / "bikecast").write_text('#!/bin/sh\necho "$@"\n[ -e ran ] && kill $PPID\ntouch ran\nexit 1\n')
    (tmp_path / "bikecast").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "RETRAIN_ARGUMENTS": "--name new", "RETRAIN_PAUSE": "0"}
    script = [*service["entrypoint"], service["command"][0].replace("$$", "$")]
    done = subprocess.run(script, env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.stdout == "train --name new --with-observations\n" * 2
