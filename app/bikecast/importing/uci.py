"""The UCI Bike Sharing file, `hour.csv`, which `train` takes in place of a data set folder."""

from pathlib import Path

from bikecast.data.folder import read_data_set
from bikecast.data.history import DataSet
from bikecast.data.system import System
from bikecast.errors import InvalidInputError
from bikecast.importing.count_tables import CountReader, count_columns
from bikecast.importing.report import ImportReport
from bikecast.importing.tables.files import Files
from bikecast.importing.tables.table import Table
from bikecast.importing.tables.times import settle_date_orders
from bikecast.importing.weather.checks import Locality
from bikecast.importing.weather.files import WeatherReader
from bikecast.importing.weather.publishers import UCI, publisher_of

SYSTEM = System(
    timezone="America/New_York",
    holidays="US-DC",
    latitude=38.9,
    longitude=-77.04,
    credit="UCI Bike Sharing data set (Fanaee-T and Gama, 2013), from Capital Bikeshare's trips",
)


def is_uci(table: Table) -> bool:
    return publisher_of(table) is UCI


def read_data(path: Path) -> DataSet:
    """Reads what `train` takes: a data set folder, or the UCI `hour.csv`."""
    if path.is_dir():
        return read_data_set(path)
    with Files() as files:
        table, clock = files.only_table(path), SYSTEM.clock
        if not is_uci(table):
            raise InvalidInputError(f"{path} is not a data set folder; `bikecast import` makes one from it")
        columns = count_columns(table, {})
        if not columns.has_hourly_time or "departures" not in columns:
            raise InvalidInputError(f"{path} needs dates in 'dteday' and numbers in 'cnt'")
        order = settle_date_orders({table: columns.date_header}, None)[table]
        reader = CountReader(clock, clock.zone)
        weather = reader.read(columns, order, WeatherReader(Locality(clock)))
    history, _ = reader.history(ImportReport())
    history.weather[:] = weather.between(history.first_hour, history.end_hour)
    return DataSet(SYSTEM, (), history)
