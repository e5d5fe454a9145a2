"""The parts of an import's report that are the same for trips and for counts."""

from datetime import tzinfo

import numpy as np

from bikecast.clock import Clock
from bikecast.data.arrays import Reals
from bikecast.data.days_off import why_region_is_needed
from bikecast.data.history import FLOWS, DataSet, History
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.importing.report import ImportReport, some_of
from bikecast.importing.tables.columns import ColumnRoles
from bikecast.importing.tables.times import YEAR_LAST, DateOrder
from bikecast.importing.trips.coverage import runs

_HOURS_A_BLOCK = 1000


def time_notes(columns: ColumnRoles, order: DateOrder | None, zone: tzinfo) -> list[str]:
    """Returns what was taken for granted of a table's times."""
    notes = [f"times with no offset are in {columns.zone('start_time' if 'start_time' in columns else 'time', zone)}"]
    if order and columns.holds(columns.date_header, YEAR_LAST):
        notes.append("dates have the day first" if order == "dmy" else "dates have the month first")
    return notes


def period(clock: Clock, first: int, end: int) -> str:
    return f"{clock.time(first):%Y-%m-%d %H:%M} to {clock.time(end):%Y-%m-%d %H:%M}"


def describe_data_set(data: DataSet, report: ImportReport) -> None:
    history, system, clock = data.history, data.system, data.system.clock
    holidays = system.holidays or "none (see --holidays)"
    report.add(
        "Period", f"{period(clock, history.first_hour, history.end_hour)}, {clock.timezone}; holidays: {holidays}"
    )
    if system.holidays and (need := why_region_is_needed(system.holidays, clock.time(history.end_hour).year)):
        report.add("Missing", f"--holidays {need}")
    _describe_counts(data, report)
    _describe_weather(history, report)
    if data.stations:
        report.add("Stations", f"{len(data.stations):,} in the data set")
    for fact, name in (("latitude", "position"), ("capacity", "capacity")):
        lacking = [station.station_id for station in data.stations if getattr(station, fact) is None]
        report.add_list("Missing", f"no {name} for these stations; see --stations", lacking)


def hourly_totals(history: History) -> Reals:
    """Returns hours x FLOWS, summed over the stations; NaN where none has a count."""
    totals = np.empty((len(history.counts), len(FLOWS)))
    for start in range(0, len(totals), _HOURS_A_BLOCK):
        rows = slice(start, start + _HOURS_A_BLOCK)
        for flow in range(len(FLOWS)):
            block = history.counts[rows, :, flow]
            totals[rows, flow] = np.where(np.isnan(block).all(axis=1), np.nan, np.nansum(block, axis=1))
    return totals


def _describe_counts(data: DataSet, report: ImportReport) -> None:
    clock, first, counts = data.system.clock, data.history.first_hour, data.history.counts
    hourly = hourly_totals(data.history)
    gaps = sorted(runs(np.isnan(hourly[:, 0])), key=lambda gap: gap[0] - gap[1])
    longest = [period(clock, first + start, first + end) for start, end in gaps]
    unknown = sum(end - start for start, end in gaps)
    report.add("Gaps", f"{unknown:,} hours are unknown, not zero: {some_of(longest)}" if gaps else "none")
    known = [(flow, values) for flow, values in zip(FLOWS, hourly.T, strict=True) if not np.isnan(values).all()]
    report.add("Counts", " and ".join(f"{np.nansum(values):,.0f} {flow}" for flow, values in known))
    if data.stations and not any((hour == 0).any() for hour in counts) and np.isnan(counts[..., 0]).mean() > 0.05:
        report.add("Counts", "none is 0: an hour without a row is unknown, so write out the hours that had no trips")
    by_hour = np.bincount(clock.wall_hours(first, len(counts)) % 24, np.nan_to_num(hourly[:, 0]), 24)
    if len(counts) >= 168 and by_hour[1:5].mean() > by_hour[11:19].mean() / 2 > 50:
        report.add("Counts", "nights look busy: if the times are not local, name their zone with --input-timezone")


def _describe_weather(history: History, report: ImportReport) -> None:
    is_known = ~np.isnan(history.weather)
    if not is_known.any():
        report.add("Missing", "no weather, so no temperature and no rain; see --weather")
        return
    hours = dict(zip(WEATHER_COLUMNS, is_known.sum(axis=0).tolist(), strict=True))
    by_column = ", ".join(f"{column} {count:,}" for column, count in hours.items() if count)
    report.add("Weather", f"known for {is_known.any(axis=1).sum():,} of {len(is_known):,} hours: {by_column}")
    if not hours["temperature_c"]:
        report.add("Missing", "no temperature; name its column with --column temperature_c=HEADER, or see --weather")
    if not hours["precipitation_mm"] and not hours["condition"]:
        report.add("Missing", "no rain; name its column with --column precipitation_mm=HEADER, or see --weather")
