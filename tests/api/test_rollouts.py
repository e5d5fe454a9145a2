import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import httpx
import orjson
import psutil
import pytest

from bikecast.api import limits
from bikecast.api.registry import Registry
from bikecast.store.store import Store
from tests.servers import eventually, metric, problem, serving

FORECAST = "/v1/models/rolled/forecast"
FRESH_CONNECTION = {"Connection": "close"}


def add_copy(store, trained_store, source):
    stored = Store(trained_store).read(source)
    return store.add("rolled", stored.files, {k: v for k, v in stored.manifest.items() if k != "manifest_checksum"})


@pytest.fixture(scope="module")
def store(tmp_path_factory, trained_store):
    """Version 1 has no stations and version 2 has some, so an answer shows which made it."""
    store = Store(tmp_path_factory.mktemp("store"))
    store.promote("rolled", add_copy(store, trained_store, "city"))
    add_copy(store, trained_store, "town")
    return store


@pytest.fixture(scope="module")
def workers(store):
    with serving(store.path, options=["--workers", "2"]) as server:
        eventually(lambda: server.log().count("Application startup complete") == 2, 120)
        yield server


def version_answering(server):
    answer = server.post(FORECAST, json={"hours": 2}, headers=FRESH_CONNECTION).raise_for_status().json()
    assert bool(answer["stations"]) == (answer["version"] == "2")
    return answer["version"]


@contextmanager
def under_load(server):
    stop, seen = threading.Event(), set()

    def ask():
        with httpx.Client(base_url=server.base_url, trust_env=False, timeout=60, verify=False) as client:
            while not stop.wait(0.005):
                seen.add(version_answering(client))

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(ask) for _ in range(3)]
        try:
            yield seen
        finally:
            stop.set()
    for caller in callers:
        caller.result()


def test_promotion_and_rollback_reach_every_worker_with_no_failed_or_mixed_answer(workers, store):
    with under_load(workers) as seen:
        eventually(lambda: "1" in seen)
        store.promote("rolled", "2")
        eventually(lambda: workers.log().count("serving rolled version 2") == 2 and "2" in seen)
        assert {version_answering(workers) for _ in range(10)} == {"2"}
        store.rollback("rolled")
        eventually(lambda: workers.log().count("serving rolled version 1") == 4)
        assert {version_answering(workers) for _ in range(10)} == {"1"}
    assert workers.post(f"{FORECAST}?version=2", json={}).json()["version"] == "2"


def test_metrics_count_the_requests_of_all_workers(workers):
    def missing():
        return metric(workers, "bikecast_requests_total", route="/v1/models/{name}/counts", status="404")

    for _ in range(40):
        workers.get("/v1/models/paris/counts", headers=FRESH_CONNECTION)
    eventually(lambda: missing() == 40)


def truncate(folder):
    (folder / "model.pt").write_bytes((folder / "model.pt").read_bytes()[:999])


def alter(folder):
    (folder / "manifest.json").write_text((folder / "manifest.json").read_text().replace('"seed": 0', '"seed": 1'))


def make_newer(folder):
    manifest = orjson.loads((folder / "manifest.json").read_bytes())
    (folder / "manifest.json").write_bytes(orjson.dumps(manifest | {"format_version": 99}))


def make_current_anyway(store, version):
    promotions = orjson.dumps({"promoted": [*store.promoted("rolled"), version]})
    (store.path / "next").write_bytes(promotions)
    (store.path / "next").replace(store.path / "rolled" / "promotions.json")


@pytest.mark.parametrize(("damage", "reason"), [(truncate, "truncated"), (alter, "altered"), (make_newer, "newer")])
def test_a_damaged_version_is_refused_while_the_last_good_one_answers(workers, store, trained_store, damage, reason):
    version = add_copy(store, trained_store, "town")
    damage(store.folder("rolled", version))
    make_current_anyway(store, version)
    eventually(lambda: workers.log().count(f"rolled version {version} is refused") == 2)
    assert {version_answering(workers) for _ in range(6)} == {"1"}
    assert reason in eventually(lambda: workers.get("/v1/models/rolled").json()["refused"])
    assert reason in problem(workers.post(f"{FORECAST}?version={version}", json={}), 409)["detail"]
    assert metric(workers, "bikecast_model_refused", model="rolled") == 1
    assert workers.get("/health/ready").is_success

    restarted = Registry(store, lambda _: None)
    restarted.refresh()
    assert restarted.current["rolled"].model.version == "1"

    store.rollback("rolled")
    eventually(lambda: workers.get("/v1/models/rolled").json()["refused"] is None)


def test_a_refused_version_is_read_again_only_once_its_files_change(tmp_path, trained_store):
    store = Store(tmp_path)
    store.promote("rolled", add_copy(store, trained_store, "city"))
    file = store.folder("rolled", "1") / "model.pt"
    whole, registry = file.read_bytes(), Registry(store, lambda _: None)
    truncate(file.parent)
    with patch.object(store, "read", wraps=store.read) as read:
        for _ in range(3):
            registry.refresh()
    assert (read.call_count, list(registry.refused)) == (1, ["rolled"])
    file.write_bytes(whole)
    registry.refresh()
    assert (list(registry.current), registry.refused) == (["rolled"], {})


def test_only_the_pinned_versions_used_last_stay_loaded(tmp_path, trained_store):
    store = Store(tmp_path)
    versions = [add_copy(store, trained_store, "city") for _ in range(limits.PINNED_VERSIONS + 2)]
    registry = Registry(store, lambda _: None)
    for version in versions:
        registry.get("rolled", version)
    assert [version for version in versions if registry.loaded("rolled", version)] == versions[2:]


def test_sigterm_lets_a_request_in_flight_finish(workers):
    children = psutil.Process(workers.process.pid).children()
    with socket.create_connection(("127.0.0.1", workers.port)) as connection, connection.makefile("rb") as reply:
        head = f"POST {FORECAST} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        connection.sendall(head.encode())
        assert b"100 Continue" in reply.readline()
        workers.process.send_signal(signal.SIGTERM)
        eventually(lambda: "Waiting for connections to close" in workers.log())
        connection.sendall(b"{}")
        assert b"200 OK" in (answer := reply.read())
        assert answer.endswith(b"}")
    assert workers.process.wait(30) == 0
    assert psutil.wait_procs(children, timeout=10)[1] == []


def test_ready_waits_for_each_required_model_and_notices_its_removal(tmp_path, trained_store):
    shutil.copytree(trained_store / "city", tmp_path / "city")
    with serving(tmp_path, {"BIKECAST_REQUIRE_MODELS": "city,rolled"}) as server:
        assert "rolled" in problem(server.get("/health/ready"), 503)["detail"]
        store = Store(tmp_path)
        store.promote("rolled", add_copy(store, trained_store, "city"))
        eventually(lambda: server.get("/health/ready").is_success)
        shutil.rmtree(tmp_path / "rolled")
        eventually(lambda: server.get("/health/ready").status_code == 503)
        problem(server.post(FORECAST, json={}), 404)
