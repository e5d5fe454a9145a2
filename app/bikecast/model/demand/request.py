"""What a caller may ask of a demand model, in real units and ordinary times."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from bikecast.data.weather import WeatherRow

MAX_HOURS = 336
MAX_QUANTILES = 21
MAX_STATIONS = 10_000
MAX_WEATHER_ROWS = 2_000
MAX_CLOSURES = 1_000
# An hour's forecast reads the weather this far around it: roads stay wet, and riders plan for the way back.
HOURS_BEFORE, HOURS_AFTER = 48, 8

# Tables with gaps write 3 as 3.0.
WHOLE = BeforeValidator(lambda value: int(value) if isinstance(value, float) and value.is_integer() else value)
StationIds = Annotated[tuple[str, ...], Field(max_length=MAX_STATIONS)]
Quantile = Annotated[float, Field(ge=0.001, le=0.999, strict=True)]


class Closure(BaseModel):
    """A shutdown that is known ahead. It may begin and end at any minute."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    from_: datetime = Field(alias="from")
    until: datetime
    stations: StationIds | None = Field(None, description="Leave out to close the whole system.")


class WindowRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: datetime | None = Field(None, description="The first hour; local time if it has no offset. Default: now.")
    hours: Annotated[int, Field(ge=1, le=MAX_HOURS, strict=True), WHOLE] = 24
    weather: tuple[WeatherRow, ...] = Field(
        (),
        max_length=MAX_WEATHER_ROWS,
        description="May also cover hours before `start`. What is left out is taken as typical.",
    )
    closures: tuple[Closure, ...] = Field((), max_length=MAX_CLOSURES)


class ForecastRequest(WindowRequest):
    stations: StationIds | None = Field(None, description="Ids or aliases. Default: all; `[]` is the system alone.")
    quantiles: tuple[Quantile, ...] = Field((0.1, 0.5, 0.9), max_length=MAX_QUANTILES)
