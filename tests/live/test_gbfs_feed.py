import asyncio
import threading
import time
from contextlib import contextmanager

import pytest

from bikecast.errors import UnavailableError
from bikecast.live.gbfs_feed import Feed, Patience
from tests.gbfs_feed import VERSIONS, GbfsFeed
from tests.servers import fake_server, free_port


@contextmanager
def published(version="2.3", ttl=0, **patience):
    """An operator's feed, a function that reads its one station's bikes, and the failures counted."""
    operator, failures = GbfsFeed({"7": (3, 9)}, version, ttl), []
    with fake_server(operator) as operator.url, asyncio.Runner() as runner:
        feed = Feed(
            f"{operator.url}/gbfs.json?key=secret", lambda: failures.append(1), Patience(**{"fetch": 60} | patience)
        )

        async def read(times):
            snapshots = await asyncio.gather(*(feed.snapshot() for _ in range(times)))
            return [report.bikes for snapshot in snapshots for report in snapshot.stations]

        yield operator, lambda times=1: runner.run(read(times)), failures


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
        ({"silence": 3 * 86400}, "stale: its stations last reported"),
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
        asyncio.run(Feed(f"http://127.0.0.1:{free_port()}/gbfs.json", lambda: None).snapshot())
