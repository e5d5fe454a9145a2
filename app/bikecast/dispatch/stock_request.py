"""How a request for advice or a plan gives the stations' present stock."""

from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from bikecast.data.system import Latitude, Longitude
from bikecast.model.demand.request import MAX_STATIONS, WHOLE

MAX_DOCKS = 500

Docked = Annotated[int, Field(ge=0, le=MAX_DOCKS, strict=True), WHOLE]


class Placed(BaseModel):
    """Something that may have a position."""

    model_config = ConfigDict(extra="forbid")

    latitude: Latitude | None = None
    longitude: Longitude | None = None

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither")
        return self


class StationStock(Placed):
    """What a station holds now. A capacity or position that is left out is the one that the model knows."""

    station_id: str
    bikes: Docked = Field(description="Bikes that can be ridden.")
    capacity: Docked | None = Field(None, description="Working docks, whether free or taken.")
    unusable_bikes: Docked = Field(0, description="Broken or flat, and not among `bikes`: each fills a dock.")
    flat_batteries: Docked = Field(0, description="Those of `unusable_bikes` that need only a charged battery.")

    @model_validator(mode="after")
    def _counts_flat_bikes_as_unusable(self) -> Self:
        if self.flat_batteries > self.unusable_bikes:
            raise ValueError("flat_batteries are among unusable_bikes, so they cannot be more")
        return self


class StockFields(BaseModel):
    """The fields of a request that give the stock."""

    model_config = ConfigDict(extra="forbid")

    stations: tuple[StationStock, ...] | None = Field(
        None, max_length=MAX_STATIONS, description="The stock as a list. Or give `station_status`, or use the feed."
    )
    station_status: dict[str, Any] | None = Field(None, description="The stock as a GBFS document, 1.0 to 3.0.")
    station_information: dict[str, Any] | None = Field(
        None, description="GBFS: adds other ids and positions, and marks virtual stations."
    )
    vehicle_types: dict[str, Any] | None = Field(None, description="GBFS: tells scooters from bikes.")
    vehicle_status: dict[str, Any] | None = Field(
        None,
        validation_alias=AliasChoices("vehicle_status", "free_bike_status"),
        description="GBFS, `free_bike_status` before 3.0: tells flat batteries from broken bikes.",
    )
    returns_when_full: bool | None = Field(
        None, description="Whether a bike can be left beside a full rack. Default: the server's setting, or no."
    )
