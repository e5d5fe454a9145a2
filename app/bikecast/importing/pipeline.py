"""An operator's files in, one data set folder out, with a report of what was understood."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median

import numpy as np

from bikecast.data.folder import (
    IMPORTED_FOLDER,
    RATES_FILE,
    SETTINGS_FILE,
    earlier_system,
    new_folder,
    read_system,
    write_settings,
    write_tables,
)
from bikecast.data.history import DataSet, History
from bikecast.data.hourly_weather import Weather
from bikecast.data.system import Station, System
from bikecast.errors import InvalidInputError
from bikecast.importing import uci
from bikecast.importing.count_tables import CountReader
from bikecast.importing.earlier import Earlier, ImportRecord, ReadingOptions
from bikecast.importing.losses import losses
from bikecast.importing.options import Options, parse_roles, parse_zone
from bikecast.importing.report import ImportReport, some_of
from bikecast.importing.sorting import ROLES, SortedTables, lacks_counts, sort_tables
from bikecast.importing.station_files import (
    enriched,
    match_stations,
    metres_apart,
    read_station_table,
    station_columns,
    station_table,
    with_earlier_facts,
)
from bikecast.importing.summary import describe_data_set, period, time_notes
from bikecast.importing.tables.columns import choices_for, chosen_header
from bikecast.importing.tables.files import Files
from bikecast.importing.tables.table import Table
from bikecast.importing.tables.times import settle_date_orders
from bikecast.importing.trips.parsing import Parser
from bikecast.importing.trips.steps import count_trips
from bikecast.importing.units import parse_units
from bikecast.importing.weather.checks import Locality
from bikecast.importing.weather.files import WeatherReader, weather_tables
from bikecast.progress import Progress, ignore_progress

_ANOTHER_CITY_METRES = 100_000
_FEWEST_OF_ANOTHER_CITY = 3


def import_files(
    paths: Sequence[Path], out: Path, options: Options, progress: Progress = ignore_progress
) -> ImportReport:
    """Turns files into the data set in `out`, which is written whole or not at all."""
    if options.append and options.replace:
        raise InvalidInputError("give either --append or --replace")
    if any(path.resolve().is_relative_to(out.resolve()) for path in (*paths, *options.weather, *options.stations)):
        raise InvalidInputError(f"{out} holds files that are being imported; choose another --out")
    system_there, stamp = earlier_system(out), _stamp(out)
    system = _system(paths, out, options, system_there)
    earlier = Earlier.read(out) if system_there and not options.replace else None
    job = _Import(system, options, earlier if options.append else None)
    with Files(job.options.encoding) as files, new_folder(out, system) as folder:
        (folder / IMPORTED_FOLDER).mkdir()
        found = job.find_tables(paths, out, files)
        data, weather = job.read(found, folder / IMPORTED_FOLDER, progress)
        if earlier and not options.append and (lost := losses(earlier, data, weather)):
            raise InvalidInputError(
                f"this import would lose what {out} holds: {'; '.join(lost)}."
                " Add --append to add to it, or --replace to start again"
            )
        describe_data_set(data, job.report)
        write_settings(data.system, folder)
        write_tables(data, folder, weather)
        job.record.save(folder, job.earlier.base if job.earlier else None)
        if _stamp(out) != stamp:
            raise InvalidInputError(f"another import has changed {out} meanwhile; run this one again")
    return job.report


class _Import:
    """One import's way through its tables. `earlier` is the data set that it appends to."""

    def __init__(self, system: System, given: Options, earlier: Earlier | None) -> None:
        self.system, self.earlier, self.report = system, earlier, ImportReport()
        self.options = earlier.completed(given) if earlier else given
        self.record = earlier.record.model_copy() if earlier else ImportRecord()
        self.record.options = ReadingOptions.model_validate(asdict(self.options))
        self._given = given
        self._choices = parse_roles("--column", self.options.columns, ROLES)
        self._units = parse_units(self.options.units)
        self._zone = parse_zone(self.options.input_timezone) if self.options.input_timezone else system.clock.zone
        if earlier and (kept := earlier.record.options.model_dump(exclude_defaults=True)):
            self.report.add("Earlier", f"options that still hold unless given anew: {kept}")

    def find_tables(self, paths: Sequence[Path], out: Path, files: Files) -> SortedTables:
        options = self.options
        ours = [path / name for path in paths for name in (RATES_FILE, SETTINGS_FILE)]
        ours += [path / IMPORTED_FOLDER for path in paths if (path / SETTINGS_FILE).is_file()]
        apart = [out, *options.weather, *options.stations, *ours]
        tables = [table for path in paths for table in files.tables(path, apart)]
        weather = [table for path in options.weather for table in weather_tables(path, files)]
        lists = [station_table(path, files) for path in options.stations]
        _check_choices(parse_roles("--column", self._given.columns, ROLES), [*tables, *weather, *lists])
        found = sort_tables(tables, self._choices, options.whole_system, self.report)
        own_weather = next(iter(found.weather), None)  # it may hold counts under a header that is not known
        # Those that the user has named come last, and so win.
        found.weather += weather
        found.stations += [station_columns(table, choices_for(table, self._choices)) for table in lists]
        self.report.add_list("Skipped", "files that are not tables", files.skipped)
        if not (found.trips or found.counts or (self.earlier and (found.weather or found.stations))):
            names = some_of([str(path) for path in paths]) or "no file was named"
            cause = lacks_counts(own_weather) if own_weather else f"{names}: found no trips or hourly counts"
            raise InvalidInputError(f"{cause}\n{self.report}".strip())
        return found

    def read(self, found: SortedTables, kept_in: Path, progress: Callable[[float], None]) -> tuple[DataSet, Weather]:
        listed = {station.station_id: station for station in self.record.listed}
        for columns in found.stations:
            listed |= {station.station_id: station for station in read_station_table(columns)}
            self.report.add_layout("Stations", columns.table, [columns])
        self.record.listed = tuple(listed.values())
        dated = {columns.table: columns.date_header for columns in [*found.trips, *found.counts]}
        self._orders = settle_date_orders(dated, self.options.date_order, self.record.date_order)
        self.record.date_order = next(filter(None, self._orders.values()), self.record.date_order)
        weather_reader = WeatherReader(
            Locality(self.system.clock, self.system.latitude, self.system.longitude),
            self.options.weather_timezone,
            usual_order=self.record.date_order or self.options.date_order,
            choices=self._choices,
            units=self._units,
            report=self.report,
        )
        parts = [self.earlier.weather] if self.earlier else []
        if found.trips or self.record.exports:
            history, seen = self._count_trips(found, kept_in, progress)
        else:
            reader = CountReader(self.system.clock, self._zone, self.earlier.data if self.earlier else None)
            for columns in found.counts:
                notes = time_notes(columns, self._orders[columns.table], self._zone)
                parts.append(reader.read(columns, self._orders[columns.table], weather_reader, notes))
            history, seen = reader.history(self.report)
        stations = self._described(seen, has_new_list=bool(found.stations))
        system = self._placed(stations, any(uci.is_uci(columns.table) for columns in found.counts))
        weather_reader.place = Locality(system.clock, system.latitude, system.longitude)
        from_files = Weather.joined([weather_reader.read(table) for table in found.weather])
        weather_reader.check_units_fit(parse_units(self._given.units))
        if self.options.weather:
            self._check_period(from_files, history)
        if system.latitude is None and from_files.position:
            system = system.model_copy(update=dict(zip(("latitude", "longitude"), from_files.position, strict=True)))
        weather = Weather.joined([*parts, from_files])
        history.weather[:] = weather.between(history.first_hour, history.end_hour)
        return DataSet(system, stations, history), weather

    def _count_trips(
        self, found: SortedTables, kept_in: Path, progress: Callable[[float], None]
    ) -> tuple[History, list[Station]]:
        earlier = self.earlier
        if found.counts:
            raise InvalidInputError(
                f"{found.counts[0].table.name} holds hourly counts, and the data set was counted from trips;"
                " import them apart"
            )
        parsers = []
        for columns in found.trips:
            if earlier and earlier.data.stations and not columns.has_station("start"):
                raise InvalidInputError(
                    f"{columns.table.name} has no stations, and the data set in {earlier.folder} has"
                )
            order = self._orders[columns.table]
            parsers.append(Parser(columns, self._zone, order, self._units.get("duration")))
            notes = [*time_notes(columns, order, self._zone), *parsers[-1].notes]
            self.report.add_layout("Columns", columns.table, [columns], notes)
        if earlier and not earlier.record.exports:
            self.report.add(
                "Earlier",
                "its counts come without their trips: in hours that both have, the larger count is kept. Trips that"
                " were under way at its end have no arrival, unless its last export is appended again",
            )
        history, seen, exports = count_trips(
            parsers, earlier, self.record.listed, self.system.clock, kept_in, self.report, progress
        )
        self.record.exports = tuple(exports)
        return history, seen

    def _described(self, seen: list[Station], has_new_list: bool) -> tuple[Station, ...]:
        """Returns the stations with what the lists, and the earlier data set, say of them."""
        known, listed = self.earlier.data.stations if self.earlier else (), self.record.listed
        before = match_stations(seen, known)
        _check_same_city([one for one in seen if one.station_id not in before], known)
        seen = with_earlier_facts(seen, before)
        matches = match_stations(seen, listed)
        if listed:
            self.report.add("Stations", f"{len(matches):,} matched to the {len(listed):,} in the list")
            unmatched = (one.station_id for one in seen if one.station_id not in matches)
            self.report.add_list("Stations", "not in the list", unmatched)
        if not has_new_list:  # a capacity that was corrected in the data set outlives the list that it came from
            for station_id in matches.keys() & before.keys():
                matches[station_id] = matches[station_id].model_copy(update={"capacity": None})
        return enriched(seen, matches)

    def _placed(self, stations: Sequence[Station], is_uci: bool) -> System:
        """Returns the system at the middle of its stations, unless it has been given another position."""
        settings = self.system.model_dump(exclude_defaults=True)
        if self.earlier:
            for axis, degrees in _middle(self.earlier.data.stations).items():
                if settings.get(axis) == degrees:
                    del settings[axis]
        known = uci.SYSTEM.model_dump() if is_uci and self.system.timezone == uci.SYSTEM.timezone else {}
        return System(**known | _middle(stations) | settings)

    def _check_period(self, weather: Weather, history: History) -> None:
        name, clock = self.options.weather[0], self.system.clock
        if not len(weather.hours):
            raise InvalidInputError(f"{name} holds no weather")
        if np.isnan(weather.between(history.first_hour, history.end_hour)).all():
            ours = period(clock, history.first_hour, history.end_hour)
            theirs = period(clock, int(weather.hours[0]), int(weather.hours[-1]) + 1)
            raise InvalidInputError(f"{name} covers {theirs}, but the counts cover {ours}")


