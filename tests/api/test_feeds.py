"""The settings of a GBFS feed, on a running server."""

from tests.gbfs_feed import GbfsFeed
from tests.servers import eventually, fake_server, metric, problem, serving

ROUTE = "/v1/models/town/rebalance"


def test_a_feed_gets_its_header_has_no_full_station_and_shows_its_failure(trained_store):
    feed = GbfsFeed({"101": (0, 20), "102": (25, 0)})
    settings = {"BIKECAST_GBFS_HEADERS": '{"town": {"X-Key": "secret"}}', "BIKECAST_RETURNS_WHEN_FULL": "town"}
    with (
        fake_server(feed, feed.requests) as feed.url,
        serving(trained_store, settings | {"BIKECAST_GBFS_FEEDS": f"town={feed.url}/gbfs.json"}) as server,
    ):

        def usable_docks(**fields):
            advice = server.post(ROUTE, json={"hours": 1} | fields).json()
            return [station["usable_docks"] for station in advice["stations"]]

        assert (usable_docks(), usable_docks(returns_when_full=False)) == ([None, None], [20, 25])
        assert {headers["X-Key"] for _, headers in feed.requests} == {"secret"}
        assert metric(server, "bikecast_provider_failing", provider="gbfs") == 0

        feed.silence = 5 * 3600
        assert "5.0 hours earlier" in problem(server.post(ROUTE, json={}), 503)["detail"]
        assert metric(server, "bikecast_provider_failing", provider="gbfs") == 1
        feed.silence = 0
        eventually(lambda: server.post(ROUTE, json={"hours": 1}).is_success)
        assert metric(server, "bikecast_provider_failing", provider="gbfs") == 0
