"""Reads a table of hourly weather: a weather service's export, or any table with telling headers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.arrays import Flags
from bikecast.data.folder_tables import check_hourly
from bikecast.data.hourly_weather import Weather
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.importing.options import parse_roles, parse_zone
from bikecast.importing.report import ImportReport
from bikecast.importing.tables.columns import TIME_ROLES, ColumnRoles, choices_for, unknown_layout
from bikecast.importing.tables.delimited import table_from_text
from bikecast.importing.tables.files import Files
from bikecast.importing.tables.hourly import HourReader, RowHours
from bikecast.importing.tables.table import Rows, Table
from bikecast.importing.tables.times import DateOrder, settle_date_orders
from bikecast.importing.units import Unit, parse_units, plain, quantity
from bikecast.importing.weather.checks import Locality, check_values, check_zone, warmest_hour
from bikecast.importing.weather.columns import WEATHER_ROLES, WeatherColumns
from bikecast.importing.weather.publishers import METEOSTAT_BULK_HEADER, SUMS

_GUESSED = "assumed"


def read_weather(
    path: Path,
    clock: Clock,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    *,
    columns: Sequence[str] = (),
    units: Sequence[str] = (),
    encoding: str | None = None,
) -> Weather:
    """Reads a weather file or folder. `timezone` is that of times with no offset, if not the system's."""
    choices = parse_roles("--column", columns, (*TIME_ROLES, *WEATHER_ROLES))
    reader = WeatherReader(Locality(clock), timezone, date_order, choices=choices, units=parse_units(units))
    with Files(encoding) as files:
        weather = Weather.joined([reader.read(table) for table in weather_tables(path, files)])
    reader.check_units_fit(reader.units)
    return weather


def weather_tables(path: Path, files: Files) -> list[Table]:
    """Returns the tables of a file or folder that the user has named as weather."""
    if not path.is_dir():
        return [_hourly_part(files.only_table(path))]
    return [_hourly_part(table) for table in files.tables(path) if not table.incidental or WeatherColumns(table, {})]


