"""The rules by which trips become hourly counts, for imported files and for posted trips alike.

Times are whole Unix seconds, and an end that is not known is NaN. Stations are positions, negative for none.
"""

from statistics import median

import numpy as np

from bikecast.clock import Clock
from bikecast.data.arrays import Flags, Integers, Reals
from bikecast.data.history import Floats
from bikecast.data.local_times import Times, running_hours

FALSE_START_SECONDS = 60


def end_seconds(start: Times, end: Times) -> Reals:
    """Returns when each trip ended, taking a change of the clocks so that it does not end before it starts."""
    # When the clocks go back, a trip may end at an earlier time of day than it began.
    seconds = end.seconds + np.where(end.seconds < start.seconds, np.maximum(end.repeat_after, 0), 0)
    # A start that the clocks skip is read as an hour later, which must not put it after the end.
    return seconds - np.where(seconds < start.seconds, np.minimum(start.repeat_after, 0), 0)


def trip_faults(
    start: Reals, end: Reals, origin: Integers, destination: Integers, is_brief: Flags | None = None
) -> dict[str, Flags]:
    """Returns the trips that count at neither end, by the reason. No trip has two reasons.

    `is_brief` says which trips took under FALSE_START_SECONDS, where the times are too coarse to tell.
    """
    if is_brief is None:
        is_brief = end - start < FALSE_START_SECONDS
    is_backwards = end < start
    return {
        "it ends before it starts": is_backwards,
        "a false start, back within a minute": is_brief & (origin == destination) & ~is_backwards,
    }


def add_trips(counts: Floats, first_hour: int, seconds: Reals, stations: Integers, clock: Clock) -> Flags:
    """Adds one end of some trips to `counts` (hours x stations), and returns which of them it counted.

    An end counts in the hour in which it happens, if it has a time and a station and that hour is in `counts`.
    """
    counted = ~np.isnan(seconds) & (stations >= 0)
    rows = running_hours(seconds[counted].astype(np.int64), clock)[0] - first_hour
    is_inside = (rows >= 0) & (rows < len(counts))
    counted[counted] = is_inside
    if counted.any():
        rows = rows[is_inside]
        first, width = rows.min(), counts.shape[1]
        length = rows.max() + 1 - first
        added = np.bincount((rows - first) * width + stations[counted], minlength=length * width)
        counts[first : first + length] += added.reshape(length, width)
    return counted


def outside_the_system(departures: Integers, arrivals: Integers) -> Flags:
    """Returns, from each station's totals, those that only get a stray arrival from this system's riders."""
    used = departures[departures > 0].tolist()
    usual = median(used or [0])
    is_whole_system = len(used) >= 10 and usual >= 40  # in a short sample, many stations only see arrivals
    return np.asarray((departures == 0) & (arrivals < usual / 20) & is_whole_system)
