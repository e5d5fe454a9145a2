"""A provider's weather, cached by place, for the hours and fields that a caller leaves out."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import cast

from bikecast.data.gbfs_status import Position
from bikecast.data.weather import WeatherRow
from bikecast.errors import UnavailableError
from bikecast.live.open_meteo import FORECAST_DAYS, MOST_PAST_DAYS, OpenMeteo, WeatherByHour
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE, WindowRequest

_USUAL_PAST_DAYS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WeatherTimeouts:
    """In seconds."""

    wait: float = 1
    """For how long after a fetch began requests wait for it. It goes on without them, up to `fetch`."""
    fetch: float = 10
    retry: float = 30
    fresh: float = 15 * 60
    usable: float = 3 * 3600


@dataclass
class _CachedWeather:
    """One place's weather, so many days back. Times are those of `time.monotonic`."""

    position: Position
    past_days: int
    hours: WeatherByHour = field(default_factory=dict)
    fetched: float = -math.inf
    tried: float = -math.inf
    failed: bool = False
    fetch: asyncio.Task[None] | None = None


class WeatherProvider:
    """One fetch for each place serves every request until it is old."""

    def __init__(
        self, url: str, key: str | None, on_outcome: Callable[[bool], None], timeouts: WeatherTimeouts | None = None
    ) -> None:
        """`on_outcome` is told after each fetch whether it failed."""
        self.timeouts = timeouts or WeatherTimeouts()
        self._client, self._on_outcome = OpenMeteo(url, key), on_outcome
        self._cache: dict[tuple[Position, int], _CachedWeather] = {}

    @property
    def failing(self) -> bool:
        """Whether the latest fetch for some place failed."""
        return any(cached.failed for cached in self._cache.values())

    def retry_failed(self) -> None:
        """Fetches again what failed, so that the metrics follow the provider while no request asks for it."""
        for cached in self._cache.values():
            if cached.failed:
                self._renew_if_due(cached)

    async def rows_for(self, model: DemandModel, request: WindowRequest) -> Sequence[WeatherRow]:
        """Returns a request's hours and those around them; none if it needs none, or none can be had in time."""
        clock = model.system.clock
        now = clock.current_hour()
        first = now if request.start is None else clock.hour(request.start, "start")
        left_out = set(range(first, first + request.hours))
        for number, row in enumerate(request.weather):
            if is_enough(model, [column for column, value in row.items() if value is not None]):
                left_out.discard(clock.hour(row["time"], f"weather.{number}.time"))
        if not any(-MOST_PAST_DAYS <= hour // 24 - now // 24 < FORECAST_DAYS for hour in left_out):
            return ()
        return await self.rows(model, range(first - HOURS_BEFORE, first + request.hours + HOURS_AFTER)) or ()

    async def rows(self, model: DemandModel, hours: Sequence[int]) -> list[WeatherRow] | None:
        """Returns what the provider has of these hours, which are in order; None if it cannot be had in time."""
        if not can_be_provided(model):
            return None
        clock = model.system.clock
        position = round(model.system.latitude or 0, 3), round(model.system.longitude or 0, 3)
        days_back = clock.current_hour() // 24 - hours[0] // 24
        known = await self._hours(position, _USUAL_PAST_DAYS if days_back <= _USUAL_PAST_DAYS else MOST_PAST_DAYS)
        if not known:
            return None
        return [cast(WeatherRow, {"time": clock.time(hour), **known[hour]}) for hour in hours if hour in known]

    async def _hours(self, position: Position, past_days: int) -> WeatherByHour:
        cached = self._cache.setdefault((position, past_days), _CachedWeather(position, past_days))
        self._renew_if_due(cached)
        wait = cached.tried + self.timeouts.wait - time.monotonic()
        if cached.fetch and wait > 0 and not self._is_usable(cached):
            await asyncio.wait([cached.fetch], timeout=wait)
        return cached.hours if self._is_usable(cached) else {}

    def _is_usable(self, cached: _CachedWeather) -> bool:
        return time.monotonic() - cached.fetched <= self.timeouts.usable

    def _renew_if_due(self, cached: _CachedWeather) -> None:
        now = time.monotonic()
        is_due = now - cached.fetched > self.timeouts.fresh and now - cached.tried > self.timeouts.retry
        if is_due and cached.fetch is None:
            cached.tried, cached.fetch = now, asyncio.create_task(self._renew(cached))

    async def _renew(self, cached: _CachedWeather) -> None:
        try:
            async with asyncio.timeout(self.timeouts.fetch):
                cached.hours = await self._client.hours(cached.position, cached.past_days)
            cached.fetched, cached.failed = time.monotonic(), False
        except (TimeoutError, UnavailableError) as error:
            log.warning("the weather provider failed: it %s", str(error) or "did not answer in time")
            cached.failed = True
        finally:
            cached.fetch = None
        self._on_outcome(cached.failed)


def is_enough(model: DemandModel, given: Collection[str]) -> bool:
    """Whether an hour with the `given` weather fields tells a model all that it reads."""
    return all(any(name in given for name in fields) for fields in model.weather_channels.values())


def can_be_provided(model: DemandModel) -> bool:
    """Whether a model reads weather, and has the position that a provider needs."""
    if not model.weather_columns:
        return False
    if model.system.latitude is None or model.system.longitude is None:
        _warn_of_no_position(model.name)
        return False
    return True


@cache
def _warn_of_no_position(model: str) -> None:
    log.warning("%s gets no weather from the provider: train it with latitude and longitude in system.toml", model)
