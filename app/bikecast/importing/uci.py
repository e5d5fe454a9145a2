"""The UCI Bike Sharing file, `hour.csv`, whose headers do not say that its weather is scaled."""

from bikecast.data.system import System
from bikecast.importing.tables.headers import words
from bikecast.importing.tables.table import Table

SYSTEM = System(
    timezone="America/New_York",
    holidays="US-DC",
    latitude=38.9,
    longitude=-77.04,
    credit="UCI Bike Sharing data set (Fanaee-T and Gama, 2013), from Capital Bikeshare's trips",
)
COLUMNS = {"temperature_c": "temp", "humidity_pct": "hum", "wind_kmh": "windspeed", "condition": "weathersit"}
# Scale and shift. The file's Readme says temp * 41, by which January 2011 would average 8.1 degrees; it was 0.9.
UNITS = {"temperature_c": (47.0, -8.0), "humidity_pct": (100.0, 0.0), "wind_kmh": (67.0, 0.0)}


def is_uci(table: Table) -> bool:
    return {"dteday", "cnt", *COLUMNS.values()} <= {"".join(words(header)) for header in table.headers}
