"""Clients that keep a server waiting, against one whose limits are small enough to reach quickly."""

import select
import socket
import sys
import time
from contextlib import ExitStack, suppress

import pytest

from bikecast.api.limits import MEGABYTE
from tests.servers import serving

OBSERVE, FORECAST = "/v1/models/town/observations", "/v1/models/town/forecast"
OPEN_FILES = 256
CLIENT_SECONDS = 4
PROGRAM = f"""
import resource
from bikecast.api import limits
from bikecast.cli.main import main
resource.setrlimit(resource.RLIMIT_NOFILE, ({OPEN_FILES}, {OPEN_FILES}))
limits.CLIENT_SECONDS = limits.IDLE_SECONDS = {CLIENT_SECONDS}
limits.UPLOAD_SECONDS_WHEN_FULL = 1
limits.BODY_BYTES_IN_FLIGHT = {8 * MEGABYTE}
main()
"""


@pytest.fixture(scope="module")
def server(trained_store):
    with serving(trained_store, program=(sys.executable, "-c", PROGRAM)) as running:
        running.headers.update({"Content-Type": "application/json", "Connection": "close"})
        yield running
        assert "unexpected failure" not in running.log()
        assert "Traceback" not in running.log()


@pytest.fixture
def connect(server):
    """Opens a connection to the server, and sends it some bytes."""
    with ExitStack() as stack:

        def connect(sent=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))
            connection.sendall(sent)
            return connection

        yield connect


def head(path, size, content_type="application/json"):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Type: {content_type}", f"Content-Length: {size}"]
    return "\r\n".join([*lines, "", ""]).encode()


def trickle_until_closed(connections):
    """Sends each connection a byte now and then, and returns what the server had answered when it closed them."""
    answers, still_open = dict.fromkeys(connections, b""), set(connections)
    deadline = time.monotonic() + 5 * CLIENT_SECONDS
    while still_open:
        assert time.monotonic() < deadline, f"{len(still_open)} connections are still open"
        for connection in select.select(still_open, (), (), 0.2)[0]:
            received = b""
            with suppress(ConnectionError):
                received = connection.recv(MEGABYTE)
            answers[connection] += received
            if not received:
                still_open.remove(connection)
        for connection in still_open:
            with suppress(ConnectionError):
                connection.sendall(b"a")
    return list(answers.values())


def test_more_silent_connections_than_files_leave_room_for_others_and_are_closed(server, connect):
    silent = [connect() for _ in range(OPEN_FILES + 50)]
    assert server.get("/health/ready").status_code == 200
    assert server.post(OBSERVE, json={}).status_code == 200
    assert not select.select(silent[-1:], (), (), 0)[0], "the answers waited for the connections to time out"
    for connection in silent:
        with suppress(ConnectionResetError):
            assert connection.recv(1) == b""


def test_more_stalled_bodies_than_files_leave_room_for_a_health_check(server, connect):
    stalled = [connect(head(FORECAST, 100) + b"{") for _ in range(OPEN_FILES + 50)]
    assert server.get("/health/ready").status_code == 200
    assert not select.select(stalled[-1:], (), (), 0)[0], "the answer waited for the bodies to time out"


def test_heads_and_bodies_that_trickle_are_cut_off(connect):
    health = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n"
    sent_and_answered = {
        health + b"X-Slow: ": b"",
        health + b"\r\n" + health + b"X-Slow: ": b"HTTP/1.1 200",
        head(FORECAST, 1000): b"HTTP/1.1 408",
        head(OBSERVE, 5 * MEGABYTE) + b" " * MEGABYTE: b"HTTP/1.1 408",
        head(OBSERVE, MEGABYTE, "text/plain"): b"HTTP/1.1 415",
    }
    answers = trickle_until_closed([connect(sent) for sent in sent_and_answered])
    assert [answer[:12] for answer in answers] == list(sent_and_answered.values())


def test_a_slow_but_steady_upload_may_take_longer_than_the_time_limit(server):
    def steadily():
        for _ in range(5 * (CLIENT_SECONDS + 1)):
            yield b" " * 20_000
            time.sleep(0.2)
        yield b"{}"

    assert server.post(OBSERVE, content=steadily()).status_code == 200


def test_uploads_that_hold_the_memory_for_bodies_give_way_once_they_are_slow(server, connect):
    large = b"{}" + b" " * (3 * MEGABYTE)
    slow = [connect(head(OBSERVE, 100 * MEGABYTE) + b" " * (4 * MEGABYTE - 1000)) for _ in range(2)]
    time.sleep(1.5)
    assert server.post(OBSERVE, content=large).status_code == 200
    assert slow[0].recv(100).startswith(b"HTTP/1.1 408")


def test_a_body_that_no_room_can_be_made_for_is_told_to_retry(server):
    refusal = server.post(OBSERVE, content=b"{}" + b" " * (9 * MEGABYTE), headers={"Connection": "keep-alive"})
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
