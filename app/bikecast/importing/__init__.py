"""Other people's files: finding out what they hold, and turning them into a data set."""

from bikecast.importing.options import Options
from bikecast.importing.pipeline import import_files
from bikecast.importing.report import ImportReport
from bikecast.importing.station_files import read_stations
from bikecast.importing.uci import read_data
from bikecast.importing.weather.files import read_weather

__all__ = ["ImportReport", "Options", "import_files", "read_data", "read_stations", "read_weather"]