def _system(paths: Sequence[Path], out: Path, options: Options, earlier: System | None) -> System:
    """Returns the new data set's settings. Added holidays outlive a new import, and synthetic trips stay marked."""
    timezone = options.timezone or (earlier.timezone if earlier and options.append else None)
    if timezone is None:
        lack = f"{out} holds no data set to append to. To start one, name" if options.append else "name"
        raise InvalidInputError(f"{lack} the system's zone with --timezone, as in --timezone Europe/Oslo")
    settings: dict[str, object] = {}
    for folder in dict.fromkeys(path if path.is_dir() else path.parent for path in paths):
        if (folder / SETTINGS_FILE).is_file():
            settings |= read_system(folder).model_dump(exclude_defaults=True)
    if earlier and options.append:
        if timezone != earlier.timezone:
            raise InvalidInputError(
                f"the data set in {out} is in {earlier.timezone}, not {timezone}; leave out --timezone."
                " If the files' times are in another zone, name it with --input-timezone"
            )
        settings |= earlier.model_dump(exclude_defaults=True)
    elif earlier and earlier.timezone == timezone and not earlier.synthetic:
        settings = earlier.model_dump(include={"extra_holidays"}) | settings
    settings |= {"timezone": timezone} | ({"holidays": options.holidays} if options.holidays else {})
    system = System.model_validate(settings)
    system.holiday_dates([])
    return system


