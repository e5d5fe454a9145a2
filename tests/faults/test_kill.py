import itertools
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import numpy as np
import pytest

from bikecast.data.simulation import simulate
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.demand.train import train
from tests.faults.killing import adding_a_version, killed_at
from tests.servers import eventually, serving


def test_a_version_appears_whole_or_not_at_all_wherever_its_writer_is_killed(store):
    code = adding_a_version(store.path, 7)
    outcomes = set()
    for step in itertools.count(1):
        before = store.versions("town")
        if not killed_at(step, store.path / "town", code):
            break
        outcomes.add(len(store.versions("town")) - len(before))
        assert all(store.read("town", version).files == {"model.pt": bytes(7)} for version in store.versions("town"))
        assert store.current("town") == "1"
    assert outcomes == {0, 1}
    assert not list(store.path.glob("town/.*"))


def test_a_killed_promotion_leaves_the_old_version_current_or_the_new(store):
    code = (
        f"from bikecast.cli.main import main; main(['models', 'promote', 'town', '2', '--store', {str(store.path)!r}])"
    )
    records = set()
    for step in itertools.count(1):
        if not killed_at(step, store.path / "town", code):
            break
        records.add(tuple(store.promoted("town")))
    assert records == {("1",), ("1", "2")}
    assert store.rollback("town") == "1"


def test_of_two_trainings_that_race_a_killed_one_leaves_nothing_in_the_way(store):
    code = f"""
from bikecast.data.simulation import simulate
from bikecast.store.store import Store
from bikecast.training.demand.train import train
train(simulate(0, 14).data, "city", Store({str(store.path)!r}), effort=0.01)
"""
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(killed_at, 1, "manifest.json", code)
        train(simulate(0, 14).data, "city", store, effort=0.01)
    assert killed.result()
    assert store.versions("city") == ["1"]
    assert load(store.read("city")).version == "1"
    store.check_writable("city")
    assert not list(store.path.glob("city/.*"))


def test_a_server_killed_within_a_write_keeps_all_that_it_acknowledged(trained_store, tmp_path, hours):
    file, acknowledged = tmp_path / "observations.sqlite", []
    journal = file.with_name(f"{file.name}-journal")

    def post_without_pause(server):
        with suppress(httpx.TransportError):
            for number in range(1, 500):
                counts = [{"time": time, "departures": number} for time in hours]
                server.post("/v1/models/city/observations", json={"counts": counts}).raise_for_status()
                acknowledged.append(number)

    with serving(trained_store, {"BIKECAST_DATABASE_URL": f"sqlite:///{file}"}) as server:
        poster = threading.Thread(target=post_without_pause, args=(server,))
        poster.start()
        eventually(lambda: len(acknowledged) >= 3)
        while poster.is_alive() and not journal.exists():
            pass  # the journal exists only while a transaction is open
        assert poster.is_alive()
        server.process.kill()
        poster.join()
    with closing(Observations(f"sqlite:///{file}")) as observations:
        departures = observations.of(load(Store(trained_store).read("city"))).history(0, 10**7).counts[:, 0, 0]
    assert len(departures) == len(hours)
    assert np.unique(departures).tolist() in ([acknowledged[-1]], [acknowledged[-1] + 1])
    with closing(sqlite3.connect(file)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_killed_server_keeps_every_trip_that_it_acknowledged(trained_store, tmp_path, hours, request, database):
    url = f"sqlite:///{tmp_path}/o.sqlite" if database == "sqlite" else request.getfixturevalue("postgres").new_schema()
    size, acknowledged = 500, []

    def batch(number):
        trips = [{"trip_id": f"{number}-{each}", "start_time": hours[each % 20]} for each in range(size)]
        return {"trips": trips, "trips_until": hours[-1]}

    def post_without_pause(server):
        with suppress(httpx.TransportError):
            for number in itertools.count():
                server.post("/v1/models/city/observations", json=batch(number)).raise_for_status()
                acknowledged.append(number)

    with serving(trained_store, {"BIKECAST_DATABASE_URL": url}) as server:
        poster = threading.Thread(target=post_without_pause, args=(server,))
        poster.start()
        eventually(lambda: len(acknowledged) >= 3, 60)
        server.process.kill()
        poster.join()
    model = load(Store(trained_store).read("city"))
    with closing(Observations(url)) as observations:

        def departures():
            return np.nansum(observations.of(model).history(0, 10**7).counts[..., 0])

        assert departures() / size in (len(acknowledged), len(acknowledged) + 1)
        for number in range(len(acknowledged) + 1):  # the client sends all again, with the one that got no answer
            observations.add(model, ObservationsRequest.model_validate(batch(number)))
        assert departures() == size * (len(acknowledged) + 1)
