"""What each table among an import's files is: trips, counts, weather or a list of stations."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bikecast.errors import InvalidInputError
from bikecast.importing.count_tables import COUNT_ROLES, count_columns
from bikecast.importing.report import ImportReport
from bikecast.importing.station_files import STATION_ROLES, is_station_list, station_columns
from bikecast.importing.tables.columns import ColumnRoles, choices_for, unknown_layout
from bikecast.importing.tables.table import Table
from bikecast.importing.trips.columns import TRIP_ROLES, TripColumns
from bikecast.importing.weather.columns import WEATHER_ROLES, WeatherColumns

ROLES = tuple(dict.fromkeys((*TRIP_ROLES, *COUNT_ROLES, *WEATHER_ROLES, *STATION_ROLES)))


@dataclass
class SortedTables:
    trips: list[TripColumns] = field(default_factory=list)
    counts: list[ColumnRoles] = field(default_factory=list)
    weather: list[Table] = field(default_factory=list)
    stations: list[ColumnRoles] = field(default_factory=list)


def lacks_counts(table: Table) -> InvalidInputError:
    """Returns the error for an hourly table in which no column of counts was recognised."""
    return unknown_layout(table, "trips or hourly counts", ["departures"], (*COUNT_ROLES, *TRIP_ROLES))


def sort_tables(
    tables: Iterable[Table], choices: list[tuple[str, str]], whole_system: bool, report: ImportReport
) -> SortedTables:
    found = SortedTables()
    for table in tables:
        if table.is_empty:
            report.add("Skipped", f"{table.name} has no rows")
            continue
        own = choices_for(table, choices)
        trips, counts = TripColumns(table, own), count_columns(table, own)
        has_counts = counts.has_hourly_time and "departures" in counts
        is_hourly = has_counts and not counts.is_off_the_hour
        has_route = trips.has_station("end") or "end_time" in trips
        weather = WeatherColumns(table, own)
        if has_counts and (
            "departures" in own or not (trips.is_trips and has_route) or (is_hourly and not trips.has_station("end"))
        ):
            found.counts.append(counts)
        elif not has_route and is_station_list(stations := station_columns(table, own)) and not weather:
            found.stations.append(stations)
        elif weather and counts.has_hourly_time and not has_route and not trips.has_station("start"):
            found.weather.append(table)
        elif trips.is_trips:
            found.trips.append(trips)
        elif table.incidental:
            report.add("Skipped", f"{table.name} has no trips or counts")
        elif counts.has_hourly_time and not has_route and not counts.is_off_the_hour:
            raise lacks_counts(table)
        else:
            missing = [role for role in TRIP_ROLES if role.endswith(("_time", "_station_id")) and role not in trips]
            raise unknown_layout(table, "trips or hourly counts", missing, (*TRIP_ROLES, *COUNT_ROLES))
    if found.trips and found.counts:
        names = found.trips[0].table.name, found.counts[0].table.name
        raise InvalidInputError(f"{names[0]} holds trips and {names[1]} holds hourly counts; import them apart")
    if whole_system:
        for trips in found.trips:
            trips.ignore_stations()
    elif any(
        trips.has_station("start") or trips.has_station("end") or trips.may_hide_stations for trips in found.trips
    ):
        for trips in found.trips:
            if not trips.has_station("start"):
                error = unknown_layout(trips.table, "stations", ["start_station_id", "end_station_id"], TRIP_ROLES)
                raise InvalidInputError(f"{error}. To do without stations, add --whole-system")
    return found
