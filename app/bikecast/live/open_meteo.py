"""Open-Meteo's forecast API: how it is asked, and its answer as hours of our weather fields."""

from datetime import UTC, datetime

import httpx
from pydantic import BaseModel, ValidationError

from bikecast.clock import HOUR_SECONDS
from bikecast.data.gbfs_status import Position
from bikecast.data.weather import WEATHER_RANGES
from bikecast.errors import UnavailableError
from bikecast.live.fetching import Credentials, fetch

VARIABLES = {
    "temperature_2m": "temperature_c",
    "precipitation": "precipitation_mm",
    "snowfall": "snowfall_cm",
    "relative_humidity_2m": "humidity_pct",
    "wind_speed_10m": "wind_kmh",
    "cloud_cover": "cloud_pct",
}
FORECAST_DAYS, MOST_PAST_DAYS = 16, 92
_SUMS_OF_THE_HOUR_BEFORE = ("precipitation", "snowfall")
_LARGEST_ANSWER = 2**21
# Its default units are ours, but a URL from its web site may ask for these. A value times the first number, plus the
# second, is in ours.
_OTHER_UNITS: dict[tuple[str, str], tuple[float, float]] = {
    ("temperature_2m", "°F"): (1 / 1.8, -32 / 1.8),
    ("precipitation", "inch"): (25.4, 0),
    ("snowfall", "inch"): (2.54, 0),
    ("wind_speed_10m", "mp/h"): (1.609344, 0),
    ("wind_speed_10m", "m/s"): (3.6, 0),
    ("wind_speed_10m", "kn"): (1.852, 0),
}

WeatherByHour = dict[int, dict[str, float]]


class _Answer(BaseModel):
    class Hourly(BaseModel, extra="allow"):
        time: list[datetime]
        __pydantic_extra__: dict[str, list[float | None]]

    utc_offset_seconds: int = 0
    hourly_units: dict[str, str] = {}
    hourly: Hourly


class OpenMeteo:
    """A client of the endpoint at `url`. Its errors never show the key."""

    def __init__(self, url: str, key: str | None) -> None:
        address = httpx.URL(url)
        if address.path == "/":
            address = address.copy_with(path="/v1/forecast")
        self._url = address.copy_merge_params({"apikey": key}) if key else address
        self._tls = httpx.create_ssl_context()  # reading the certificates for each fetch would stall requests

    async def hours(self, position: Position, past_days: int) -> WeatherByHour:
        """Fetches the weather from `past_days` before today in GMT to as far ahead as it goes."""
        latitude, longitude = position
        query: dict[str, str | float] = {
            "latitude": latitude,
            "longitude": longitude,
            "hourly": ",".join(VARIABLES),
            # An answer has one offset throughout, whatever zone it names, so only GMT is right across a clock change.
            "timezone": "GMT",
            "past_days": past_days,
            "forecast_days": FORECAST_DAYS,
        }
        url = self._url.copy_merge_params(query)
        async with httpx.AsyncClient(verify=self._tls, timeout=None) as client:
            answer = await fetch(client, url, Credentials(self._url), _LARGEST_ANSWER)
        if not answer.is_success:
            reason = answer.body.decode(errors="replace")
            if key := self._url.params.get("apikey"):
                reason = reason.replace(key, "***")
            raise UnavailableError(f"answered HTTP {answer.status} {reason[:300]}")
        return _by_hour(answer.body)


def _by_hour(body: bytes) -> WeatherByHour:
    try:
        answer = _Answer.model_validate_json(body)
    except ValidationError:
        raise UnavailableError("sent something other than Open-Meteo's hourly weather") from None
    seconds = [
        moment.timestamp() if moment.tzinfo else moment.replace(tzinfo=UTC).timestamp() - answer.utc_offset_seconds
        for moment in answer.hourly.time
    ]
    hours: WeatherByHour = {}
    for variable, column in VARIABLES.items():
        low, high = WEATHER_RANGES[column]
        hours_back = 1 if variable in _SUMS_OF_THE_HOUR_BEFORE else 0
        scale, shift = _OTHER_UNITS.get((variable, answer.hourly_units.get(variable, "")), (1, 0))
        for moment, given in zip(seconds, getattr(answer.hourly, variable, ()), strict=False):
            if given is not None and low <= (value := given * scale + shift) <= high:
                hours.setdefault(int(moment // HOUR_SECONDS) - hours_back, {})[column] = value
    if not hours:
        raise UnavailableError("sent no weather")
    return hours
