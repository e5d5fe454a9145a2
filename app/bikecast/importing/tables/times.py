"""Dates and times in any common spelling, as Unix seconds."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from bikecast.clock import HOUR_SECONDS
from bikecast.data.arrays import Flags, Reals
from bikecast.data.local_times import DAY_SECONDS, EPOCH, Times, in_supported_years, localize
from bikecast.errors import InvalidInputError
from bikecast.importing.tables.cells import Cells, flags, matches, numbers, text, unchecked_text
from bikecast.importing.tables.table import Table

DateOrder = Literal["dmy", "mdy"]
Orders = Mapping[Table, DateOrder | None]

_SPREADSHEET_EPOCH_DAYS = 25569
_MOMENT = (
    r"(?i)^(?P<date>\d+[-/.] ?\w+[-/.] ?\d+|.*?\d{4}|.*?)\.?"
    r"(?:(?:[\sT,_:]+|\s(?:at|-)\s)(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?|h)?"
    r"[\s\pZ]*(?:(?P<half>[ap])\.?\s?m\.?)?\s*\(?(?P<zone>z|utc|gmt|[a-z]{1,3}[sde]t)?\)?"
    r"\s*(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?(?: ?[\[(]?[a-z][\w/ ]*[\])]?)?)?)?$"
)
_RESPELLINGS = (
    (r"^(20\d\d)([01]\d)([0-3]\d)T?([012]\d)(\d\d)?(\d\d)?(Z?)$", r"\1-\2-\3 \4:\5:\6\7"),  # 202405130805
    (r":+(Z?)$", r"\1"),
    # Mon May 13 08:05:07 EDT 2024, and 8:05 pm 13/05/2024
    (r"^(|.* )(\d\d?:[\d:.]+(?i: ?[ap]m)?(?: [A-Z]{3,4})? ?(?:[-+][\d:]+)?),? ((?:.*[-/. ])?20\d\d)$", r"\1\3 \2"),
)
_DAY_AND_MONTH = r"(?:[A-Za-z]+,? )?(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)\b"
YEAR_LAST = rf"^(?:\d\d?:[\d:.]+(?i: ?[ap]m)?,? )?{_DAY_AND_MONTH}"
_CLOCK_LAYOUTS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")


def read_times(dates: Cells, clocks: Cells | None, zone: tzinfo, order: DateOrder | None) -> Times:
    """Reads times. `clocks` holds the time of day, where a table has it apart. Those with no offset are in `zone`."""
    if clocks is None:
        return localize(*_wall_and_offset(dates, order), zone)
    wall, offset = _spelled_out(text(dates), order)
    # A date's offset is that of its midnight. If it is the zone's, the clocks may change later that day.
    offset[localize(wall, offset * np.nan, zone).seconds == wall - offset] = np.nan
    return localize(wall // DAY_SECONDS * DAY_SECONDS + time_of_day(clocks), offset, zone)


def time_of_day(cells: Cells) -> Reals:
    """Returns seconds since midnight, from 7, 07:03:42, 7:03 PM, 07:00-08:00, or a whole date and time."""
    coded = text(cells).dictionary_encode()
    strings = pc.replace_substring_regex(coded.dictionary, r"^\d{4}-\d\d-\d\d[ T]|[.,]0$|\s*-\s*\d\d?(:\d\d)?$", "")
    seconds = _spelled_out(pc.binary_join_element_wise("1970-01-01", strings, " "), None)[0]
    return _spread(seconds, coded)


def wall_seconds(cells: Cells) -> Reals:
    """Returns what the cells show, in whichever date order reads them. For telling which columns hold times."""
    wall = np.fmax(_spelled_out(text(cells), "dmy")[0], _spelled_out(text(cells), "mdy")[0])
    return np.where(in_supported_years(wall), wall, np.nan)


def settle_date_orders(
    date_columns: Mapping[Table, str], given: DateOrder | None, otherwise: DateOrder | None = None
) -> Orders:
    """Returns whether each table's dates have the day or the month first.

    Its own dates decide, by a day past the 12th. Failing that the option does, or all the other tables.
    """
    shown: dict[Table, DateOrder | None] = dict.fromkeys(date_columns)
    proofs: dict[DateOrder, str] = {}
    doubts: dict[Table, str] = {}
    for table, header in date_columns.items():
        if not matches(table.sample[header], YEAR_LAST).any():
            continue
        for rows in table.batches([header]):
            first, second, _ = map(numbers, pc.extract_regex(text(rows[header]), YEAR_LAST).flatten())
            evidence: dict[DateOrder, Flags] = {"dmy": _is_day(first, second), "mdy": _is_day(second, first)}
            examples = {order: rows.describe(header, int(at.argmax())) for order, at in evidence.items() if at.any()}
            if len(examples) > 1:
                raise InvalidInputError(
                    f"{examples['dmy']} has the day first, but {examples['mdy']} has the month first"
                )
            if examples:
                proofs |= examples
                shown[table] = next(iter(examples))
                doubts.pop(table, None)
                break
            if table not in doubts and (differs := abs(first - second) > 0).any():
                doubts[table] = rows.describe(header, int(differs.argmax()))
    if given and proofs and given not in proofs:
        raise InvalidInputError(f"{next(iter(proofs.values()))} contradicts --date-order {given}")
    fallback = given or (next(iter(proofs)) if len(proofs) == 1 else None if proofs else otherwise)
    if doubts and not fallback:
        example = next(iter(doubts.values()))
        raise InvalidInputError(
            f"{example} could have the day or the month first; add --date-order dmy or --date-order mdy"
        )
    return {table: order or fallback for table, order in shown.items()}


def _is_day(one: Reals, other: Reals) -> Flags:
    """Says where the first of two numbers can only be the day, and the other the month."""
    return (one > 12) & (one <= 31) & (other <= 12)


def _wall_and_offset(cells: Cells, order: DateOrder | None) -> tuple[Reals, Reals]:
    """Returns what `_spelled_out` does, or the same moments in UTC, by Arrow's quicker parsers where they serve."""
    if not pa.types.is_timestamp(cells.type):
        cells = _as_iso(cells)
    if pa.types.is_timestamp(cells.type):
        return _seconds(cells), np.full(len(cells), 0.0 if cells.type.tz else np.nan)
    strings = text(cells)
    wall, offset = _like_the_first(strings, order), np.full(len(cells), np.nan)
    if (rest := np.isnan(wall)).any():
        wall[rest], offset[rest] = _spelled_out(strings.filter(rest), order)
    return wall, offset


