"""What one worker holds for as long as it runs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from bikecast.api import limits
from bikecast.api.batching import Batcher
from bikecast.api.bodies import BodyBudget
from bikecast.api.lanes import Lane
from bikecast.api.metrics import Metrics
from bikecast.api.priority import Priority
from bikecast.api.registry import Registry
from bikecast.api.workers import WriteStamp
from bikecast.errors import UnavailableError
from bikecast.live.observations import Observations
from bikecast.settings import Settings
from bikecast.store.store import Store

CATCH_UP_SECONDS = 5  # a worker's first read also loads the database's library

Part = TypeVar("Part")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.observations, self.writes_seen = Observations(settings.database), WriteStamp()
        self.registry = Registry(Store(settings.store), self.observations.of)
        self.weather = None
        if settings.weather_url:
            from bikecast.live.weather_provider import WeatherProvider  # httpx is slow to import

            key = settings.weather_key.get_secret_value() if settings.weather_key else None
            self.weather = WeatherProvider(settings.weather_url, key, self.metrics.provider_failures("weather").inc)
        priority = Priority()
        self.body_budget, self.batcher = BodyBudget(), Batcher(priority)
        # Separate lanes, so that a small forecast waits neither for a whole city nor for the database.
        self.small = Lane("small requests", limits.QUEUED_SMALL, priority.run_first)
        self.large = Lane("large requests", limits.QUEUED_LARGE, priority.run_behind)
        self.writes = Lane("writes", limits.QUEUED_SMALL, priority.run_behind)
        self.loads = Lane("loads of a version", limits.QUEUED_SMALL)
        self.scrapes = Lane("scrapes", limits.QUEUED_LARGE)
        self._refreshes = Lane("reads of the database", limits.QUEUED_SMALL)
        self._parts: dict[Callable[[Service], Any], Any] = {}

    async def read_observations(self) -> None:
        await self._refreshes.run(self._read_observations)

    async def catch_up(self) -> None:
        """Reads what another worker has just stored, if the database gives it quickly."""
        with suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await self._refreshes.run(self._read_if_behind)

    def _read_if_behind(self) -> None:
        if self.writes_seen.is_behind():
            self._read_observations()

    def _read_observations(self) -> None:
        with self.writes_seen.catching_up():
            self.observations.refresh()

    def part(self, make: Callable[["Service"], Part]) -> Part:
        """What a route keeps between requests: made on first use, once for this service."""
        if make not in self._parts:
            self._parts[make] = make(self)
        part: Part = self._parts[make]
        return part


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