@dataclass
class WeatherReader:
    place: Locality
    timezone: str | None = None
    date_order: DateOrder | None = None
    usual_order: DateOrder | None = None
    """For dates that do not show their own order, if `date_order` is not given."""
    choices: Sequence[tuple[str, str]] = ()
    units: Mapping[str, Unit] = field(default_factory=dict)
    report: ImportReport = field(default_factory=ImportReport)
    columns_read: list[WeatherColumns] = field(default_factory=list)

    def columns(self, table: Table, among_counts: bool = False) -> WeatherColumns:
        """Finds a table's weather columns and their units."""
        columns = WeatherColumns(table, choices_for(table, self.choices), among_counts)
        columns.choose_units(self.units)
        self.columns_read.append(columns)
        return columns

    def read(self, table: Table) -> Weather:
        table = _hourly_part(table)
        if table.is_empty:
            raise InvalidInputError(f"{table.name} has no rows")
        times, columns = ColumnRoles(table, TIME_ROLES, choices_for(table, self.choices)), self.columns(table)
        times.find_hourly_time()
        if not times.has_hourly_time or not columns:
            missing = "time" if columns else "temperature_c"
            raise unknown_layout(table, "hourly weather", [missing], (*TIME_ROLES[:2], *WEATHER_COLUMNS))
        order = settle_date_orders({table: times.date_header}, self.date_order, self.usual_order)[table]
        stated, clock = _stated(table), self.place.clock
        rows = table.whole([*times.values(), *columns.values()])
        zone, reason = self._zone(stated, times, columns)
        when = HourReader(times, clock, zone, order).read(rows, columns.values())
        readings = columns.read(rows, when.used)
        if reason == _GUESSED and columns.publisher.times == "UTC or local":
            in_utc = HourReader(times, clock, UTC, order).read(rows, columns.values())
            readings_in_utc = columns.read(rows, in_utc.used)
            if not self._is_local(when, in_utc, columns.finish(readings_in_utc.set_index(in_utc.used_hours), [])):
                when, readings, zone = in_utc, readings_in_utc, UTC
                reason = "as in Meteostat's bulk files; for an export of its website, give --weather-timezone"
        self._check_clock_changes(rows, times, columns, when, reason)

        is_kept = _one_row_an_hour(readings, when, rows, times.date_header)
        notes = [f"times with no offset are in {zone} ({reason})"]
        weather = columns.finish(readings.set_index(when.used_hours)[is_kept], notes)
        if not len(weather.hours):
            raise InvalidInputError(f"{table.name} has no weather values")
        check_hourly(np.unique(when.used_hours), table.name)
        position = (stated["latitude"], stated["longitude"]) if {"latitude", "longitude"} <= stated.keys() else None
        check_values(weather, columns, self.place)
        warmest = warmest_hour(weather, self.place)
        check_zone(table.name, warmest, self.place, "--weather-timezone", is_guess=reason == _GUESSED)
        if earlier := columns.publisher.of_the_hour_before or (SUMS if when.ends_at_24.any() else ()):
            weather = _moved_back(weather, earlier)
            notes.append("precipitation moved one hour back, to the hour in which it fell")

        self.report.add_layout("Weather", table, [times, columns], notes)
        dropped = {"another row has its hour": int((~is_kept).sum()), "no time": int(when.remarks.sum())}
        self.report.add_counts("Weather", "rows dropped", dropped)
        return replace(weather, position=position)

    def beside_counts(self, columns: WeatherColumns, readings: pd.DataFrame, notes: list[str]) -> Weather:
        """Returns the weather that a table of counts holds, from its readings by hour."""
        weather = columns.finish(readings, notes)
        check_values(weather, columns, self.place)
        warmest = warmest_hour(weather, self.place)
        check_zone(columns.table.name, warmest, self.place, "--input-timezone", is_guess=False)
        return weather

    def check_units_fit(self, given: Mapping[str, Unit]) -> None:
        """Stops if a `--unit` has changed nothing because every header names another unit."""
        for column, unit in given.items():
            chosen = [(columns, role) for columns in self.columns_read for role in columns if quantity(role) == column]
            if chosen and all(columns.units[role].unit != unit for columns, role in chosen):
                columns, role = chosen[0]
                raise InvalidInputError(
                    f"--unit {column}={unit.name} does not fit {columns.table.name}, column {columns[role]!r},"
                    f" which is in {columns.units[role].unit.name} ({columns.units[role].reason})"
                )

    def _zone(self, stated: dict[str, float], times: ColumnRoles, columns: WeatherColumns) -> tuple[tzinfo, str]:
        """Returns the zone of times with no offset, and how it is known."""
        clock = self.place.clock
        if times.says_utc("time") or times.says_utc("hour"):
            return UTC, "from its header"
        # An Open-Meteo export keeps one offset throughout, whatever zone it names.
        if "utc_offset_seconds" in stated:
            return timezone(timedelta(seconds=stated["utc_offset_seconds"])), "from the file"
        if self.timezone:
            return parse_zone(self.timezone), "from --weather-timezone"
        if times.holds(times.date_header, r"(?i):.*(z|utc|[-+]\d\d:?(\d\d)?)$|^1\d{9}$"):
            return clock.zone, "its times state their offset"
        if columns.publisher.times == "standard time" or "lst" in plain(times.date_header).split():
            return _standard_time(clock, int(np.nanmax(times.seconds_shown(times.date_header)))), "standard time"
        return clock.zone, _GUESSED

    def _is_local(self, local: RowHours, in_utc: RowHours, weather_in_utc: Weather) -> bool:
        """Says whether a Meteostat table has local times, as the website exports them, and not the usual UTC."""
        if local.skipped.any() or not len(local.used_hours):
            return False
        # Only local times skip or repeat an hour when the clocks change.
        steps_local, steps_in_utc = (int((np.diff(when.used_hours) != 1).sum()) for when in (local, in_utc))
        if steps_local != steps_in_utc:
            return steps_local < steps_in_utc
        if local.used_hours[0] % 24 == 0 != in_utc.used_hours[0] % 24 and len(local.used_hours) % 24 == 0:
            return True  # whole days of UTC, shown in local time
        warmest = warmest_hour(weather_in_utc, self.place)
        return warmest is not None and warmest.is_mended_by(-warmest.utc_offset)

    def _check_clock_changes(
        self, rows: Rows, times: ColumnRoles, columns: WeatherColumns, when: RowHours, reason: str
    ) -> None:
        """Stops if times that were taken as local keep one offset through a change of the clocks."""
        if not len(hours := when.used_hours):
            return
        clock = self.place.clock
        standard = _standard_time(clock, int(hours[0]) * HOUR_SECONDS)
        advice = f"name the file's fixed offset, as in --weather-timezone {standard}, or --weather-timezone UTC"
        rows.refuse(
            times.date_header, when.skipped, f"never occurs in local time, because the clocks skip it; {advice}"
        )
        offsets = {clock.time(int(hour)).utcoffset() for hour in (*hours[::24], hours[-1])}
        if reason == _GUESSED and columns.publisher.times == "one offset" and len(offsets) > 1:
            shown = np.diff(clock.wall_hours(int(hours.min()), int(np.ptp(hours)) + 1)[np.sort(hours) - hours.min()])
            if (shown == 1).all():
                raise InvalidInputError(f"{rows.table.name} runs through a change of the clocks without it; {advice}")


