import asyncio
import threading
import time
from contextlib import contextmanager
from pathlib import PurePath

import pytest

from bikecast.errors import UnavailableError
from bikecast.live.gbfs_feed import Feed, FeedTimeouts
from tests.gbfs_feed import VERSIONS, GbfsFeed
from tests.servers import fake_server, free_port


@contextmanager
def published(version="2.3", ttl=0, **timeouts):
    """An operator's feed, a function that reads a figure of its one station, and the failures counted."""
    operator, failures = GbfsFeed({"7": (3, 9)}, version, ttl), []
    with fake_server(operator, operator.requests) as operator.url, asyncio.Runner() as runner:
        feed = Feed(
            f"{operator.url.replace('//', '//me:secret@')}/gbfs.json?key=secret",
            lambda failed: failed and failures.append(1),
            {"Client-Identifier": "secret"},
            FeedTimeouts(**{"fetch": 60, "vehicles": 30} | timeouts),
        )

        async def read(times, figure):
            statuses = await asyncio.gather(*(feed.status() for _ in range(times)))
            return [getattr(station, figure) for status in statuses for station in status.stations]

        yield operator, lambda times=1, figure="bikes": runner.run(read(times, figure)), failures


@pytest.mark.parametrize("version", VERSIONS)
def test_a_feed_is_found_from_its_gbfs_json_and_followed(version):
    with published(version) as (operator, bikes, failures):
        assert bikes() == [3]
        operator.stations["7"] = 4, 8
        assert (bikes(), failures) == ([4], [])


def test_documents_are_kept_for_their_ttl_and_no_longer():
    with published(ttl=200) as (operator, bikes, _):
        assert bikes() == bikes()
        assert operator.asked == {"gbfs": 1, "station_information": 1, "station_status": 1}
    with published(ttl=1) as (operator, bikes, _):
        bikes()
        operator.stations["7"] = 4, 8
        time.sleep(1.01)
        assert bikes() == [4]


def test_requests_that_wait_together_share_one_fetch():
    with published() as (operator, bikes, _):
        assert (bikes(20), operator.asked["station_status"]) == ([3] * 20, 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"age": 3600}, "stale.*60 minutes ago"),
        ({"silence": 3 * 86400}, "its stations last reported .* 3 days earlier"),
        ({"age": -5 * 3600}, "misdated.*5.0 hours later"),
        ({"faults": {"station_status": lambda: (302, "/station_status.json")}}, "redirected more than 5 times"),
        ({"extra": {"vehicle_types": {}}, "faults": {"vehicle_types": lambda: (500, {})}}, "500 for vehicle_types"),
        ({"stations": {}}, "lists no stations"),
        ({"faults": {"station_status": lambda: (502, {})}}, "HTTP 502 for station_status"),
        ({"faults": {"gbfs": lambda: (200, b"<html>Log in</html>")}}, "other than a JSON object for gbfs.json"),
        ({"faults": {"gbfs": lambda: (200, {"data": {"feeds": []}})}}, "lists no station_status"),
        ({"faults": {"station_status": lambda: (200, {"data": None})}}, "unreadable.*data.stations"),
        ({"faults": {"station_status": lambda: (200, b" " * 2**26)}}, "more than 32 MB"),
    ],
)
def test_a_feed_that_goes_wrong_is_an_error_not_the_old_stock_and_recovers(change, cause):
    with published(retry=0) as (operator, bikes, failures):
        assert bikes() == [3]
        healthy = vars(operator).copy()
        vars(operator).update(change)
        with pytest.raises(UnavailableError, match=cause) as error:
            bikes()
        assert "secret" not in str(error.value)
        vars(operator).update(healthy)
        assert (bikes(), failures) == ([3], [1])


def test_a_feed_that_hangs_is_given_up_on_and_left_alone_for_a_while():
    released = threading.Event()
    with published(fetch=0.2, retry=200) as (operator, bikes, failures):
        operator.faults["gbfs"] = lambda: (200, released.wait())
        for _ in range(3):
            with pytest.raises(UnavailableError, match=r"did not answer within 0\.2 seconds"):
                bikes()
        released.set()
        assert failures == [1]


def test_a_feed_that_is_down_is_an_error():
    with pytest.raises(UnavailableError, match="could not be reached"):
        asyncio.run(Feed(f"http://127.0.0.1:{free_port()}/gbfs.json", lambda _: None).status())


def credentials_sent(operator):
    """For each document: whether the key in the URL, the password and the header came with it."""
    return {
        PurePath(path).stem: (
            "key=secret" in path,
            "Authorization" in headers,
            "Client-Identifier" in headers,
        )
        for path, headers in operator.requests
    }


def test_the_key_the_password_and_the_headers_reach_every_document():
    with published() as (operator, bikes, _):
        bikes()
    assert credentials_sent(operator) == dict.fromkeys(["gbfs", "station_status", "station_information"], (True,) * 3)


def test_another_host_gets_the_headers_if_the_feed_lists_it_and_nothing_through_a_redirect():
    with published() as (operator, bikes, _):
        home, operator.url = operator.url, operator.url.replace("127.0.0.1", "localhost")
        operator.moved = operator.station_status
        assert bikes() == [3]
        assert credentials_sent(operator)["station_status"] == (False, False, True)
        elsewhere, operator.url = operator.url, home
        operator.faults["station_status"] = lambda: (307, f"{elsewhere}/moved.json?key=secret")
        assert bikes() == [3]
        assert credentials_sent(operator)["moved"] == (False, False, False)


def test_vehicle_types_that_are_listed_but_missing_are_no_error():
    with published() as (operator, bikes, failures):
        operator.extra["vehicle_types"], operator.faults["vehicle_types"] = {}, lambda: (404, {})
        assert (bikes(), bikes(), failures, operator.asked["vehicle_types"]) == ([3], [3], [], 1)


@pytest.mark.parametrize(("name", "key"), [("vehicle_status", "vehicles"), ("free_bike_status", "bikes")])
def test_flat_batteries_come_from_the_list_of_vehicles(name, key):
    with published() as (operator, read, _):
        operator.extra[name] = {key: [{"station_id": "gbfs-7", "current_fuel_percent": 0.04}]}
        assert (read(figure="bikes"), read(figure="flat")) == ([2], [1])


@pytest.mark.parametrize("fault", ["error", "nonsense", "hang"])
def test_the_stock_is_served_without_a_list_of_vehicles_that_fails(fault, caplog):
    released = threading.Event()
    answers = {"error": lambda: (500, {}), "nonsense": lambda: (200, {}), "hang": lambda: (200, released.wait())}
    with published(vehicles=1) as (operator, bikes, failures):
        operator.extra["vehicle_status"], operator.faults["vehicle_status"] = {}, answers[fault]
        assert (bikes(), bikes(), failures) == ([3], [3], [])
        released.set()
    assert caplog.text.count("flat batteries are unknown") == 1
