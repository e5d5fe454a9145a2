"""What routes take from outside: a GBFS feed's stock and a provider's weather. Also the job that samples the feeds."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, Request

from bikecast.api.dependencies import service_of
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.service import Service
from bikecast.data.weather import WeatherRow
from bikecast.errors import BikecastError
from bikecast.live.gbfs_shares import SAMPLE_SECONDS, Sampler
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import WindowRequest

if TYPE_CHECKING:
    from bikecast.data.gbfs import Snapshot
    from bikecast.live.gbfs_feed import Feed
    from bikecast.live.weather_provider import WeatherProvider

log = logging.getLogger(__name__)


class Feeds:
    """One worker's GBFS feeds and weather provider. Each is imported only if it is set up: httpx is slow to load."""

    def __init__(self, service: Service) -> None:
        settings, failures = service.settings, service.metrics.provider_failures
        self._gbfs: dict[str, Feed] = {}
        self._weather: WeatherProvider | None = None
        if settings.gbfs_feeds:
            from bikecast.live import gbfs_feed

            self._gbfs = {name: gbfs_feed.Feed(url, failures("gbfs").inc) for name, url in settings.gbfs_feeds.items()}
        if settings.weather_url:
            from bikecast.live import weather_provider

            key = settings.weather_key.get_secret_value() if settings.weather_key else None
            self._weather = weather_provider.WeatherProvider(settings.weather_url, key, failures("weather").inc)

    async def stock(self, name: str) -> "Snapshot | None":
        """Returns the stock in a model's feed, or None if it has no feed."""
        return await self._gbfs[name].snapshot() if name in self._gbfs else None

    async def weather(self, forecaster: Forecaster, request: WindowRequest) -> Sequence[WeatherRow]:
        """Returns the provider's rows for a forecast; none if there is no provider, no need, or no answer in time."""
        return await self._weather.rows_for(forecaster.model, request) if self._weather else ()


async def _feeds(request: Request) -> Feeds:
    return service_of(request).part(Feeds)


TheFeeds = Annotated[Feeds, Depends(_feeds)]


def _samplers(service: Service) -> dict[str, Sampler]:
    return {name: Sampler(name, service.observations) for name in service.settings.gbfs_feeds}


async def sample_the_feeds(service: Service) -> None:
    """Records which stations can rent and take back bikes now."""
    feeds = service.part(Feeds)
    await asyncio.gather(*(_sample(service, feeds, name) for name in service.settings.gbfs_feeds))


async def _sample(service: Service, feeds: Feeds, name: str) -> None:
    forecaster, sampler = service.registry.forecasters().get(name), service.part(_samplers)[name]
    try:
        if not (forecaster and forecaster.stations()):
            log.warning("BIKECAST_GBFS_FEEDS names %s, which is not a served model with stations", name)
        elif await service.writes.run(sampler.has_turn) and (snapshot := await feeds.stock(name)):
            await service.writes.run(lambda: sampler.record(forecaster, snapshot, time.time()))
    except BikecastError as error:
        log.warning("no sample of %s: %s", name, error)


router = APIRouter(lifespan=background_jobs(Job(sample_the_feeds, SAMPLE_SECONDS)))