def _stamp(folder: Path) -> int | None:
    """Returns a number that changes when a data set is written."""
    settings = folder / SETTINGS_FILE
    return settings.stat().st_mtime_ns if settings.exists() else None


def _check_choices(choices: list[tuple[str, str]], tables: list[Table]) -> None:
    for role, header in choices:
        if header and tables and not any(chosen_header(table, header) for table in tables):
            headers = some_of(list(map(repr, tables[0].headers)), 40)
            raise InvalidInputError(
                f"--column {role}={header}: no file has that column. {tables[0].name} has {headers}"
            )


def _middle(stations: Sequence[Station]) -> dict[str, float]:
    placed = [station for station in stations if station.latitude is not None and station.longitude is not None]
    axes = ("latitude", "longitude") if placed else ()
    return {axis: round(median(getattr(station, axis) for station in placed), 4) for axis in axes}


def _check_same_city(added: Sequence[Station], known: Sequence[Station]) -> None:
    middles = [Station.model_validate({"station_id": ""} | _middle(stations)) for stations in (added, known)]
    if len(added) >= _FEWEST_OF_ANOTHER_CITY and (metres := metres_apart(*middles)) > _ANOTHER_CITY_METRES:
        raise InvalidInputError(
            f"the files' new stations lie {metres / 1000:,.0f} km from the data set's, so they are another system's;"
            " choose another --out"
        )
