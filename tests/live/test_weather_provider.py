import asyncio
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from bikecast.live.fetching import same_service
from bikecast.live.weather_provider import WeatherProvider, WeatherTimeouts
from bikecast.model.demand.request import WindowRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.open_meteo import OpenMeteo
from tests.servers import fake_server

THIS_HOUR = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
DAY = WindowRequest()


@pytest.fixture(scope="module")
def model(trained_store):
    return load(Store(trained_store).read("city"))


class Provider(WeatherProvider):
    def __init__(self, url, key=None, **timeouts):
        self.failures = []
        super().__init__(url, key, self.record, WeatherTimeouts(**{"wait": 20} | timeouts))

    def record(self, failed):
        if failed:
            self.failures.append(1)


def rows_for(provider, model, *requests):
    async def ask():
        return [await provider.rows_for(model, request) for request in requests]

    return asyncio.run(ask())


def test_rain_is_moved_to_the_hour_in_which_it_fell(model):
    with fake_server(OpenMeteo()) as url:
        (rows,) = rows_for(Provider(url), model, DAY)
    by_hour = {row["time"].astimezone(UTC).hour: row for row in rows}
    assert [hour for hour, row in by_hour.items() if row["precipitation_mm"]] == [13]
    assert all(row["temperature_c"] == hour for hour, row in by_hour.items())
    assert rows[0]["time"] < THIS_HOUR
    assert rows[-1]["time"] > THIS_HOUR + timedelta(hours=24)


def test_one_fetch_with_the_key_and_position_serves_many_requests(model):
    async def ask(provider):
        await asyncio.gather(*(provider.rows_for(model, DAY) for _ in range(20)))
        return await provider.rows_for(model, WindowRequest(hours=336))

    with fake_server(service := OpenMeteo(key="secret")) as url:
        assert len(asyncio.run(ask(Provider(f"{url}/v1/forecast?models=best_match", "secret")))) > 336
    (query,) = service.asked
    assert (float(query["latitude"]), query["models"]) == (model.system.latitude, "best_match")


def test_a_window_weeks_ago_is_fetched_too(model):
    with fake_server(OpenMeteo()) as url:
        (rows,) = rows_for(Provider(url), model, WindowRequest(start=(start := THIS_HOUR - timedelta(days=60))))
    assert start in [row["time"].astimezone(UTC) for row in rows]


def test_an_hour_that_is_given_in_part_is_fetched(model):
    rain_alone = WindowRequest(start=THIS_HOUR, hours=1, weather=[{"time": THIS_HOUR, "precipitation_mm": 3}])
    with fake_server(OpenMeteo()) as url:
        (rows,) = rows_for(Provider(url), model, rain_alone)
    assert [row["temperature_c"] for row in rows if row["time"].astimezone(UTC) == THIS_HOUR] == [THIS_HOUR.hour]


def test_nothing_is_fetched_for_given_weather_or_for_days_that_the_provider_lacks(model):
    row = {"temperature_c": 3, "humidity_pct": 70, "wind_kmh": 9, "snowfall_cm": 0, "condition": "clear"}
    given = WindowRequest(start=THIS_HOUR, hours=1, weather=[{"time": THIS_HOUR, **row}])
    out_of_range = [WindowRequest(start=THIS_HOUR + timedelta(days=days)) for days in (-100, 20)]
    with fake_server(service := OpenMeteo()) as url:
        assert rows_for(Provider(url), model, given, *out_of_range) == [(), (), ()]
    assert service.asked == []


@pytest.mark.parametrize(
    "answer",
    [
        (400, {"error": True, "reason": "The key secret is invalid"}),
        (500, b""),
        (200, b"<html>"),
        (200, {"hourly": {"time": ["2026-01-01T00:00"], "temperature_2m": [999]}}),
        (200, b" " * 3_000_000),
    ],
    ids=["refusal", "error", "not JSON", "no plausible value", "too large"],
)
def test_a_failure_gives_no_rows_is_not_retried_at_once_and_keeps_the_key_out_of_the_log(model, answer, caplog):
    with fake_server(lambda _: answer) as url:
        provider = Provider(url, "secret")
        assert rows_for(provider, model, DAY, DAY) == [(), ()]
    assert len(provider.failures) == 1
    assert "the weather provider failed" in caplog.text
    assert "secret" not in caplog.text


def test_a_provider_that_is_down_gives_no_rows(model):
    with fake_server(OpenMeteo()) as url:
        provider = Provider(url)
    assert rows_for(provider, model, DAY) == [()]
    assert provider.failures


def test_requests_do_not_wait_out_a_slow_fetch_and_later_ones_use_it(model):
    release, service = threading.Event(), OpenMeteo()

    async def ask(provider):
        while_hanging = await provider.rows_for(model, DAY)
        release.set()
        async with asyncio.timeout(20):
            while not await provider.rows_for(model, DAY):
                await asyncio.sleep(0.01)
        return while_hanging

    with fake_server(lambda target: release.wait(30) and service(target)) as url:
        assert asyncio.run(ask(Provider(url, wait=0.05))) == ()
    assert len(service.asked) == 1


def test_old_weather_bridges_an_outage_until_it_is_too_old(model):
    service = OpenMeteo()

    async def ask(provider):
        await provider.rows_for(model, DAY)
        service.key = "changed"
        while not provider.failures:
            await provider.rows_for(model, DAY)
            await asyncio.sleep(0.01)
        bridged = await provider.rows_for(model, DAY)
        provider.timeouts = WeatherTimeouts(usable=0)
        return bridged, await provider.rows_for(model, DAY)

    with fake_server(service) as url:
        bridged, too_old = asyncio.run(ask(Provider(url, fresh=0, retry=0)))
    assert bridged
    assert not too_old


@pytest.mark.parametrize("repeats_the_key", [True, False])
@pytest.mark.parametrize(("host", "key"), [("127.0.0.1", "secret"), ("localhost", None)])
def test_a_redirect_is_followed_and_the_key_goes_to_the_providers_own_host_alone(model, host, key, repeats_the_key):
    def redirect(target):
        target = target if repeats_the_key else target.replace("apikey=secret&", "")
        return 303, customers.replace("127.0.0.1", host) + target

    with fake_server(service := OpenMeteo(key)) as customers, fake_server(redirect) as url:
        (rows,) = rows_for(Provider(url, "secret"), model, DAY)
    assert rows
    assert [query.get("apikey") for query in service.asked] == [key]


@pytest.mark.parametrize(
    ("target", "gets_the_key"),
    [
        ("https://customer-api.weather.example/v1/forecast", True),
        ("http://customer-api.weather.example/v1/forecast", False),
        ("https://customer-api.weather.example.other.example/", False),
        ("https://other.example/api.weather.example", False),
    ],
)
def test_the_customers_host_is_the_same_service(target, gets_the_key):
    assert same_service(httpx.URL("https://api.weather.example/v1/forecast"), httpx.URL(target)) == gets_the_key


def test_a_provider_that_failed_once_is_followed_until_it_recovers_though_nobody_asks(model):
    async def follow_until(provider, condition):
        async with asyncio.timeout(20):
            while not condition():
                provider.retry_failed()
                await asyncio.sleep(0.01)

    async def ask_once(provider):
        await provider.rows_for(model, DAY)
        await follow_until(provider, lambda: len(provider.failures) >= 3)
        assert provider.failing
        service.key = None
        await follow_until(provider, lambda: not provider.failing)

    with fake_server(service := OpenMeteo("another")) as url:
        asyncio.run(ask_once(Provider(url, retry=0)))
