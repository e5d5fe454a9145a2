"""What is fixed about a bike-share system: its clock, its holidays and its stations."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bikecast.clock import Clock
from bikecast.errors import InvalidInputError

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
        import holidays  # slow to import, and a system may have none

        dates = set(self.extra_holidays)
        if self.holidays:
            country, _, region = self.holidays.upper().partition("-")
            try:
                dates.update(holidays.country_holidays(country, subdiv=region or None, years=years))
            except NotImplementedError:
                message = f"unknown holidays code {self.holidays!r}; use a country or region such as US or US-DC"
                raise InvalidInputError(message, "holidays") from None
        return dates


def station_index(stations: Iterable[Station]) -> dict[str, int]:
    """Each id and alias to its station's position. An id wins over another station's alias."""
    numbered = list(enumerate(stations))
    aliases = {alias: position for position, station in numbered for alias in station.aliases}
    return aliases | {station.station_id: position for position, station in numbered}
