"""The hours of a table that has a row for each: counts or weather."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pyarrow.compute as pc

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.arrays import Flags, Integers
from bikecast.data.local_times import running_hours
from bikecast.importing.tables.cells import filled, flags, identifiers, matches, text
from bikecast.importing.tables.columns import ColumnRoles
from bikecast.importing.tables.table import Rows
from bikecast.importing.tables.times import DateOrder, read_times, time_of_day

_ROUNDING_SECONDS = 5  # a spreadsheet's fraction of a day is not exact


@dataclass(frozen=True)
class RowHours:
    hours: Integers
    """The nearest hour; it means nothing in a row that is not `used`."""
    used: Flags
    lag: Integers
    """The seconds from the start of that hour to the row's time."""
    ends_at_24: Flags
    """Rows for 24:00, which show that a table names its hours by their ends."""
    skipped: Flags
    """Rows for a local time that the clocks skip."""
    remarks: Flags
    """Rows such as `Total`."""

    @property
    def used_hours(self) -> Integers:
        return self.hours[self.used]

    @property
    def off_the_hour(self) -> Flags:
        return (self.used | self.skipped) & (np.abs(self.lag) > _ROUNDING_SECONDS)


@dataclass
class HourReader:
    """Reads one table's batches in order. `zone` is that of times with no offset."""

    columns: ColumnRoles
    clock: Clock
    zone: tzinfo
    order: DateOrder | None
    _seen_once: set[tuple[int, int]] = field(default_factory=set)

    def read(self, rows: Rows, values: Iterable[str], series: Integers | None = None) -> RowHours:
        """Returns each row's hour. A row that has `values` but a faulty time is an error.

        `series` tells the rows of one hour apart.
        """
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
        for row in np.flatnonzero(times.repeat_after > 0).tolist():
            key = int(seconds[row]), 0 if series is None else int(series[row])
            seconds[row] += times.repeat_after[row] * (key in self._seen_once)
            self._seen_once ^= {key}
        hours, starts = running_hours(seconds + HOUR_SECONDS // 2 - 1, self.clock)
        skipped = times.repeat_after < 0
        shown = (dates if clocks is None else clocks).dictionary_encode()
        at_24 = flags(pc.match_substring_regex(text(shown.dictionary), r"(^|[T ])24(:00)*$").take(shown.indices))
        return RowHours(hours, read & ~skipped, seconds - starts, read & at_24, skipped, remarks)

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
