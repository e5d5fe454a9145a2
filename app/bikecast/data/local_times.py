"""From wall-clock times to Unix seconds, and from those to hours, for whole arrays at once."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from bikecast.clock import FIRST_YEAR, HOUR_SECONDS, LAST_YEAR, Clock
from bikecast.data.arrays import Flags, Integers, Reals

DAY_SECONDS = 24 * HOUR_SECONDS
EPOCH = datetime(1970, 1, 1)
_EARLIEST = datetime(FIRST_YEAR, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(LAST_YEAR + 1, 1, 1, tzinfo=UTC).timestamp()
_QUARTER_HOUR_SECONDS = 900


@dataclass(frozen=True)
class Times:
    """Moments that were given in local time, or with an offset."""

    seconds: Reals
    """Unix seconds; NaN where there is no time within the supported years. Of a time that occurs twice, the first."""
    repeat_after: Reals
    """How many seconds later a local time occurs again. Negative where the clocks skip it, and 0 for most."""


def in_supported_years(seconds: Reals) -> Flags:
    return (seconds >= _EARLIEST) & (seconds < _LATEST)


def localize(wall: Reals, offset: Reals, zone: tzinfo) -> Times:
    """Turns what the clock shows, in seconds since 1970, into Unix seconds.

    `offset` is each time's stated distance from UTC, in seconds. Where it is NaN, the time is local to `zone`.
    """
    wall = np.where(in_supported_years(wall), wall, np.nan)
    is_local = np.isnan(offset) & ~np.isnan(wall)
    if not is_local.any():
        return Times(wall - offset, np.zeros(len(wall)))
    if is_local.all():
        first, second = _local_offsets(wall, zone)
        return Times(wall - first, first - second)
    first, second = _local_offsets(np.where(is_local, wall, wall[is_local.argmax()]), zone)
    return Times(wall - np.where(is_local, first, offset), (first - second) * is_local)


def running_hours(seconds: Integers, clock: Clock) -> tuple[Integers, Integers]:
    """Returns the hour that is running at each moment, as `Clock.hour_at` does, and the start of that hour."""
    if not len(seconds):
        return seconds, seconds
    first, last = int(seconds.min()) // HOUR_SECONDS - 1, int(seconds.max()) // HOUR_SECONDS
    # Hours start at the same minute of UTC's, unless the zone moves by half an hour, and then it stays for months.
    lags = {clock.start(hour) % HOUR_SECONDS for hour in (*range(first, last, 30 * 24), last)}
    if len(lags) == 1:
        lag = lags.pop()
        hours = (seconds - lag) // HOUR_SECONDS
        return hours, hours * HOUR_SECONDS + lag
    starts = np.array([clock.start(hour) for hour in range(first, last + 1)])
    near = np.searchsorted(starts, seconds, "right") - 1
    return near + first, starts[near]


def _local_offsets(wall: Reals, zone: tzinfo) -> tuple[Reals, Reals]:
    """Returns the offset from UTC the first and the second time that the clock shows these times."""
    lowest = int(wall.min()) // DAY_SECONDS
    days = (wall / DAY_SECONDS).astype(np.int64) - lowest
    by_day = np.zeros(days.max() + 1)
    for day in np.flatnonzero(np.bincount(days)).tolist():
        edges = {*_offsets((lowest + day) * DAY_SECONDS, zone), *_offsets((lowest + day + 1) * DAY_SECONDS, zone)}
        by_day[day] = edges.pop() if len(edges) == 1 else np.nan
    first = second = by_day[days]
    if np.isnan(by_day).any():
        changing, second = np.isnan(first), first.copy()
        # Clocks change on a quarter hour.
        quarters, which = np.unique(wall[changing] // _QUARTER_HOUR_SECONDS, return_inverse=True)
        offsets = np.array([_offsets(int(quarter) * _QUARTER_HOUR_SECONDS, zone) for quarter in quarters])
        first[changing], second[changing] = offsets[which].T
    return first, second


@lru_cache(2**16)
def _offsets(wall: int, zone: tzinfo) -> tuple[float, ...]:
    moments = ((EPOCH + timedelta(seconds=wall)).replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    return tuple(wall - moment.timestamp() for moment in moments)
