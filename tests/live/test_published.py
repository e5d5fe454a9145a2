"""Documents that real services published, each fetched from a server on loopback."""

import asyncio
import json
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bikecast.data import gbfs
from bikecast.data.system import Station, System
from bikecast.errors import UnavailableError
from bikecast.live.gbfs_feed import Feed, FeedTimeouts
from bikecast.live.open_meteo import OpenMeteo
from bikecast.store.store import Store
from bikecast.training.demand.train import initialise
from tests.servers import fake_server, serving

DATA = Path(__file__).parents[3] / "shared" / "data"
FEEDS = "v1_bcycle", "v1_citibike_2019", "v1_velib_2024", "v2.3_divvy_2025", "v2_nextbike"

pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the published documents")


def documents(folder):
    return {path.stem: path.read_bytes() for path in (DATA / "gbfs" / folder).glob("*.json")}


def bikes_by_station(files):
    rows = json.loads(files["station_status"])["data"]["stations"]
    return {str(row["station_id"]): row.get("num_vehicles_available", row.get("num_bikes_available")) for row in rows}


@contextmanager
def feed_of(files):
    """Yields the address of a gbfs.json that lists these files, which were published without one."""
    listing = {"data": {"en": {"feeds": [{"name": name, "url": f"/{name}"} for name in files]}}}
    with fake_server(lambda path: (200, files.get(path.strip("/"), listing))) as url:
        yield f"{url}/gbfs.json"


def as_of_now(files):
    """The same files, with every time of the status moved on so that its stations have just reported."""
    status = json.loads(files["station_status"])
    now, reported = int(time.time()), int(gbfs.read_status(status).as_of.timestamp())
    is_text = isinstance(status["last_updated"], str)
    status["last_updated"] = datetime.fromtimestamp(now, UTC).isoformat() if is_text else now
    for row in status["data"]["stations"]:
        if is_text:
            moved = datetime.fromisoformat(row["last_reported"]) + timedelta(seconds=now - reported)
            row["last_reported"] = moved.isoformat()
        else:
            row["last_reported"] += now - reported
    return files | {"station_status": json.dumps(status).encode()}


def read_when_published(files, monkeypatch):
    moment = gbfs.read_status(json.loads(files["station_status"])).updated.timestamp()
    monkeypatch.setattr(time, "time", lambda: moment + 30)
    with feed_of(files) as url:
        return asyncio.run(Feed(url, lambda failed: None, timeouts=FeedTimeouts(fetch=60)).status())


@pytest.mark.parametrize("folder", FEEDS)
def test_a_published_feed_is_read_byte_for_byte(folder, monkeypatch):
    files = documents(folder)
    status = read_when_published(files, monkeypatch)
    assert {station.station_id: station.bikes for station in status.stations} == bikes_by_station(files)
    assert sum(station.position is not None for station in status.stations) > 0.95 * len(status.stations)


def test_a_published_feed_with_a_fresh_header_over_old_reports_is_refused(monkeypatch):
    with pytest.raises(UnavailableError, match="26 days earlier"):
        read_when_published(documents("v3_cyclocity"), monkeypatch)


def test_a_server_advises_from_published_feeds(tmp_path):
    feeds = {"old": as_of_now(documents("v1_bcycle")), "new": as_of_now(documents("v3_cyclocity"))}
    with ExitStack() as stack:
        for name, files in feeds.items():
            stations = [Station(station_id=station_id) for station_id in bikes_by_station(files)]
            initialise(System(timezone="UTC"), stations, name, Store(tmp_path))
        urls = " ".join(f"{name}={stack.enter_context(feed_of(files))}" for name, files in feeds.items())
        server = stack.enter_context(serving(tmp_path, {"BIKECAST_GBFS_FEEDS": urls}))
        for name, files in feeds.items():
            advice = server.post(f"/v1/models/{name}/rebalance", json={}).json()
            assert "stations" in advice, advice
            advised = {row["station_id"]: row["bikes"] for row in advice["stations"]}
            published = bikes_by_station(files)
            assert advised.items() <= published.items()
            assert len(advised) + len(advice["skipped"]) == len(published) < 1.05 * len(advised)


def test_open_meteos_own_reply_is_read_in_its_zone_and_its_units():
    reply = (DATA / "weather/open-meteo-response.json").read_bytes()
    with fake_server(lambda _: (200, reply)) as url:
        hours = asyncio.run(OpenMeteo(f"{url}?temperature_unit=fahrenheit", None).hours((40.71, -73.99), 0))
    midnight = int(datetime.fromisoformat("2025-03-08T00:00-05:00").timestamp()) // 3600
    fahrenheit = json.loads(reply)["hourly"]["temperature_2m"]
    celsius = [hours[midnight + hour]["temperature_c"] for hour in range(len(fahrenheit))]
    assert celsius == pytest.approx([(degrees - 32) / 1.8 for degrees in fahrenheit])
    assert celsius[0] == pytest.approx(6)
