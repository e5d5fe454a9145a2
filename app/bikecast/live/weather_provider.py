"""Weather from Open-Meteo's forecast API, for the hours and fields that a caller leaves out."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any, cast

import httpx
from pydantic import BaseModel, ValidationError

from bikecast.clock import HOUR_SECONDS
from bikecast.data.weather import WEATHER_RANGES, WeatherRow
from bikecast.errors import UnavailableError
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE, WindowRequest

# In Open-Meteo's default units, which are ours.
VARIABLES = {
    "temperature_2m": "temperature_c",
    "precipitation": "precipitation_mm",
    "snowfall": "snowfall_cm",
    "relative_humidity_2m": "humidity_pct",
    "wind_speed_10m": "wind_kmh",
    "cloud_cover": "cloud_pct",
}
_SUMS_OF_THE_HOUR_BEFORE = ("precipitation", "snowfall")
_FORECAST_DAYS, _USUAL_PAST_DAYS, _MOST_PAST_DAYS = 16, 3, 92
_LARGEST_ANSWER = 2**21

Hours = dict[int, dict[str, float]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Patience:
    """In seconds."""

    wait: float = 1
    """For how long after a fetch began requests wait for it. It goes on without them, up to `fetch`."""
    fetch: float = 10
    retry: float = 30
    fresh: float = 15 * 60
    usable: float = 3 * 3600


@dataclass
class _Place:
    hours: Hours = field(default_factory=dict)
    fetched: float = -math.inf
    tried: float = -math.inf
    fetch: asyncio.Task[None] | None = None


class _Answer(BaseModel):
    class Hourly(BaseModel, extra="allow"):
        time: list[datetime]
        __pydantic_extra__: dict[str, list[float | None]]

    utc_offset_seconds: int = 0
    hourly: Hourly


class WeatherProvider:
    """One fetch for each place serves every request until it is old."""

    def __init__(self, url: str, key: str | None, on_failure: Callable[[], None], patience: Patience | None = None):
        address = httpx.URL(url)
        address = address.copy_with(path="/v1/forecast") if address.path == "/" else address
        self._url = address.copy_merge_params({"apikey": key}) if key else address
        self._key, self._on_failure, self._patience = key, on_failure, patience or Patience()
        self._tls = httpx.create_ssl_context()  # reading the certificates for each fetch would stall requests
        self._places: dict[tuple[float, float, int], _Place] = {}

    async def rows_for(self, model: DemandModel, request: WindowRequest) -> Sequence[WeatherRow]:
        """The request's hours and those around them; none if it needs none, or none can be had in time."""
        clock, channels = model.system.clock, model.weather_channels
        now = clock.current_hour()
        first = now if request.start is None else clock.hour(request.start, "start")
        left_out = set(range(first, first + request.hours)) - {
            clock.hour(row["time"], f"weather.{position}.time")
            for position, row in enumerate(request.weather)
            if all(any(row.get(column) is not None for column in channels[channel]) for channel in channels)
        }
        today = now // 24
        if not channels or not any(-_MOST_PAST_DAYS <= hour // 24 - today < _FORECAST_DAYS for hour in left_out):
            return ()
        latitude, longitude = model.system.latitude, model.system.longitude
        if latitude is None or longitude is None:
            _warn_of_no_position(model.name)
            return ()
        past_days = _USUAL_PAST_DAYS if (first - HOURS_BEFORE) // 24 >= today - _USUAL_PAST_DAYS else _MOST_PAST_DAYS
        known = await self._hours(round(latitude, 3), round(longitude, 3), past_days)
        around = range(first - HOURS_BEFORE, first + request.hours + HOURS_AFTER)
        return [cast(WeatherRow, {"time": clock.time(hour), **known[hour]}) for hour in around if hour in known]

    async def _hours(self, *where: Any) -> Hours:
        place, patience, now = self._places.setdefault(where, _Place()), self._patience, time.monotonic()
        if place.fetch is None and now - place.fetched > patience.fresh and now - place.tried > patience.retry:
            place.tried, place.fetch = now, asyncio.create_task(self._renew(place, *where))
        if place.fetch and now - place.fetched > patience.usable and (wait := place.tried + patience.wait - now) > 0:
            await asyncio.wait([place.fetch], timeout=wait)
        return place.hours if now - place.fetched <= patience.usable else {}

    async def _renew(self, place: _Place, latitude: float, longitude: float, past_days: int) -> None:
        # An answer has one offset throughout, whatever zone it names, so only GMT is right across a clock change.
        query: dict[str, str | float] = {
            "hourly": ",".join(VARIABLES),
            "timezone": "GMT",
            "forecast_days": _FORECAST_DAYS,
        }
        url = self._url.copy_merge_params(
            query | {"latitude": latitude, "longitude": longitude, "past_days": past_days}
        )
        try:
            async with asyncio.timeout(self._patience.fetch):
                place.hours, place.fetched = _by_hour(await self._get(url)), time.monotonic()
        except (httpx.HTTPError, TimeoutError, UnavailableError) as error:
            cause = str(error) or "no answer in time"
            log.warning("the weather provider failed: %s", cause.replace(self._key, "***") if self._key else cause)
            self._on_failure()
        finally:
            place.fetch = None

    async def _get(self, url: httpx.URL) -> bytes:
        body = b""
        async with httpx.AsyncClient(verify=self._tls, timeout=None) as client, client.stream("GET", url) as response:
            async for chunk in response.aiter_bytes():
                if len(body := body + chunk) > _LARGEST_ANSWER:
                    raise UnavailableError("its answer is too large")
        if not response.is_success:
            raise UnavailableError(f"HTTP {response.status_code} {body[:300].decode(errors='replace')}")
        return body


@cache
def _warn_of_no_position(model: str) -> None:
    log.warning("%s gets no weather from the provider: train it with latitude and longitude in system.toml", model)


def _by_hour(body: bytes) -> Hours:
    try:
        answer = _Answer.model_validate_json(body)
    except ValidationError:
        raise UnavailableError("its answer is not Open-Meteo's hourly weather") from None
    seconds = [
        moment.timestamp() if moment.tzinfo else moment.replace(tzinfo=UTC).timestamp() - answer.utc_offset_seconds
        for moment in answer.hourly.time
    ]
    hours: Hours = {}
    for variable, column in VARIABLES.items():
        low, high = WEATHER_RANGES[column]
        for at, value in zip(seconds, getattr(answer.hourly, variable, ()), strict=False):
            if value is not None and low <= value <= high:
                hour = int(at // HOUR_SECONDS) - (variable in _SUMS_OF_THE_HOUR_BEFORE)
                hours.setdefault(hour, {})[column] = value
    if not hours:
        raise UnavailableError("its answer holds no weather")
    return hours
