"""What routes take from outside: a GBFS feed's stock and a provider's weather. Also the jobs that follow both."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Depends, Request

from bikecast.api.dependencies import service_of
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.service import Service
from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.stock_request import StockFields
from bikecast.errors import BikecastError, UnavailableError
from bikecast.live.feed_address import FeedAddress, feed_address
from bikecast.live.gbfs_feed import Feed
from bikecast.live.gbfs_samples import SampleRules
from bikecast.live.gbfs_shares import SAMPLE_SECONDS, announce_new_stations, has_turn, record_sample
from bikecast.live.past_weather import PastWeather
from bikecast.live.weather_provider import WeatherProvider, can_be_provided
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import WindowRequest

FOLLOW_WEATHER_SECONDS = 30


log = logging.getLogger(__name__)


class Feeds:
    """One worker's GBFS feeds and weather provider."""

    def __init__(self, service: Service) -> None:
        self._service, settings = service, service.settings
        self._gbfs: dict[str, tuple[FeedAddress, Feed]] = {}
        self._provider: WeatherProvider | None = None
        if settings.weather_url:
            key = settings.weather_key.get_secret_value() if settings.weather_key else None
            self._provider = WeatherProvider(settings.weather_url, key, self._record_weather_outcome)
            service.metrics.provider_failures("weather")  # from 0, so that the first failure shows as an increase
        self._past_weather = WeakKeyDictionary[Forecaster, PastWeather]()

    async def stock_source[StockRequest: StockFields](
        self, name: str, request: StockRequest
    ) -> tuple[StockRequest, SystemStatus | None]:
        """Returns a request with the server's defaults for a model, and the feed's stock if it gives none itself."""
        if request.returns_when_full is None and name in self._service.settings.returns_when_full:
            request = request.model_copy(update={"returns_when_full": True})
        has_own_stock = request.stations is not None or request.station_status is not None
        feed = None if has_own_stock else await self._feed(name)
        return request, await feed.status() if feed else None

    async def weather(self, forecaster: Forecaster, request: WindowRequest) -> Sequence[WeatherRow]:
        """Returns the provider's rows for a forecast; none if there is no provider, no need, or no answer in time.

        Meanwhile it stores the past weather that the observed counts lack, so call it before every forecast.
        """
        if self._provider is None:
            return ()
        coming = self._provider.rows_for(forecaster.model, request)
        past = self._past_weather_of(forecaster)
        if past is None or not past.is_due():
            return await coming
        rows, _ = await asyncio.gather(coming, past.fill(forecaster))
        return rows

    def follow_weather(self) -> None:
        """Starts to store past weather that no forecast has asked for, and to retry the fetches that failed."""
        if self._provider:
            self._provider.retry_failed()
            for forecaster in self._service.registry.forecasters().values():
                if past := self._past_weather_of(forecaster):
                    past.maintain(forecaster)

    async def sample(self, name: str) -> None:
        """Stores a sample of a model's feed, if it has one and this worker has the turn."""
        try:
            if feed := await self._feed(name):
                await self._sample(name, feed)
        except BikecastError as error:
            log.warning("no sample of %s: %s", name, error)

    async def _sample(self, name: str, feed: Feed) -> None:
        service, observations = self._service, self._service.observations
        if feed.failing:  # whoever has the turn, this worker's metrics must learn of a recovery
            with suppress(UnavailableError):
                await feed.status()
        forecaster = service.registry.forecasters().get(name)
        if not (forecaster and forecaster.stations()):
            log.warning("%s has a GBFS feed, but is not a served model with stations", name)
        elif await service.writes.run(partial(has_turn, observations, name)):
            status, rules = await feed.status(), SampleRules.of(service.settings, name)
            await service.writes.run(partial(record_sample, observations, forecaster, status, time.time(), rules))
            if name not in service.settings.gbfs_feeds:  # the model was made from this feed, so it has all its stations
                await service.writes.run(partial(announce_new_stations, observations, forecaster, status))

    async def _feed(self, name: str) -> Feed | None:
        """Returns a model's feed. Its address is looked up each time, since the store may gain or change one."""
        address = await asyncio.to_thread(feed_address, self._service.settings, name)
        if address is None:
            self._gbfs.pop(name, None)
            return None
        if name not in self._gbfs or self._gbfs[name][0] != address:
            self._gbfs[name] = address, Feed(address.url, self._record_gbfs_outcome, address.headers)
            self._service.metrics.provider_failures("gbfs")
        return self._gbfs[name][1]

    def _past_weather_of(self, forecaster: Forecaster) -> PastWeather | None:
        if forecaster not in self._past_weather:
            if not (self._provider and forecaster.observed and can_be_provided(forecaster.model)):
                return None
            self._past_weather[forecaster] = PastWeather(forecaster.observed, self._provider, self._store_weather)
        return self._past_weather[forecaster]

    async def _store_weather(self, model: DemandModel, rows: Sequence[WeatherRow]) -> None:
        await self._service.writes.run(partial(self._service.observations.add_provided_weather, model, rows))

    def _record_gbfs_outcome(self, failed: bool) -> None:
        self._record_outcome("gbfs", failed, failing=any(feed.failing for _, feed in self._gbfs.values()))

    def _record_weather_outcome(self, failed: bool) -> None:
        self._record_outcome("weather", failed, failing=bool(self._provider and self._provider.failing))

    def _record_outcome(self, provider: str, failed: bool, failing: bool) -> None:
        self._service.metrics.provider_failures(provider).inc(failed)
        self._service.metrics.provider_failing(provider).set(failing)


async def _feeds(request: Request) -> Feeds:
    return service_of(request).part(Feeds)


TheFeeds = Annotated[Feeds, Depends(_feeds)]


async def sample_the_feeds(service: Service) -> None:
    """Records what the stations hold now."""
    names = {*service.settings.gbfs_feeds, *service.registry.forecasters()}
    await asyncio.gather(*map(service.part(Feeds).sample, names))


async def follow_the_weather(service: Service) -> None:
    """Keeps past weather and the provider's metrics current between requests."""
    service.part(Feeds).follow_weather()


router = APIRouter(
    lifespan=background_jobs(Job(sample_the_feeds, SAMPLE_SECONDS), Job(follow_the_weather, FOLLOW_WEATHER_SECONDS))
)
