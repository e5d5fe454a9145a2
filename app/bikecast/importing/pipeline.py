"""An operator's files in, one data set folder out, with a report of what was understood."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from statistics import median

import numpy as np

from bikecast.clock import Clock
from bikecast.data.folder import RATES_FILE, SETTINGS_FILE, earlier_system, read_data_set, read_system, write_data_set
from bikecast.data.history import DataSet, History
from bikecast.data.hourly_weather import Weather
from bikecast.data.system import Station, System
from bikecast.errors import InvalidInputError
from bikecast.importing import uci
from bikecast.importing.count_tables import CountReader
from bikecast.importing.report import Report, some_of
from bikecast.importing.sorting import Sorted, choices_for, parse_choices, sort_tables
from bikecast.importing.station_files import enriched, match_stations, read_station_file, read_station_table
from bikecast.importing.summary import describe_data_set, describe_layouts, period
from bikecast.importing.tables.columns import Columns, chosen_header
from bikecast.importing.tables.files import Files
from bikecast.importing.tables.table import Table
from bikecast.importing.tables.times import DateOrder, Orders, settle_date_orders
from bikecast.importing.trips.counting import TripCounter
from bikecast.importing.trips.parsing import Parser
from bikecast.importing.weather_columns import WeatherColumns
from bikecast.importing.weather_files import read_weather_table, weather_tables


@dataclass(frozen=True)
class Options:
    """Those of `bikecast import`."""

    timezone: str
    holidays: str | None = None
    weather: Sequence[Path] = ()
    weather_timezone: str | None = None
    stations: Sequence[Path] = ()
    date_order: DateOrder | None = None
    columns: Sequence[str] = ()
    input_timezone: str | None = None
    whole_system: bool = False


def import_files(
    paths: Sequence[Path], out: Path, options: Options, progress: Callable[[float], None] = lambda done: None
) -> Report:
    report, choices = Report(), parse_choices(options.columns)
    system = _system(paths, out, options)
    clock, zone = system.clock, Clock(options.input_timezone or options.timezone).zone
    with Files() as files:
        apart = [
            out,
            *options.weather,
            *options.stations,
            *(path / name for path in paths for name in (RATES_FILE, SETTINGS_FILE)),
        ]
        tables = [table for path in paths for table in files.tables(path, apart)]
        forecasts = [table for path in options.weather for table in weather_tables(path, files)]
        lists = [read_station_file(path, files, dict(choices)) for path in options.stations]
        _check_choices(choices, [*tables, *forecasts, *(table for _, table in lists if table)])
        found = sort_tables(tables, choices, options.whole_system, report)
        report.add_list("Skipped", "files that are not tables", files.skipped)
        sources: list[Columns] = [*found.trips, *found.counts]
        if not sources:
            raise InvalidInputError(
                f"{some_of([str(path) for path in paths])}: found no trips or hourly counts\n{report}".strip()
            )
        listed = _listed(found.stations, [station for given, _ in lists for station in given], report)
        orders = settle_date_orders({columns.table: columns.date_header for columns in sources}, options.date_order)
        if found.trips:
            history, seen = _count_trips(found, orders, clock, zone, listed, report, progress)
            parts: list[Weather] = []
        else:
            history, seen, parts = _read_counts(found, orders, clock, zone, choices, report)
        stations = _with_list(seen, listed, report)
        system = _placed(system, stations, any(uci.is_uci(columns.table) for columns in sources))
        usual_order = next(filter(None, orders.values()), None)
        parts += [
            read_weather_table(
                table,
                clock,
                options.weather_timezone,
                choices=choices_for(table, choices),
                usual_order=usual_order or options.date_order,
                longitude=system.longitude,
                report=report,
            )
            for table in [*found.weather, *forecasts]
        ]
    weather = Weather.joined(parts)
    if system.latitude is None and weather.position:
        system = system.model_copy(update=dict(zip(("latitude", "longitude"), weather.position, strict=True)))
    history.weather[:] = weather.between(history.first_hour, history.end_hour)
    if options.weather and np.isnan(history.weather).all():
        periods = (
            period(clock, int(weather.hours[0]), int(weather.hours[-1]) + 1),
            period(clock, history.first_hour, history.end_hour),
        )
        raise InvalidInputError(f"{options.weather[0]} covers {periods[0]}, but the counts cover {periods[1]}")
    describe_data_set(history, system, len(stations), report)
    write_data_set(DataSet(system, stations, history), out, weather)
    return report


def read_data(path: Path) -> DataSet:
    """Reads what `train` takes: a data set folder, or the UCI `hour.csv`."""
    if path.is_dir():
        return read_data_set(path)
    with Files() as files:
        table, clock = files.only_table(path), uci.SYSTEM.clock
        if not uci.is_uci(table):
            raise InvalidInputError(f"{path} is not a data set folder; `bikecast import` makes one from it")
        found = sort_tables([table], [], False, Report())
        if not found.counts:
            raise InvalidInputError(f"{path} has no hourly counts")
        orders = settle_date_orders({table: found.counts[0].date_header}, None)
        history, _, weather = _read_counts(found, orders, clock, clock.zone, [], Report())
    history.weather[:] = Weather.joined(weather).between(history.first_hour, history.end_hour)
    return DataSet(uci.SYSTEM, (), history)


def _system(paths: Sequence[Path], out: Path, options: Options) -> System:
    """Holidays that the user added to system.toml outlive a new import, and synthetic trips stay marked."""
    if any(path.resolve().is_relative_to(out.resolve()) for path in (*paths, *options.weather, *options.stations)):
        raise InvalidInputError(f"{out} holds files that are being imported; choose another --out")
    settings: dict[str, object] = {}
    if (earlier := earlier_system(out)) and earlier.timezone == options.timezone and not earlier.synthetic:
        settings = earlier.model_dump(include={"extra_holidays"})
    for folder in dict.fromkeys(path if path.is_dir() else path.parent for path in paths):
        if (folder / SETTINGS_FILE).is_file():
            settings |= read_system(folder).model_dump(exclude_defaults=True)
    settings |= {"timezone": options.timezone} | ({"holidays": options.holidays} if options.holidays else {})
    system = System.model_validate(settings)
    system.holiday_dates([])
    return system


def _check_choices(choices: list[tuple[str, str]], tables: list[Table]) -> None:
    for role, header in choices:
        if tables and not any(chosen_header(table, header) for table in tables):
            headers = some_of(list(map(repr, tables[0].headers)), 40)
            raise InvalidInputError(
                f"--column {role}={header}: no file has that column. {tables[0].name} has {headers}"
            )


def _count_trips(
    found: Sorted,
    orders: Orders,
    clock: Clock,
    zone: tzinfo,
    listed: list[Station],
    report: Report,
    progress: Callable[[float], None],
) -> tuple[History, list[Station]]:
    parsers = [Parser(columns, zone, orders[columns.table]) for columns in found.trips]
    describe_layouts(found.trips, orders, report)
    with tempfile.TemporaryFile() as scratch:
        counter = TripCounter(parsers, clock, scratch)
        counter.read(progress)
        return counter.count(listed, report)


def _read_counts(
    found: Sorted, orders: Orders, clock: Clock, zone: tzinfo, choices: list[tuple[str, str]], report: Report
) -> tuple[History, list[Station], list[Weather]]:
    describe_layouts(found.counts, orders, report)
    reader, described = CountReader(clock, zone), set[str]()
    for columns in found.counts:
        weather = WeatherColumns(columns.table, choices_for(columns.table, choices), among_counts=True)
        reader.read(columns, orders[columns.table], weather)
        described.add(weather.describe())
    for line in sorted(described - {""}):
        report.add("Weather", line)
    history = reader.history(found.counts[0].table.name, report)
    reader.describe(report)
    return history, reader.stations(history), reader.weather


def _listed(found: list[Columns], given: list[Station], report: Report) -> list[Station]:
    """Lists that lay among the files, and those that the user named, which win."""
    for columns in found:
        report.add("Stations", f"{columns.table.name}: {columns.describe()}")
    stations = [station for columns in found for station in read_station_table(columns)] + given
    return list({station.station_id: station for station in stations}.values())


def _with_list(seen: list[Station], listed: list[Station], report: Report) -> tuple[Station, ...]:
    matches = match_stations(seen, listed)
    if listed:
        report.add("Stations", f"{len(matches):,} matched to the {len(listed):,} in the list")
        report.add_list(
            "Stations", "not in the list", (one.station_id for one in seen if one.station_id not in matches)
        )
    stations = enriched(seen, matches)
    report.add_list("Stations", "with no position", (one.station_id for one in stations if one.latitude is None))
    return stations


def _placed(system: System, stations: Sequence[Station], is_uci: bool) -> System:
    known = uci.SYSTEM.model_dump() if is_uci and system.timezone == uci.SYSTEM.timezone else {}
    for axis in ("latitude", "longitude"):
        if values := [value for station in stations if (value := getattr(station, axis)) is not None]:
            known[axis] = round(median(values), 4)
    return System(**known | system.model_dump(exclude_defaults=True))
