"""When no trips means zero, and when it means unknown: a missing month, or a station that was not there."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bikecast.clock import Clock
from bikecast.data.arrays import Flags, Integers, Reals
from bikecast.data.history import Floats

_WEEK_HOURS = 168
_TRIPS_MISSED = 15  # so many do not stay away by chance
_STRAY_SHARE = 0.01


def runs(mask: Flags) -> list[tuple[int, int]]:
    """Returns the start and the end of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def covered_span(departures: Mapping[int, int], clock: Clock) -> tuple[int, Flags]:
    """Returns the first hour that the exports cover, and from there on which hours they cover."""
    first = min(departures)
    trips = np.bincount(np.array(list(departures)) - first, list(departures.values())).astype(np.int64)
    covered = _covered_hours(trips, clock.wall_hours(first, len(trips)))
    begin, last = np.flatnonzero(covered)[[0, -1]].tolist()
    return first + begin, covered[begin : last + 1]


def _covered_hours(trips: Integers, wall: Integers) -> Flags:
    """Returns the hours that the exports cover, from each hour's trips and the time on the wall clock."""
    day = wall // 24 - wall.min() // 24
    daily = np.bincount(day, trips).astype(float)
    stray = _stray_days(daily)
    for first, end in runs(~stray):
        # An export may begin late on one day or end early on another, and have as few trips as such hours do.
        for edge, inward in ((first - 1, 24), (end, -24)):
            if len(busy := np.flatnonzero((day == edge) & (trips > 0))):
                within = np.flatnonzero(day == edge)
                span = within[within >= busy[0]] if inward > 0 else within[within <= busy[-1]]
                stray[edge] = 4 * (daily[edge] + 3) < trips.take(span + inward, mode="clip").sum()
    daily[stray] = 0
    usual = pd.Series(daily).where(daily > 0).ffill().rolling(15, center=True, min_periods=1).median().to_numpy()
    missing = np.zeros(len(daily), bool)
    for first, end in runs(daily == 0):
        missing[first:end] = end - first >= 7 or np.nansum(usual[first:end]) >= _TRIPS_MISSED
    covered = np.ones(len(trips), bool)
    for first, end in runs((trips == 0) | (daily[day] == 0)):
        covered[first:end] = first > 0 and end < len(trips) and not missing[day[first:end]].any()
    return covered


def _stray_days(daily: Reals) -> Flags:
    """Marks days outside the exports that have a trip or two: a bike came back weeks late, or a clock was reset."""
    near = np.zeros(len(daily))
    near[daily > 0] = pd.Series(daily[daily > 0]).rolling(43, center=True, min_periods=1).max()
    is_alone = pd.Series(daily).rolling(57, center=True, min_periods=1).sum().to_numpy() <= near / 10
    thin = (daily < _STRAY_SHARE * near) | (is_alone & (daily <= 2)) | (daily == 0)
    stray = np.zeros(len(daily), bool)
    for first, end in runs(thin):
        stray[first:end] = first == 0 or end == len(daily) or (daily[first:end] == 0).sum() >= 7
    return stray


def blank_while_closed(counts: Floats, covered: Flags) -> tuple[Integers, Integers, Integers]:
    """Makes counts unknown where a station was not there. Returns the stations that opened, closed, and paused."""
    hours = np.flatnonzero(covered)
    system = np.append(0, np.cumsum(counts.reshape(len(counts), -1).sum(axis=1)[hours], dtype=float))
    changes = np.zeros((3, counts.shape[1]), bool)
    for block in range(0, counts.shape[1], 64):  # a station's hours lie far apart in memory
        trips = np.ascontiguousarray((counts[:, block : block + 64, 0] + counts[:, block : block + 64, 1])[hours].T)
        for station, own in enumerate(trips, block):
            busy = np.flatnonzero(own)
            if not len(busy):
                continue
            lifetime = system[min(max(busy[-1] + 1, busy[0] + _WEEK_HOURS), len(hours))] - system[busy[0]]
            first, end = np.append(0, busy + 1), np.append(busy, len(hours))
            length, missed = end - first, own.sum() / lifetime * (system[end] - system[first]) >= _TRIPS_MISSED
            closed = missed & (length >= _WEEK_HOURS)
            closed[0] = (missed[0] and length[0] >= 24) or length[0] >= _WEEK_HOURS
            closed[-1] |= length[-1] >= 4 * _WEEK_HOURS
            for silence in np.flatnonzero(closed):
                counts[hours[first[silence] : end[silence]], station] = np.nan
            changes[:, station] = closed[0], closed[-1], closed[1:-1].any()
    opened, shut, paused = map(np.flatnonzero, changes)
    return opened, shut, paused
