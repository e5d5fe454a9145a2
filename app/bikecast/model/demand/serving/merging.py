"""One history from two: the counts that were trained on or imported, and those that were observed."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats, History


def fill_unknown(history: History, source: History, column_of: Mapping[str, int]) -> None:
    """Takes from `source` what `history` does not know yet. A count that is known keeps its own share.

    `column_of` has the column in `history` of each station id and alias. With none, only the weather is taken.
    """
    source = source.between(history.first_hour, history.end_hour)
    history = history.between(source.first_hour, source.end_hour)
    if not len(source.counts):
        return
    np.copyto(history.weather, source.weather, where=np.isnan(history.weather))
    np.maximum(history.complete, source.complete, out=history.complete)
    if not column_of:
        return
    uncounted = np.isnan(history.counts)
    np.copyto(history.counts, in_columns(source.counts, source, history, column_of), where=uncounted)
    np.copyto(history.shares, in_columns(source.shares, source, history, column_of), where=uncounted)


def in_columns(values: Floats, source: History, target: History, column_of: Mapping[str, int]) -> Floats:
    """Returns the counts or shares of `source` in the columns of `target`, with NaN for the stations that it lacks."""
    if source.station_ids == target.station_ids:
        return values
    arranged = np.full((len(values), *target.counts.shape[1:]), np.nan, np.float32)
    for column, name in enumerate(source.station_ids):
        if name in column_of:
            own = arranged[:, column_of[name]]
            np.copyto(own, values[:, column], where=np.isnan(own))  # a station may have come under two of its names
    return arranged


def fill_complete_hours(history: History, opened: NDArray[np.int64]) -> None:
    """In an hour that is marked complete, a station that has opened and has no count had no trips.

    A station opens at its hour in `opened`, or with its first trip.
    """
    if not (rows := np.flatnonzero(history.complete > 0)).size:
        return
    departures, arrivals = np.moveaxis(history.counts, -1, 0)
    has_opened = np.logical_or.accumulate((departures > 0) | (arrivals > 0))[rows]
    has_opened |= (history.first_hour + rows)[:, None] >= opened
    hour, station = np.nonzero(has_opened & np.isnan(departures[rows]) & np.isnan(arrivals[rows]))
    cells = rows[hour], station
    history.counts[cells] = 0
    history.shares[cells] = np.nan_to_num(history.shares[cells], nan=1) * history.complete[rows[hour], None]
