"""What a caller may report, and the answer."""

from datetime import datetime
from typing import Annotated, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from bikecast.data.system import Station
from bikecast.data.weather import WeatherRow
from bikecast.model.demand.request import MAX_STATIONS

MAX_COUNT_ROWS = 1_000_000
MAX_HOURS = 50_000

StationId = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
# A float, because tables with gaps write 31 as 31.0.
Trips = Annotated[float, Field(ge=0, le=1e9, multiple_of=1, allow_inf_nan=False, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False, strict=True)]


@with_config(ConfigDict(extra="forbid"))
class CountRow(TypedDict):
    """The trips of the hour that starts at `time`. A field that is left out, or null, keeps its stored value."""

    time: datetime
    station_id: NotRequired[StationId | None]
    departures: NotRequired[Trips | None]
    arrivals: NotRequired[Trips | None]
    renting_share: NotRequired[Share | None]
    returning_share: NotRequired[Share | None]


class StationRow(Station):
    """A new station, or news of a known one."""

    station_id: StationId
    name: Annotated[str, Field(max_length=500)] | None = None
    capacity: Annotated[int, Field(ge=0, le=100_000)] | None = None
    aliases: tuple[StationId, ...] = Field((), max_length=20)


class ObservationsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    counts: list[CountRow] = Field([], max_length=MAX_COUNT_ROWS)
    weather: list[WeatherRow] = Field([], max_length=MAX_HOURS)
    as_of: datetime | None = Field(
        None, description="When the counts were taken. An hour that was running counts for the part that had passed."
    )
    complete_hours: list[datetime] = Field(
        [], max_length=MAX_HOURS, description="Hours in which open stations that are not listed had no trips."
    )
    stations: list[StationRow] = Field([], max_length=MAX_STATIONS)


class Receipt(BaseModel):
    """How many rows of each kind were stored."""

    model: str
    version: str
    counts: int
    weather: int
    complete_hours: int
    stations: int
    new_stations: list[str] = Field(description="Ids that were unknown until now. A misspelt one shows up here.")
