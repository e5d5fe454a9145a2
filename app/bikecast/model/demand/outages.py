"""Which counts say something about demand. A shut system and a removed station do not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats, History

Mask = NDArray[np.bool_]

# A run without trips is an outage once it lasts this many counted hours, in which this many trips were due.
SHUT_HOURS, SHUT_TRIPS = 6, 50
SILENT_HOURS, SILENT_TRIPS = 72, 30
ABSENT_HOURS = 168  # a station without rows for this long, while most others have them, is taken as removed
_STRAY_SHARE = 0.01  # staff move a few bikes even when the system is shut


def counts_and_exposure(history: History, flows: list[int]) -> tuple[Floats, Floats]:
    """hours x stations x flows. Exposure is the part of the hour that a count covers; both are 0 where unknown."""
    counts, exposure = history.counts.take(flows, axis=-1), history.shares.take(flows, axis=-1)
    exposure[np.isnan(exposure)] = 1
    unknown = np.isnan(counts) | (exposure <= 0)
    counts[unknown], exposure[unknown] = 0, 0
    return counts, exposure


def both_flows(values: NDArray[Any]) -> Floats:
    """The sum over the last axis, which numpy is slow to reduce when it is this short."""
    total: Floats = values @ np.ones(values.shape[-1], np.float32)
    return total


def shut_hours(trips: Floats, due: Floats) -> Mask:
    """For the whole system, hour by hour."""
    return _long_runs(trips <= _STRAY_SHARE * due, due, SHUT_HOURS, SHUT_TRIPS)


def silent_hours(trips: Floats, due: Floats) -> Mask:
    """hours x stations."""
    idle, silent = trips == 0, np.zeros(trips.shape, bool)
    # Such a run covers a whole block of half its length. Few stations have one, which spares most of the work.
    block = SILENT_HOURS // 2
    suspects = idle[: len(idle) // block * block].reshape(-1, block, idle.shape[1]).all(axis=1).any(axis=0)
    silent[:, suspects] = _long_runs(idle[:, suspects], due[:, suspects], SILENT_HOURS, SILENT_TRIPS)
    return silent


def absent_stations(counted: Mask, open_stations: Mask) -> Mask:
    """Those of `open_stations` whose rows (hours x stations) have stopped."""
    reporting = counted.sum(axis=1) >= max(open_stations.sum() / 2, 1)
    reports_since = np.append(np.cumsum(reporting[::-1])[::-1], 0)
    after_last_row = np.where(counted.any(axis=0), len(counted) - counted[::-1].argmax(axis=0), 0)
    absent: Mask = open_stations & (reports_since[after_last_row] >= ABSENT_HOURS)
    return absent


def _long_runs(idle: Mask, due: Floats, hours: int, trips: int) -> Mask:
    return idle & (_run_sums(due, idle) >= trips) & (_run_sums(due > 0, idle) >= hours)


def _run_sums(values: NDArray[Any], idle: Mask) -> Floats:
    """For each idle hour, the sum of `values` over its whole run of idle hours."""
    running = np.cumsum(values * idle, axis=0, dtype=np.float32)
    before = np.maximum.accumulate(np.where(idle, 0, running), axis=0)
    through = np.minimum.accumulate(np.where(idle, running[-1], running)[::-1], axis=0)[::-1]
    sums: Floats = through - before
    return sums
