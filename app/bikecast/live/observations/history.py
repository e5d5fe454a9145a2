"""From stored hours to the arrays that models read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bikecast.data.history import FLOWS, WHOLE_SYSTEM, Floats, History
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.station_ids import StationIds

PLAUSIBLE_UNKNOWN_IDS = 100  # in one hour
MAX_UNKNOWN_STATIONS = 2_000


class HourArrays(NamedTuple):
    """One hour of a History. `counts` and `shares` have a row for each known station, then for each unknown id."""

    counts: Floats
    shares: Floats | None
    weather: Floats
    complete: float
    unknown_ids: tuple[str, ...]
    active_unknown_ids: tuple[str, ...]
    """Those that the hour speaks for. Trips that only end somewhere do not: that is a place outside the system."""


def hour_arrays(hour: Hour, ids: StationIds, whole_hours_only: bool = False) -> HourArrays:
    """Returns an hour in the order of the known stations. A count of part of the hour has that part in its share."""
    columns = ids.columns(hour.station_ids)
    if (columns < 0).any():
        hour.rename(ids.own_ids(hour.station_ids))
        columns = ids.columns(hour.station_ids)
    unknown = np.flatnonzero(columns < 0)
    columns[unknown] = len(ids.known) + np.arange(len(unknown))

    def in_columns(values: Floats) -> Floats:
        spread = np.full((len(ids.known) + len(unknown), len(FLOWS)), np.nan, np.float32)
        for flow in range(len(FLOWS)):  # several times as quick as whole rows
            spread[:, flow][columns] = values[:, flow]
        return spread

    counts, parts = map(in_columns, hour.counts_and_parts())
    shares, complete = in_columns(hour.shares()), max(hour.complete, hour.trips_part)
    if (deleted := columns[hour.cells["deleted"]]).size:
        # In a complete hour the deleted counts would read as zeros, so the true zeros are written out instead.
        is_zero = np.isnan(counts).all(axis=1) & (np.arange(len(counts)) < ids.trained_count)
        is_zero[deleted] = False
        counts[is_zero], parts[is_zero], complete = 0, complete, 0
    is_partial = parts < 1
    if whole_hours_only:
        counts[is_partial], complete = np.nan, float(complete == 1)
    elif is_partial.any():
        shares[is_partial] = np.nan_to_num(shares[is_partial], nan=1) * parts[is_partial]

    cells = hour.cells[unknown]
    is_active = ~np.isnan(cells["posted"]).all(axis=1) | (cells["trips"][:, FLOWS.index("departures")] > 0)
    weather = hour.known_weather()
    return HourArrays(
        counts=counts,
        shares=None if np.isnan(shares).all() else shares,
        weather=np.array([weather.get(column, np.nan) for column in WEATHER_COLUMNS], np.float32),
        complete=complete,
        unknown_ids=tuple(hour.station_ids[row] for row in unknown.tolist()),
        active_unknown_ids=tuple(hour.station_ids[row] for row in unknown[is_active].tolist()),
    )


def unknown_stations(hours: Iterable[HourArrays]) -> tuple[str, ...]:
    """Returns, sorted, the unknown ids that these hours give reason to take for stations.

    A few new ids in an hour are new stations; thousands are a faulty export. So each hour is one unit of evidence,
    shared among its unknown ids: up to PLAUSIBLE_UNKNOWN_IDS are taken at once, and more only if they keep coming.
    """
    evidence = defaultdict[str, float](float)
    for hour in hours:
        for station_id in hour.active_unknown_ids:
            evidence[station_id] += PLAUSIBLE_UNKNOWN_IDS / len(hour.active_unknown_ids)
    taken = [station_id for station_id, weight in evidence.items() if weight >= 1 and station_id != WHOLE_SYSTEM]
    taken.sort(key=lambda station_id: (-evidence[station_id], station_id))
    return tuple(sorted(taken[:MAX_UNKNOWN_STATIONS]))


def assemble(hours: Mapping[int, HourArrays], known: Sequence[str], unknown: Sequence[str]) -> History:
    """Returns a history of these stations, from the first of `hours` to the last."""
    first = min(hours, default=0)
    history = History.unknown(first, max(hours, default=-1) + 1 - first, (*known, *unknown))
    column_of = {station_id: column for column, station_id in enumerate(unknown, len(known))}
    for number, hour in hours.items():
        row = number - first
        history.weather[row], history.complete[row] = hour.weather, hour.complete
        sent = enumerate(hour.unknown_ids if unknown else (), len(known))
        source_of = {column_of[station_id]: source for source, station_id in sent if station_id in column_of}
        for target, values in ((history.counts[row], hour.counts), (history.shares[row], hour.shares)):
            if values is not None:
                target[: len(known)] = values[: len(known)]
                if source_of:
                    target[list(source_of)] = values[list(source_of.values())]
    return history
