"""What one worker holds for as long as it runs."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from bikecast.api import limits
from bikecast.api.batching import Batcher
from bikecast.api.bodies import BodyBudget
from bikecast.api.lanes import Lane
from bikecast.api.metrics import Metrics
from bikecast.api.registry import Registry
from bikecast.settings import Settings
from bikecast.store.store import Store

Part = TypeVar("Part")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.registry = Registry(Store(settings.store), lambda _: None)
        self.weather = None
        if settings.weather_url:
            from bikecast.live.weather_provider import WeatherProvider  # httpx is slow to import

            key = settings.weather_key.get_secret_value() if settings.weather_key else None
            self.weather = WeatherProvider(settings.weather_url, key, self.metrics.provider_failures("weather").inc)
        self.body_budget, self.batcher = BodyBudget(), Batcher()
        # Separate lanes, so that a small forecast waits neither for a whole city nor for the database.
        self.small = Lane("small requests", limits.QUEUED_SMALL)
        self.large = Lane("large requests", limits.QUEUED_LARGE)
        self.writes = Lane("writes", limits.QUEUED_SMALL)
        self.loads = Lane("loads of a version", limits.QUEUED_SMALL)
        self.scrapes = Lane("scrapes", limits.QUEUED_LARGE)
        self._parts: dict[Callable[[Service], Any], Any] = {}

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
