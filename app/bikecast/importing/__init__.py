"""Other people's files: finding out what they hold, and turning them into a data set."""

from bikecast.importing.pipeline import Options, import_files, read_data
from bikecast.importing.report import Report
from bikecast.importing.station_files import read_stations
from bikecast.importing.weather_files import read_weather

__all__ = ["Options", "Report", "import_files", "read_data", "read_stations", "read_weather"]
