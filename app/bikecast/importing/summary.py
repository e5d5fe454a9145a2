"""The parts of an import's report that are the same for trips and for counts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bikecast.clock import Clock
from bikecast.data.arrays import Reals
from bikecast.data.history import FLOWS, History
from bikecast.data.system import System
from bikecast.importing.report import Report, some_of
from bikecast.importing.tables.columns import Columns
from bikecast.importing.tables.times import YEAR_LAST, Orders
from bikecast.importing.trips.coverage import runs


def describe_layouts(sources: Sequence[Columns], orders: Orders, report: Report) -> None:
    layouts = defaultdict[str, list[str]](list)
    for columns in sources:
        matters = orders[columns.table] if columns.holds(columns.date_header, YEAR_LAST) else None
        order = {"dmy": "; day first", "mdy": "; month first", None: ""}[matters]
        layouts[columns.describe() + order].append(columns.table.name)
    for layout, names in layouts.items():
        report.add("Columns", f"{some_of(names, 1)}:")
        report.add("Columns", f"  {layout}")


def period(clock: Clock, first: int, end: int) -> str:
    return f"{clock.time(first):%Y-%m-%d %H:%M} to {clock.time(end):%Y-%m-%d %H:%M}"


def describe_data_set(history: History, system: System, stations: int, report: Report) -> None:
    clock, first, counts = system.clock, history.first_hour, history.counts
    if stations:
        report.add("Stations", f"{stations:,} in the data set")
    holidays = system.holidays or "none (see --holidays)"
    report.add("Period", f"{period(clock, first, history.end_hour)}, {clock.timezone}; holidays: {holidays}")
    hourly = _hourly(history)
    gaps = runs(np.isnan(hourly[:, 0]))
    longest = [
        period(clock, first + start, first + end) for start, end in sorted(gaps, key=lambda gap: gap[0] - gap[1])
    ]
    unknown = sum(end - start for start, end in gaps)
    report.add("Gaps", f"{unknown:,} hours are unknown, not zero: {some_of(longest)}" if gaps else "none")
    totals = [
        f"{np.nansum(values):,.0f} {flow}"
        for flow, values in zip(FLOWS, hourly.T, strict=True)
        if not np.isnan(values).all()
    ]
    report.add("Counts", " and ".join(totals))
    if stations and not any((hour == 0).any() for hour in counts) and np.isnan(counts[..., 0]).mean() > 0.05:
        report.add("Counts", "none is 0: an hour without a row is unknown, so write out the hours that had no trips")
    by_hour = np.bincount(clock.wall_hours(first, len(counts)) % 24, np.nan_to_num(hourly[:, 0]), 24)
    if len(counts) >= 168 and by_hour[1:5].mean() > by_hour[11:19].mean() / 2 > 50:
        report.add("Counts", "nights look busy: if the times are not local, name their zone with --input-timezone")
    with_weather = int((~np.isnan(history.weather).all(axis=1)).sum())
    report.add(
        "Weather", f"known for {with_weather:,} of {len(counts):,} hours" if with_weather else "none (see --weather)"
    )


def _hourly(history: History) -> Reals:
    """hours x FLOWS, over all stations; NaN where none has a count."""
    totals = np.empty((len(history.counts), len(FLOWS)))
    for start in range(0, len(totals), 1000):
        for flow in range(len(FLOWS)):
            block = history.counts[start : start + 1000, :, flow]
            totals[start : start + 1000, flow] = np.where(np.isnan(block).all(axis=1), np.nan, np.nansum(block, axis=1))
    return totals
