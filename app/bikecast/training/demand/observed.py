"""A data set together with what the service was sent."""

from dataclasses import replace

import numpy as np
import torch

from bikecast.data.arrays import Integers
from bikecast.data.history import WHOLE_SYSTEM, DataSet, History, check_size
from bikecast.data.identity import Identity, why_different
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.live.observations.history import with_inferred_marked
from bikecast.model.demand.corrections.station_status import NEVER, StationLifecycle
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.serving.merging import fill_complete_hours, fill_unknown, in_columns
from bikecast.model.demand.serving.stations import column_index, with_announced
from bikecast.model.demand.settings import default_settings

_LONGEST_PAUSE_HOURS = 366 * 24  # anything before a longer one is more likely a mistyped year than history
_HOURS_JUDGED_AT_ONCE = 6 * 168  # of the eight weeks that a model reads, the first two only give the level


def held_by(model: DemandModel) -> DataSet:
    """Returns a version's system and stations, with the last weeks of counts if it holds any."""
    station_ids = tuple(station.station_id for station in model.stations) or (WHOLE_SYSTEM,)
    history = model.metadata.recent or History.unknown(model.metadata.trained_hours[0], 0, station_ids)
    return DataSet(model.system, model.stations, history)


def hours_lost(model: DemandModel, history: History) -> int:
    """Returns how many of the hours that a version was trained on have no count in a history."""
    counted = np.flatnonzero(~np.isnan(history.counts).all(axis=(1, 2))) + history.first_hour
    kept = np.diff(np.searchsorted(counted, model.metadata.spans)).sum()
    return model.metadata.trained_hours[1] - int(kept)


def with_observations(
    data: DataSet, observations: Observations, name: str, judge: DemandModel | None = None
) -> DataSet:
    """Returns the data set with the finished hours that were observed for a model.

    Imported counts and weather win an overlap, and observed shares stay. The hours that `judge`, the current version,
    doubts are left out, and so are ids that have not shown themselves to be stations.
    """
    imported, identity = data.history, Identity.of(data)
    first, end = _first_hour(observations.counted_hours(name, identity), imported), data.system.clock.current_hour()
    announced, observed = observations.finished(name, first, end, identity)
    if not len(observed.counts):
        raise InvalidInputError(f"--with-observations: the service's database holds no observations for {name}")
    if judge and not why_different(judge.identity, identity):
        _forget_doubted_hours(observed, Forecaster(judge, observations.of(judge)))

    stations = with_announced(data.stations, announced) if data.stations else ()
    columns, column_of = tuple(station.station_id for station in stations), column_index(stations)
    parts = [part for part in (imported, observed) if len(part.counts)]
    first, end = min(part.first_hour for part in parts), max(part.end_hour for part in parts)
    check_size(end - first, len(columns))
    history = History.unknown(first, end - first, columns or imported.station_ids)
    fill_unknown(history, imported, column_of)
    fill_unknown(history, observed, column_of)
    shares = in_columns(observed.shares, observed, history, column_of)
    np.copyto(history.between(observed.first_hour, observed.end_hour).shares, shares, where=~np.isnan(shares))
    fill_complete_hours(history, np.full(len(history.station_ids), NEVER))
    history = with_inferred_marked(history, imported, observed, column_of)
    return _without_unproven(replace(data, stations=stations, history=history), len(imported.station_ids))


def _first_hour(counted: Integers, imported: History) -> int:
    """Returns the hour from which observations are read, given those that have counts."""
    first = imported.first_hour if len(imported.counts) or not len(counted) else int(counted[-1])
    for hour in counted[counted < first][::-1].tolist():
        if first - hour > _LONGEST_PAUSE_HOURS:
            break
        first = hour
    return first - _LONGEST_PAUSE_HOURS


def _forget_doubted_hours(observed: History, forecaster: Forecaster) -> None:
    for end in range(observed.end_hour, observed.first_hour, -_HOURS_JUDGED_AT_ONCE):
        for hour, _ in forecaster.doubted_hours(end):
            if hour >= end - _HOURS_JUDGED_AT_ONCE:
                doubted = observed.between(hour, hour + 1)
                doubted.counts[:], doubted.complete[:] = np.nan, 0


def _without_unproven(data: DataSet, imported: int) -> DataSet:
    """Returns the first `imported` stations, and the others that had fully proved themselves by their last trip."""
    history = data.history
    if len(history.station_ids) == imported:
        return data
    has_trips = torch.from_numpy((history.counts[:, imported:] > 0).any(axis=-1))
    never = torch.full((has_trips.size(1),), NEVER)
    status = StationLifecycle(default_settings().screening, never, never)
    activity = status.advance(status.no_activity(len(never)), history.first_hour, has_trips, has_trips)
    proven = status.proof(activity, activity.last_trip + 1) == 1
    kept = [*range(imported), *(imported + proven.nonzero()[:, 0]).tolist()]
    stations = tuple(data.stations[column] for column in kept)
    ids = tuple(station.station_id for station in stations)
    counts, shares = history.counts[:, kept], history.shares[:, kept]
    inferred = None if history.inferred is None else history.inferred[:, kept]
    history = replace(history, station_ids=ids, counts=counts, shares=shares, inferred=inferred)
    return replace(data, stations=stations, history=history)
