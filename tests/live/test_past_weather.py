"""With only counts posted, the provider's weather stands in for the past."""

import asyncio
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from bikecast.clock import Clock
from bikecast.data.folder import read_data_set
from bikecast.data.simulation import SYSTEM
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import UnavailableError
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.live.open_meteo import VARIABLES
from bikecast.live.past_weather import PastWeather
from bikecast.live.weather_provider import WeatherProvider, WeatherTimeouts
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.demand.train import train
from tests.demand import count_rows
from tests.open_meteo import OpenMeteo
from tests.servers import eventually, fake_server, metric, serving

MANHATTAN = Path(__file__).parents[3] / "shared" / "bench" / "sets" / "manhattan"
CLOCK = SYSTEM.clock
NOW = CLOCK.current_hour()
FORTNIGHT, YESTERDAY = range(NOW - 14 * 24, NOW), range(NOW - 24, NOW)
STEADY = {"humidity_pct": 60, "wind_kmh": 9, "cloud_pct": 40, "snowfall_cm": 0}


def weather(hours):
    """What OpenMeteo(rainy_hours=YESTERDAY) has for these hours."""
    return [
        {"time": CLOCK.iso(hour), "temperature_c": hour % 24, "precipitation_mm": 5 * (hour in YESTERDAY), **STEADY}
        for hour in hours
    ]


def counts(hours, trips=None):
    trips = [50] * len(hours) if trips is None else trips
    return [{"time": CLOCK.iso(h), "departures": n, "arrivals": n} for h, n in zip(hours, trips, strict=True)]


@pytest.fixture(scope="module")
def model(trained_store):
    return load(Store(trained_store).read("city"))


class Site:
    def __init__(self, model, folder):
        self.model, self.observations = model, Observations(f"sqlite:///{folder}/observations.sqlite")
        self.forecaster = Forecaster(model, self.observations.of(model))
        self.service, self.writes, self.database_fault = OpenMeteo(rainy_hours=YESTERDAY), 0, None

    def post(self, **fields):
        self.observations.add(self.model, ObservationsRequest.model_validate(fields))

    def rain(self, hours):
        known = self.forecaster.counts(hours.start, hours.stop).weather
        return known[:, WEATHER_COLUMNS.index("precipitation_mm")].tolist()

    @contextmanager
    def following(self, answer=None, **timeouts):
        """Yields a function that does what a request does before its forecast; or, with True, what the job does."""

        async def store(model, rows):
            self.writes += 1
            if self.database_fault:
                await self.database_fault()
            self.observations.add_provided_weather(model, rows)

        async def prepare(as_job):
            if as_job:
                past.maintain(self.forecaster)
                await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
            elif past.is_due():
                await past.fill(self.forecaster)

        with fake_server(answer or self.service) as url, asyncio.Runner() as runner:
            provider = WeatherProvider(url, None, lambda _: None, WeatherTimeouts(**{"wait": 30} | timeouts))
            past = PastWeather(self.forecaster.observed, provider, store)
            yield lambda as_job=False: runner.run(prepare(as_job))

    def close(self):
        self.observations.close()


@pytest.fixture
def site(model, tmp_path):
    with closing(Site(model, tmp_path)) as site:
        yield site


def test_the_first_forecast_after_a_backfill_does_not_read_yesterdays_rain_as_lost_demand(trained_store, site):
    with_lead_in, tomorrow = range(FORTNIGHT.start - 48, NOW), range(NOW, NOW + 24)
    past = ForecastRequest(start=CLOCK.time(FORTNIGHT.start), hours=len(FORTNIGHT), weather=weather(with_lead_in))
    rows = counts(FORTNIGHT, np.round(site.forecaster.forecast(past).system_mean[:, 0]).tolist())
    request = {"start": CLOCK.iso(NOW), "weather": weather(tomorrow)}

    def expected_trips():
        return site.forecaster.forecast(ForecastRequest.model_validate(request)).system_mean[:, 0].sum()

    site.post(counts=rows)
    blind = expected_trips()
    site.post(weather=weather(with_lead_in))
    right = expected_trips()
    assert blind < 0.9 * right

    with fake_server(site.service) as url, serving(trained_store, {"BIKECAST_WEATHER_URL": url}) as server:
        # Warm, so that a busy machine's first fetch does not outlast the second that a request waits.
        earlier = {"start": CLOCK.iso(FORTNIGHT.start), "hours": 1}
        eventually(lambda: server.post("/v1/models/city/forecast", json=earlier).json()["weather"] == ["provider"])
        assert server.post("/v1/models/city/observations", json={"counts": rows}).is_success
        answer = server.post("/v1/models/city/forecast", json=request).json()
        assert set(answer["weather"]) == {"given"}
        assert sum(answer["system"]["departures"]["mean"]) == pytest.approx(right, rel=1e-3)
        assert metric(server, "bikecast_provider_failing", provider="weather") == 0

        site.service.key = "changed"
        server.post("/v1/models/city/forecast", json={})
        eventually(lambda: metric(server, "bikecast_provider_failing", provider="weather") == 1)


