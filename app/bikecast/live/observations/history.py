"""From stored hours to the arrays that models read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bikecast.data.arrays import Flags
from bikecast.data.history import FLOWS, WHOLE_SYSTEM, Floats, History
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.station_ids import StationIds
from bikecast.model.demand.serving.merging import fill_unknown

PLAUSIBLE_UNKNOWN_IDS = 100  # in one hour
MAX_UNKNOWN_STATIONS = 2_000


class HourArrays(NamedTuple):
    """One hour of a History. The tables have a row for each known station, then for each unknown id."""

    counts: Floats
    shares: Floats | None
    inferred: Flags | None
    has_real_counts: bool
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
    is_inferred = np.zeros(counts.shape, np.bool_)
    if not np.isnan(inferred := hour.inferred_counts()).all():
        inferred, inferred_parts = in_columns(inferred), in_columns(hour.cells["inferred_part"][:, None].repeat(2, 1))
        is_inferred = ~np.isnan(inferred)
        counts[is_inferred], parts[is_inferred] = inferred[is_inferred], inferred_parts[is_inferred]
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
        inferred=is_inferred & ~np.isnan(counts) if is_inferred.any() else None,
        has_real_counts=hour.has_real_counts,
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
    inferred = np.zeros(history.counts.shape, np.bool_)
    column_of = {station_id: column for column, station_id in enumerate(unknown, len(known))}
    for number, hour in hours.items():
        row = number - first
        history.weather[row], history.complete[row] = hour.weather, hour.complete
        sent = enumerate(hour.unknown_ids if unknown else (), len(known))
        source_of = {column_of[station_id]: source for source, station_id in sent if station_id in column_of}
        targets = history.counts[row], history.shares[row], inferred[row]
        for target, values in zip(targets, (hour.counts, hour.shares, hour.inferred), strict=True):
            if values is not None:
                target[: len(known)] = values[: len(known)]
                if source_of:
                    target[list(source_of)] = values[list(source_of.values())]
    return replace(history, inferred=inferred) if any(hour.inferred is not None for hour in hours.values()) else history


def with_inferred_marked(
    merged: History, trusted: History | None, observed: History, column_of: Mapping[str, int]
) -> History:
    """Returns `merged`, which is `trusted` filled up from `observed`, with its inferred counts marked."""
    if observed.inferred is None:
        return merged
    real = History.unknown(merged.first_hour, len(merged.counts), merged.station_ids)
    for source in filter(None, (trusted, replace(observed, counts=observed.real_counts()))):
        fill_unknown(real, source, column_of)
    is_incomplete = (merged.complete == 0)[:, None, None]  # the zeros of a complete hour are real
    return replace(merged, inferred=np.isnan(real.counts) & ~np.isnan(merged.counts) & is_incomplete)
