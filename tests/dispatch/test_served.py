"""Advice, plans and share sampling in a real server with two workers."""

import time
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from bikecast.data.simulation import SYSTEM
from bikecast.live.gbfs_shares import SAMPLE_SECONDS
from bikecast.live.observations import Observations
from tests.dispatch.asking import assert_moves_fit
from tests.dispatch.planning import LOPSIDED, assert_can_be_driven, at, van
from tests.gbfs_feed import GbfsFeed
from tests.servers import eventually, fake_server, metric, problem, serving

ROUTE, KEY = "/v1/models/town/rebalance", "a-key-for-the-dispatch-tests"
PLAN, TIMES = "/v1/models/town/plan", "/v1/models/town/travel_times"


@pytest.fixture(scope="module")
def site(forecaster, trained_store, tmp_path_factory):
    """What the feed was asked, and the shares stored, are noted before any test sends a request."""
    feed, began = GbfsFeed({"101": (0, 20), "102": (20, 0), "103": (0, 15), "104": (15, 0)}), time.time()
    database = f"sqlite:///{tmp_path_factory.mktemp('site')}/observations.sqlite"
    with fake_server(feed) as feed.url, closing(Observations(database)) as observations:
        env = {"BIKECAST_GBFS_FEEDS": f"town={feed.url}/gbfs.json?key=secret", "BIKECAST_DATABASE_URL": database}
        with serving(trained_store, env | {"BIKECAST_API_KEY": KEY}, ["--workers", "2"]) as server:
            server.headers["Authorization"] = f"Bearer {KEY}"
            hour = SYSTEM.clock.hour_at(began)
            eventually(lambda: server.log().count("startup complete") == 2, 120)
            assert "serving town" in server.log(), server.log()
            eventually(
                lambda: len(observations.finished("town", hour, hour + 2, forecaster.model.identity)[1].shares), 120
            )
            time.sleep(1)  # in which a second sampler would show itself
            yield SimpleNamespace(
                server=server,
                feed=feed,
                samples=feed.asked["station_status"],
                seconds=time.time() - began,
                stored=observations.finished("town", hour, hour + 2, forecaster.model.identity)[1],
            )


def test_two_workers_sample_the_feed_once_and_store_its_shares(site):
    assert 1 <= site.samples <= 1 + site.seconds // SAMPLE_SECONDS
    shares = dict(zip(site.stored.station_ids, site.stored.shares[0].tolist(), strict=True))
    sampled = {name: shares[name] for name in site.feed.stations}
    assert sampled == {"101": [0, 1], "102": [1, 0], "103": [0, 1], "104": [1, 0]}


def test_a_request_without_stock_takes_it_from_the_feed(site):
    advice = site.server.post(ROUTE, json={}).raise_for_status().json()
    assert {s["station_id"]: s["bikes"] for s in advice["stations"]} == {
        f"gbfs-{name}": bikes for name, (bikes, _) in site.feed.stations.items()
    }
    assert time.time() - datetime.fromisoformat(advice["stock_as_of"]).timestamp() < 120
    assert advice["moves"]
    assert_moves_fit(advice)


def test_a_stale_feed_is_a_503_while_posted_stock_still_works(site):
    site.feed.age = 7200
    assert "stale" in problem(site.server.post(ROUTE, json={}), 503)["detail"]
    assert site.server.post(ROUTE, json={"stations": [{"station_id": "101", "bikes": 1}]}).is_success
    assert metric(site.server, "bikecast_provider_failures_total", provider="gbfs") >= 1
    assert "secret" not in site.server.log()
    site.feed.age = 0
    eventually(lambda: site.server.post(ROUTE, json={}).is_success, 60)


@pytest.mark.parametrize(
    ("model", "body", "cause"),
    [
        ("city", {}, "whole system only"),
        ("town", {"feed": "gbfs.json"}, "feed"),
        ("town", {"stations": [{"station_id": "101", "bikes": -1}]}, "bikes"),
        ("town", {"stations": [{"station_id": "x", "bikes": 1}]}, "no station matches"),
    ],
)
def test_bad_requests_are_422(site, model, body, cause):
    assert cause in problem(site.server.post(f"/v1/models/{model}/rebalance", json=body), 422)["detail"]


def test_a_plan_takes_the_feed_s_stock_and_names_a_bad_field(site):
    vans = [{"id": "a", "capacity": 20, "station_id": "102"}]
    (route,) = site.server.post(PLAN, json={"vans": vans}).raise_for_status().json()["routes"]
    assert route["stops"][0]["station_id"] in ("gbfs-102", "gbfs-104")
    for bad, field in [({"capacity": "20"}, "vans.0.capacity"), ({"bikes": 21}, "vans[0].bikes")]:
        assert field in str(problem(site.server.post(PLAN, json={"vans": [vans[0] | bad]}), 422))


def test_travel_times_are_stored_once_for_every_worker(site, forecaster):
    body = {"start": at("06:00"), "stations": LOPSIDED[:2], "vans": [van(station_id="102")]}
    matrix = {"station_ids": ["101", "102", "yard"], "minutes": [[0, 31, None], [17.5, 0, 4], [None, 4, 0]]}

    def drives():
        # A new connection each time, so that both workers are asked.
        plans = [site.server.post(PLAN, json=body, headers={"Connection": "close"}).json() for _ in range(4)]
        return {plan["routes"][0]["stops"][1]["drive_minutes"] for plan in plans}

    straight = drives()
    assert_can_be_driven(body, site.server.post(PLAN, json=body).json(), forecaster.stations())
    assert site.server.put(TIMES, json=matrix).json() == {"places": 3, "other_ids": ["yard"]}
    assert drives() == {17.5}
    for bad, cause in [
        ({"minutes": [[0]]}, "3 rows of 3"),
        ({"minutes": [[0, -1, 0]] * 3}, "minutes.0.1"),
        ({"station_ids": ["x", "y", "z"]}, "none of these is a station"),
    ]:
        assert cause in str(problem(site.server.put(TIMES, json=matrix | bad), 422))
    assert site.server.get(TIMES).json()["station_ids"] == matrix["station_ids"]
    site.server.delete(TIMES).raise_for_status()
    assert drives() == straight
