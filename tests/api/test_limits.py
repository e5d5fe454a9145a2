import asyncio
import socket
import threading
from contextlib import contextmanager

import orjson
import psutil
import pytest

from bikecast.api import limits
from bikecast.api.queues import WorkQueue
from bikecast.errors import UnavailableError
from tests.servers import problem, serving

FORECAST, OBSERVE = "/v1/models/town/forecast", "/v1/models/town/observations"
SPARE_MEMORY = 1000 * limits.MEGABYTE


@pytest.fixture(scope="module")
def capped(mixed_store):
    """A server that cannot have more than SPARE_MEMORY beyond what it started with."""
    with serving(mixed_store) as server:
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_MEMORY,) * 2)
        server.headers["Content-Type"] = "application/json"
        yield server
        assert server.post(FORECAST, json={}).is_success
        assert "unexpected failure" not in server.log()


@contextmanager
def announcing(server, path, size):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {size}"
        connection.sendall(f"{head}\r\n\r\n".encode())
        yield connection


@pytest.mark.parametrize(("path", "limit"), [(FORECAST, limits.BODY), (OBSERVE, limits.BULK_BODY)])
def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(capped, path, limit):
    with announcing(capped, path, limit.size + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_body_of_unstated_length_is_refused_once_it_is_too_large(capped):
    chunks = (b" " * limits.MEGABYTE for _ in range(20))
    assert "16 MB" in problem(capped.post(FORECAST, content=chunks), 413)["detail"]


@pytest.mark.parametrize(("path", "field"), [(FORECAST, "weather"), (OBSERVE, "counts")])
def test_a_small_body_that_would_be_huge_once_parsed_is_refused(capped, path, field):
    for rows, status in ((4_000_000, 413), (200_000, 422)):
        reply = capped.post(path, content=b'{"%s": [%s{}]}' % (field.encode(), b"{}," * rows))
        assert len(problem(reply, status)["detail"]) < 1100


@pytest.mark.parametrize("path", [FORECAST, OBSERVE])
@pytest.mark.parametrize("depth", [300, 900, 200_000])
def test_deep_nesting_is_refused(capped, path, depth):
    content = b'{"weather": %s%s}' % (b"[" * depth, b"]" * depth) + b" " * limits.SMALL_BODY_BYTES
    assert "recursion" in problem(capped.post(path, content=content), 422)["detail"]


def test_a_forecast_is_answered_up_to_the_limit_of_cells_and_refused_past_it(capped, town):
    def ask(stations):
        levels = [level / 21 for level in range(1, 21)]
        body = {"hours": 250, "quantiles": levels, "stations": [town.data.history.station_ids[0]] * stations}
        return capped.post(FORECAST, json=body)

    assert ask(999).is_success
    assert "5,000,000" in problem(ask(1000), 422)["detail"]


def test_the_inside_of_a_model_is_shown_up_to_the_limit_of_values_and_refused_past_it(capped):
    described = capped.get("/v1/models/rows").json()
    row = {column: values[0] for column, values in (described["categories"] | described["ranges"]).items()}
    assert capped.post("/v1/models/rows/activations", json={"rows": [row] * 20_000}).is_success
    reply = capped.post("/v1/models/rows/explain", json={"rows": [row] * 20_000})
    assert "the limit is 1,000,000" in problem(reply, 422)["detail"]


def test_a_gbfs_document_of_3000_stations_is_within_the_limits(capped, town):
    ids = [*town.data.history.station_ids, *(f"66db237e-0aca-11e7-82f6-{n:012}" for n in range(2988))]
    stock = {"num_bikes_available": 2, "num_docks_available": 18, "is_renting": 1, "is_returning": 1}
    extras = {f"operators_field_{n}": n for n in range(40)}
    document = {"data": {"stations": [{"station_id": id_, **stock, **extras} for id_ in ids]}}
    advice = capped.post("/v1/models/town/rebalance", json={"station_status": document}).raise_for_status().json()
    assert (len(advice["stations"]), len(advice["skipped"])) == (12, 2988)


def test_headers_that_never_end_are_cut_off(capped):
    with socket.create_connection(("127.0.0.1", capped.port), timeout=30) as connection:
        connection.sendall(b"GET /health/live HTTP/1.1\r\nX-Long: " + b"a" * (limits.HEAD_BYTES + 1))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_work_past_a_full_queue_is_refused_and_the_queue_recovers():
    async def overfill(queue, release):
        queued = [asyncio.create_task(queue.run(release.wait)) for _ in range(2)]
        await asyncio.sleep(0)
        with pytest.raises(UnavailableError, match="2 jobs are already queued"):
            await queue.run(release.wait)
        release.set()
        return await asyncio.gather(*queued), await queue.run(lambda: "again")

    assert asyncio.run(overfill(WorkQueue("jobs", 2), threading.Event())) == ([True, True], "again")


def test_work_that_waited_too_long_is_dropped(monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_SECONDS", -1)
    with pytest.raises(UnavailableError, match="other jobs took more than"):
        asyncio.run(WorkQueue("jobs", 2).run(pytest.fail))


def test_a_week_of_counts_for_3000_stations_is_within_the_limits(capped, town):
    clock, end = town.data.system.clock, town.data.history.end_hour
    shares = {"renting_share": 0.95, "returning_share": 1}
    rows = [
        {"time": time, "station_id": f"66db237e-0aca-11e7-82f6-{station:012}", "departures": 2, "arrivals": 1, **shares}
        for time in map(clock.iso, range(end - 168, end))
        for station in range(3000)
    ]
    assert capped.post(OBSERVE, content=orjson.dumps({"counts": rows})).json()["counts"] == 504_000