def _standard_time(clock: Clock, seconds: int) -> timezone:
    """Returns the zone's offset outside summer time, in the year of a moment."""
    year = datetime.fromtimestamp(seconds, UTC).year
    return timezone(min(datetime(year, month, 15, tzinfo=clock.zone).utcoffset() or timedelta() for month in (1, 7)))


def _one_row_an_hour(readings: pd.DataFrame, when: RowHours, rows: Rows, header: str) -> Flags:
    """Returns which of the used rows to keep, where several fall on one hour.

    A weather station adds special reports to its routine one, and OpenWeather repeats a row for each condition.
    """
    keys = pd.DataFrame({"hour": when.used_hours, "lag": when.lag[when.used]}, readings.index)
    keys["is_blank"] = readings.isna().all(axis=1)
    amounts = readings.drop(columns="condition", errors="ignore").join(keys)
    distinct = keys[~amounts.duplicated()]
    lags = keys["lag"].value_counts(normalize=True)
    has_sums = any(quantity(role) in SUMS for role in readings.columns)
    # Of rain by the quarter hour, no one row is the hour's.
    is_routine = len(lags) and (lags.iloc[0] > 0.5 or not has_sums)
    clashes = distinct[~distinct["is_blank"]].duplicated(["hour", "lag"] if is_routine else ["hour"])
    is_clash = np.isin(np.arange(len(rows)), clashes.index[clashes])
    rows.refuse(header, is_clash, "is a second, different row for its hour; weather needs one row an hour")
    keys["from_routine"] = (keys["lag"] - (lags.index[0] if len(lags) else 0)).abs()
    keys["mildness"] = -readings["condition"] if "condition" in readings else 0
    is_spare = keys.sort_values(["is_blank", "from_routine", "mildness"], kind="stable").duplicated("hour")
    return ~is_spare.sort_index().to_numpy()


def _moved_back(weather: Weather, columns: Sequence[str]) -> Weather:
    is_moved = np.isin(WEATHER_COLUMNS, columns)
    staying = Weather(weather.hours, np.where(is_moved, np.nan, weather.values))
    moved = Weather(weather.hours - 1, np.where(is_moved, weather.values, np.nan))
    return Weather.joined([staying, moved])


def _stated(table: Table) -> dict[str, float]:
    """Returns the numbers that Open-Meteo puts above the header."""
    rows = [row for row in table.preamble if any(row)]
    pairs = {
        name.lower(): value for names, values in pairwise(rows) for name, value in zip(names, values, strict=False)
    }
    found = {name: pd.to_numeric(value.replace(",", "."), errors="coerce") for name, value in pairs.items()}
    limits = {"latitude": 90, "longitude": 180, "utc_offset_seconds": 15 * HOUR_SECONDS}
    return {name: float(found[name]) for name, limit in limits.items() if abs(found.get(name, np.nan)) <= limit}


def _hourly_part(table: Table) -> Table:
    """Returns the hourly section of a file with several, and gives Meteostat's older bulk files their header."""
    if table.source_text is None:
        return table
    content = table.source_text()
    if not table.has_header and re.match(r"\d{4}-\d\d-\d\d,\d\d?(,[^,\n]*){11}\n", content):
        return table_from_text(table.name, f"{METEOSTAT_BULK_HEADER}\n{content}")
    sections = re.split(r'\n[,;\t"]*\n(?="?time"?[,;\t])', content, flags=re.IGNORECASE)
    above = [] if re.match(r"(?i)\W*time\b", sections[0]) else [sections.pop(0)]
    if len({section.partition("\n")[0] for section in sections}) < 2:
        return table

    def hourliness(section: str) -> tuple[bool, int]:
        hours = re.findall(r"^\S+?[T ]\d\d?(?=:)", section, re.MULTILINE)
        return len(hours) > 1 and len(set(hours)) > 0.9 * len(hours), len(hours)

    hourly = table_from_text(f"{table.name} [hourly section]", "\n\n".join([*above, max(sections, key=hourliness)]))
    return replace(hourly, encoding=table.encoding)
