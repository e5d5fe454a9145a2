"""What a caller may report, and the answer."""

from datetime import datetime
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field, with_config

from bikecast.data.system import Station
from bikecast.data.weather import WeatherRow
from bikecast.model.demand.doubts import DoubtedHour
from bikecast.model.demand.request import MAX_STATIONS

MAX_COUNT_ROWS = 1_000_000
MAX_TRIPS = 500_000
MAX_HOURS = 50_000

TripStationId = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]  # empty away from any station
StationId = Annotated[TripStationId, Field(min_length=1)]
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


@with_config(ConfigDict(extra="forbid"))
class TripRow(TypedDict):
    """One trip. While it is under way it has no end; send it again once it has. No other field is accepted."""

    trip_id: Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
    start_time: datetime
    start_station_id: NotRequired[TripStationId | None]
    end_time: NotRequired[datetime | None]
    end_station_id: NotRequired[TripStationId | None]


class StationRow(Station):
    """A new station, or news of a known one."""

    station_id: StationId
    name: Annotated[str, Field(max_length=500)] | None = None
    capacity: Annotated[int, Field(ge=0, le=100_000)] | None = None
    aliases: tuple[StationId, ...] = Field((), max_length=20)
    opens: datetime | None = Field(None, exclude=True, description="A new station is closed until then.")


class ObservationsRequest(BaseModel):
    """What has happened: trips or hourly counts, weather, new stations and their stock."""

    model_config = ConfigDict(extra="forbid")

    trips: list[TripRow] = Field([], max_length=MAX_TRIPS)
    trips_until: datetime | None = Field(
        None,
        description="Every trip that began or ended before this moment has now been sent. "
        "Hours before it are complete, from the first trip's on.",
    )
    counts: list[CountRow] = Field([], max_length=MAX_COUNT_ROWS)
    weather: list[WeatherRow] = Field([], max_length=MAX_HOURS)
    as_of: datetime | None = Field(
        None, description="When the counts were taken. An hour that was running counts for the part that had passed."
    )
    complete_hours: list[datetime] = Field(
        [], max_length=MAX_HOURS, description="Hours in which open stations that are not listed had no trips."
    )
    stations: list[StationRow] = Field([], max_length=MAX_STATIONS)
    station_status: dict[str, Any] | None = Field(
        None, description="A GBFS document. It is a sample, as of its `last_updated`, of the stock."
    )
    station_information: dict[str, Any] | None = Field(
        None, description="Goes with `station_status`, where the model knows stations by their `short_name`."
    )
    vehicle_types: dict[str, Any] | None = Field(None, description="Goes with `station_status`, where it has scooters.")


class Receipt(BaseModel):
    """How many rows of each kind were stored."""

    model: str
    version: str
    trips: int
    dropped_trips: dict[str, int] = Field(description="How many of those count nowhere, by the reason.")
    counts: int
    weather: int
    complete_hours: int
    stations: int
    new_stations: list[str] = Field(description="Ids that were unknown until now. A misspelt one shows up here.")
    doubted_hours: list[DoubtedHour] | None = Field(
        None, description="Recent hours whose counts cannot be true. Null if the server was too busy to say."
    )
    dry_run: bool = Field(False, description="If true, nothing was stored.")


class DeletionReceipt(BaseModel):
    """What was deleted."""

    model: str
    version: str
    hours: int = Field(description="How many hours lost observations.")
    withdrawn_stations: list[str] = Field(description="Stations that are no longer announced.")
    dry_run: bool = Field(False, description="If true, nothing was deleted.")
