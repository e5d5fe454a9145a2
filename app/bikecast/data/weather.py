"""One hour's weather: its columns, units and plausible ranges."""

from datetime import datetime
from typing import Annotated, Literal, NotRequired, TypedDict, get_args

from pydantic import ConfigDict, Field, with_config

Condition = Literal["clear", "cloudy", "light_rain", "heavy_rain"]
CONDITIONS: tuple[str, ...] = get_args(Condition)

WEATHER_RANGES = {
    "temperature_c": (-60, 60),
    "precipitation_mm": (0, 400),
    "snowfall_cm": (0, 100),
    "humidity_pct": (0, 100),
    "wind_kmh": (0, 400),
    "cloud_pct": (0, 100),
}
# The last axis of every weather array. A condition is held as its position in CONDITIONS, and NaN is unknown.
WEATHER_COLUMNS = (*WEATHER_RANGES, "condition")


def _within_range(column: str) -> object:
    low, high = WEATHER_RANGES[column]
    return Field(ge=low, le=high, allow_inf_nan=False, strict=True)


@with_config(ConfigDict(extra="forbid"))
class WeatherRow(TypedDict):
    """The weather of the hour that starts at `time`. Leave out what you do not know."""

    time: datetime
    temperature_c: NotRequired[Annotated[float, _within_range("temperature_c")] | None]
    precipitation_mm: NotRequired[Annotated[float, _within_range("precipitation_mm")] | None]
    snowfall_cm: NotRequired[Annotated[float, _within_range("snowfall_cm")] | None]
    humidity_pct: NotRequired[Annotated[float, _within_range("humidity_pct")] | None]
    wind_kmh: NotRequired[Annotated[float, _within_range("wind_kmh")] | None]
    cloud_pct: NotRequired[Annotated[float, _within_range("cloud_pct")] | None]
    condition: NotRequired[Condition | None]
