"""The hours of a table that has a row for each: counts or weather."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pyarrow.compute as pc

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.tables.cells import Flags, Integers, filled, flags, identifiers, matches, text
from bikecast.data.tables.columns import Columns
from bikecast.data.tables.table import Rows
from bikecast.data.tables.times import DateOrder, read_times, time_of_day

_ROUNDING_SECONDS = 5  # a spreadsheet's fraction of a day is not exact


@dataclass(frozen=True)
class RowHours:
    hours: Integers
    """The nearest hour; it means nothing in a row that is not `used`."""
    used: Flags
    off_the_hour: Flags
    skipped: Flags
    """Rows for a local time that the clocks skip."""
    remarks: Flags
    """Rows such as `Total`."""


@dataclass
class HourReader:
    """Reads one table's batches in order. `zone` is that of times with no offset."""

    columns: Columns
    clock: Clock
    zone: tzinfo
    order: DateOrder | None
    _seen_once: set[tuple[int, int]] = field(default_factory=set)

    def read(self, rows: Rows, values: Iterable[str], series: Integers | None = None) -> RowHours:
        """A row that has `values` but a faulty time is an error. `series` tells the rows of one hour apart."""
        columns = self.columns
        if "time" in columns:
            dates = rows[columns["time"]]
        else:
            dates = pc.binary_join_element_wise(
                *(identifiers(rows[columns[part]]) for part in ("year", "month", "day")), "-"
            )
        clocks = rows[columns["hour"]] if "hour" in columns else None
        times = read_times(dates, clocks, columns.zone("time", self.zone), self.order)
        read = ~np.isnan(times.seconds)
        remarks = ~read if read.all() else self._remarks(rows, values, ~read)
        seconds = np.where(read, times.seconds, times.seconds[read.argmax()] if read.any() else 0).astype(np.int64)
        for row in np.flatnonzero(times.second_time > 0).tolist():
            key = int(seconds[row]), 0 if series is None else int(series[row])
            seconds[row] += times.second_time[row] * (key in self._seen_once)
            self._seen_once ^= {key}
        hours, starts = running_hours(seconds + HOUR_SECONDS // 2 - 1, self.clock)
        skipped = times.second_time < 0
        return RowHours(hours, read & ~skipped, read & (np.abs(seconds - starts) > _ROUNDING_SECONDS), skipped, remarks)

    def _remarks(self, rows: Rows, values: Iterable[str], unread: Flags) -> Flags:
        header = self.columns.date_header
        has_values = np.logical_or.reduce([filled(rows[value]) for value in values])
        repeats_header = flags(pc.equal(text(rows[header]), header))
        totals = [
            matches(text(cells), r"(?i)^(grand )?(total|sum|average|mean)s?:?$") for cells in rows.columns.values()
        ]
        faulty = unread & has_values & ~repeats_header & ~np.logical_or.reduce(totals)
        if hour := self.columns.get("hour"):
            rows.refuse(hour, faulty & np.isnan(time_of_day(rows[hour])), "is not an hour from 0 to 23")
        rows.refuse(header, faulty, "is not a date and time in the years 2000 to 2100")
        return np.asarray(unread & ~repeats_header & (filled(rows[header]) | has_values))


def running_hours(seconds: Integers, clock: Clock) -> tuple[Integers, Integers]:
    """`Clock.hour_at` for many moments, with the start of each hour."""
    if not len(seconds):
        return seconds, seconds
    first, last = int(seconds.min()) // HOUR_SECONDS - 1, int(seconds.max()) // HOUR_SECONDS
    # Hours start at the same minute of UTC's, unless the zone moves by half an hour, and then it stays for months.
    lags = {clock.start(hour) % HOUR_SECONDS for hour in (*range(first, last, 30 * 24), last)}
    if len(lags) == 1:
        hours = (seconds - (lag := lags.pop())) // HOUR_SECONDS
        return hours, hours * HOUR_SECONDS + lag
    starts = np.array([clock.start(hour) for hour in range(first, last + 1)])
    near = np.searchsorted(starts, seconds, "right") - 1
    return near + first, starts[near]
