"""What is fixed about a bike-share system: its clock, its holidays and its stations."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bikecast.clock import Clock
from bikecast.data.days_off import days_off

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]


class Station(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    station_id: str
    name: str | None = None
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    capacity: Annotated[int, Field(ge=0)] | None = None
    aliases: tuple[str, ...] = ()


class System(BaseModel):
    """The content of `system.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    timezone: str
    holidays: str | None = None
    extra_holidays: tuple[date, ...] = ()
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    synthetic: bool = False
    credit: str | None = None

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.timezone)

    @model_validator(mode="after")
    def _has_a_known_zone(self) -> Self:
        Clock(self.timezone)
        return self

    def holiday_dates(self, years: Iterable[int]) -> set[date]:
        return {*self.extra_holidays, *(days_off(self.holidays, years) if self.holidays else ())}


def station_index(stations: Iterable[Station]) -> dict[str, int]:
    """Each id and alias to its station's position. An id wins over another station's alias."""
    numbered = list(enumerate(stations))
    aliases = {alias: position for position, station in numbered for alias in station.aliases}
    return aliases | {station.station_id: position for position, station in numbered}
