"""What the files of well-known weather services mean where their headers do not say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bikecast.importing import units
from bikecast.importing.tables.table import Table
from bikecast.importing.units import Unit, glued

SUMS = ("precipitation_mm", "snowfall_cm")


@dataclass(frozen=True)
class Publisher:
    name: str
    headers: str = ""
    """A pattern for headers that are typical of it, in lower case and run together."""
    fewest_headers: int = 1
    units: Mapping[str, Unit] = field(default_factory=dict)
    times: Literal["local", "UTC or local", "standard time", "one offset"] = "local"
    of_the_hour_before: tuple[str, ...] = ()
    """The columns that describe the hour up to a row's time."""


OTHER = Publisher("")
OPEN_METEO = Publisher(
    "Open-Meteo",
    "(temperature|relativehumidity)2m.*|wind[a-z]+10m.*|.*wmocode|utcoffsetseconds",
    units={"condition": units.WMO_CODES},
    times="one offset",
    of_the_hour_before=(*SUMS, "condition"),
)
METEOSTAT = Publisher(
    "Meteostat",
    "rhum|prcp|wspd|coco|dwpt",
    fewest_headers=3,
    units={
        "temperature_c": units.CELSIUS,
        "precipitation_mm": units.MILLIMETRES,
        "wind_kmh": units.KMH,
        "cloud_pct": units.OKTAS,
        "condition": units.METEOSTAT_CODES,
    },
    times="UTC or local",
    of_the_hour_before=SUMS,
)
METEOSTAT_BULK_HEADER = "date,hour,temp,dwpt,rhum,prcp,snow,wdir,wspd,wpgt,pres,tsun,coco"
OPENWEATHER = Publisher(
    "OpenWeather",
    "(rain|snow)[13]h|cloudsall|weathermain|dtiso",
    units={"temperature_c": units.CELSIUS, "precipitation_mm": units.MILLIMETRES, "wind_kmh": units.METRES_A_SECOND},
)
NOAA_LCD = Publisher(
    "NOAA LCD",
    "hourly(drybulb.*|relativehumidity|windspeed|precip(itation)?)",
    fewest_headers=2,
    units={"temperature_c": units.FAHRENHEIT, "precipitation_mm": units.INCHES, "wind_kmh": units.MPH},
    times="standard time",
    of_the_hour_before=SUMS,
)
UCI = Publisher(
    "UCI",
    "dteday|cnt|temp|hum|windspeed|weathersit",
    fewest_headers=6,
    units={
        # The file's Readme says temp * 41, by which January 2011 would average 8.1 degrees; it was 0.9.
        "temperature_c": Unit("0 to 1 for -8 to 39 C", "", 47, -8),
        "humidity_pct": units.FRACTION,
        "wind_kmh": Unit("0 to 1 for 0 to 67 km/h", "", 67),
        "condition": units.UCI_CODES,
    },
)


def publisher_of(table: Table) -> Publisher:
    headers = {glued(cell) for row in (table.headers, *table.preamble) for cell in row}
    for publisher in (UCI, OPEN_METEO, METEOSTAT, OPENWEATHER, NOAA_LCD):
        if sum(bool(re.fullmatch(publisher.headers, header)) for header in headers) >= publisher.fewest_headers:
            return publisher
    return OTHER