def _as_iso(cells: Cells) -> Cells:
    """Returns timestamps if every cell is ISO 8601 in the manner of the first, which is by far the fastest to read."""
    first = next(iter(text(cells.slice(0, 20)).drop_null().to_pylist()), "")
    if re.match(r"\d{4}-\d\d-\d\d", first):
        with suppress(pa.ArrowException, UnicodeError):
            kind = pa.timestamp("ns", "UTC" if re.search(r":.*[Z+-]", first) else None)
            pa.scalar(first).cast(kind)
            return unchecked_text(cells).cast(kind)
    return cells


def _seconds(timestamps: Cells) -> Reals:
    ticks = timestamps.cast(pa.int64()).fill_null(0).to_numpy()
    seconds: Reals = (ticks // 1000 ** ("s", "ms", "us", "ns").index(timestamps.type.unit)).astype(np.float64)
    if timestamps.null_count:
        seconds[flags(timestamps.is_null())] = np.nan
    return seconds


def _like_the_first(strings: Cells, order: DateOrder | None) -> Reals:
    """Reads times such as 12/31/2016 23:57 quickly. It leaves NaN wherever it is not sure."""
    days = [f"%{order[0]}{mark}%{order[1]}{mark}%{year}" for mark in "/.-" for year in "yY"] if order else []
    first = strings.slice(0, 20)
    layouts = (f"{day} {clock}" for day in [*days, "%Y/%m/%d"] for clock in _CLOCK_LAYOUTS)
    layout = next((one for one in layouts if pc.count(pc.strptime(first, one, "s", error_is_null=True)).as_py()), None)
    if layout is None:
        return np.full(len(strings), np.nan)
    times = pc.strptime(strings, layout, "s", error_is_null=True)
    # strptime takes 31 February for 3 March, and 18 for a year of antiquity.
    return _seconds(pc.if_else(pc.and_(pc.greater(pc.day(times), 3), pc.greater(pc.year(times), 99)), times, None))


def _spelled_out(cells: Cells, order: DateOrder | None) -> tuple[Reals, Reals]:
    """Returns what the clock shows, in whole seconds since 1970, and the offset from UTC where one is stated."""
    coded = cells.dictionary_encode()
    strings = coded.dictionary
    for pattern, replacement in _RESPELLINGS:
        strings = pc.replace_substring_regex(strings, pattern, replacement)
    parts = pc.extract_regex(strings, _MOMENT)

    def part(name: str) -> Cells:
        return pc.struct_field(parts, name).fill_null("")

    def number(name: str) -> Reals:
        return np.array(pc.utf8_lpad(part(name), 1, "0").cast(pa.float64()))

    dates = part("date").dictionary_encode()
    days = _spread(np.array([_day(spelled, order) for spelled in dates.dictionary.to_pylist()]), dates)
    hour, minute, second = number("hour"), number("minute"), number("second")
    hour = np.where(matches(part("half"), ".") & (hour <= 12), hour % 12 + 12 * matches(part("half"), "[pP]"), hour)
    is_midnight = (hour == 24) & (minute == 0) & (second == 0)
    is_valid = ((hour < 24) & (minute < 60) & (second <= 60)) | is_midnight
    wall = np.where(is_valid, days * DAY_SECONDS + hour * HOUR_SECONDS + minute * 60 + second, np.nan)
    offset = np.where(matches(part("sign"), "-"), -60, 60) * (number("zone_hour") * 60 + number("zone_minute"))
    offset[~(matches(part("sign"), ".") | matches(part("zone"), "(?i)^(z|utc|gmt)$"))] = np.nan

    if (counted := np.isnan(wall) & matches(strings, r"^(\d{5}|\d{9,10}|\d{12,13})([.,]\d+)?$")).any():
        count = np.array(pc.replace_substring(strings.filter(counted), ",", ".").cast(pa.float64()))
        unix = np.floor(np.where(count > 1e11, count / 1000, count))
        wall[counted] = np.where(count < 1e5, np.round((count - _SPREADSHEET_EPOCH_DAYS) * DAY_SECONDS), unix)
        offset[counted] = np.where(count < 1e5, np.nan, 0)
    return _spread(wall, coded), _spread(offset, coded)


@lru_cache(2**14)
def _day(spelled: str, order: DateOrder | None) -> float:
    """Returns days since 1970, or NaN."""
    with suppress(ValueError, OverflowError):
        if found := re.fullmatch(r"(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)|(20\d\d)(\d\d)(\d\d)", spelled):
            return (date(*(int(number) for number in found.groups() if number)) - EPOCH.date()).days
        if found := re.fullmatch(_DAY_AND_MONTH, spelled):
            first, second, year = map(int, found.groups())
            day, month = (first, second) if order == "dmy" else (second, first)
            if order or day == month:
                return (date(year + 2000 * (year < 100), month, day) - EPOCH.date()).days
        elif re.search(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", spelled) and len(spelled) < 40:
            # Two defaults show up a date that lacks a part, or that holds a time of day.
            one, other = (parser.parse(spelled, default=datetime(n, n, n, n), ignoretz=True) for n in (1, 3))
            if other - one == timedelta(hours=2):
                return float((one - EPOCH).days)
    return np.nan


def _spread(values: Reals, coded: Cells) -> Reals:
    """Turns one value for each distinct cell into one for each row."""
    return np.asarray(np.append(values, np.nan)[np.asarray(coded.indices.fill_null(-1))])