def test_weather_is_stored_once_as_far_back_as_the_provider_goes(site):
    too_old, old = range(NOW - 100 * 24, NOW - 99 * 24), range(NOW - 80 * 24, NOW - 79 * 24)
    site.post(counts=counts([*too_old, *old, *YESTERDAY]))
    with site.following() as prepare:
        prepare()
        writes = site.writes
        site.post(counts=counts(YESTERDAY, [60] * 24))
        prepare()
    assert (site.rain(old), site.rain(YESTERDAY)) == ([0] * 24, [5] * 24)
    assert np.isnan(site.rain(too_old) + site.rain(range(old.stop, YESTERDAY.start - 48))).all()
    assert (site.writes, len(site.service.asked)) == (writes, 1)


def test_posted_weather_wins_whether_it_comes_first_or_later(site):
    site.post(counts=counts(YESTERDAY), weather=[{"time": CLOCK.iso(NOW - 24), "precipitation_mm": 1}])
    with site.following() as prepare:
        prepare()
        site.post(weather=[{"time": CLOCK.iso(NOW - 1), "precipitation_mm": 0}])
        prepare(as_job=True)
    assert site.rain(YESTERDAY) == [1, *[5] * 22, 0]


def test_nothing_is_fetched_for_counts_that_have_their_weather(site):
    site.post(counts=counts(YESTERDAY), weather=weather(FORTNIGHT))
    with site.following() as prepare:
        prepare()
    assert site.service.asked == []


def test_the_last_hours_follow_the_providers_later_word(site):
    site.post(counts=counts(YESTERDAY))
    with site.following(fresh=0, retry=0) as prepare:
        prepare()
        site.service.rainy_hours = ()
        eventually(lambda: prepare(as_job=True) or site.rain(YESTERDAY)[-1] == 0)
    assert site.rain(YESTERDAY)[0] == 5


def test_a_slow_provider_is_not_waited_out_and_serves_later_requests(site):
    site.post(counts=counts(YESTERDAY))
    released = threading.Event()
    with site.following(lambda target: released.wait(60) and site.service(target), wait=0.05, fetch=60) as prepare:
        prepare()
        assert np.isnan(site.rain(YESTERDAY)).all()
        released.set()
        eventually(lambda: prepare() or site.rain(YESTERDAY) == [5] * 24)


def test_a_database_that_hangs_is_not_waited_out_nor_written_to_again(site):
    site.post(counts=counts(YESTERDAY))
    site.database_fault = lambda: asyncio.sleep(3600)
    with site.following(wait=0.05) as prepare:
        eventually(lambda: prepare() or site.writes)
        prepare()
    assert site.writes == 1


def test_requests_leave_an_absent_database_to_the_job(site):
    async def refuse():
        raise UnavailableError("the database is away")

    site.post(counts=counts(YESTERDAY))
    site.database_fault = refuse
    with site.following() as prepare:
        for _ in range(3):
            prepare()
        assert site.writes == 1
        site.database_fault = None
        prepare(as_job=True)
    assert site.rain(YESTERDAY) == [5] * 24


@pytest.mark.skipif(not MANHATTAN.exists(), reason="needs Manhattan's counts")
def test_manhattans_wettest_day_of_september_2018_does_not_lower_the_next(tmp_path, monkeypatch):
    data = read_data_set(MANHATTAN)
    trained_until, now = (CLOCK.hour(datetime(2018, 9, day)) for day in (1, 26))
    past = replace(data, history=data.history.between(trained_until - 20 * 168, trained_until))
    train(past, "manhattan", store := Store(tmp_path / "store"), effort=0.1)
    monkeypatch.setattr(Clock, "current_hour", lambda _: now)

    def real_weather(hours):
        rows = data.history.between(hours.start, hours.stop).weather.tolist()
        return [
            {"time": CLOCK.iso(hour)} | {k: v for k, v in zip(WEATHER_COLUMNS, row, strict=True) if not np.isnan(v)}
            for hour, row in zip(hours, rows, strict=True)
        ]

    rows = real_weather(range(trained_until, now + 24))
    hourly = {theirs: [row.get(ours) for row in rows] for theirs, ours in VARIABLES.items()}
    hourly["precipitation"].insert(0, None)  # the provider's sums are of the hour before
    answer = {"hourly": {"time": [row["time"] for row in rows], **hourly}}
    request = ForecastRequest(start=CLOCK.time(now), weather=rows[-24:])
    with closing(Site(load(store.read("manhattan")), tmp_path)) as site:
        site.post(counts=count_rows(data, trained_until, now))
        blind = site.forecaster.forecast(request).system_mean[:, 0].sum()
        with site.following(lambda _: (200, answer)) as prepare:
            prepare()
        provided = site.forecaster.forecast(request).system_mean[:, 0].sum()
        site.post(weather=rows[:-24])
        assert provided == pytest.approx(site.forecaster.forecast(request).system_mean[:, 0].sum(), rel=1e-4)
    happened = data.history.between(now, now + 24).counts[..., 0].sum()
    assert blind < 0.85 * happened
    assert provided == pytest.approx(happened, rel=0.1)
