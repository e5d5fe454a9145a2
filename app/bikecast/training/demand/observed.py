"""A data set together with what the service was sent."""

from dataclasses import replace

import numpy as np
import torch

from bikecast.data.history import DataSet, History, check_size
from bikecast.data.identity import Identity, why_different
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.model.demand.corrections.station_status import NEVER, StationLifecycle
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.serving.merging import fill_complete_hours, fill_unknown, in_columns
from bikecast.model.demand.serving.stations import column_index, with_announced
from bikecast.model.demand.settings import default_settings

_HOURS_BEFORE_DATA = 366 * 24  # anything older is more likely a mistyped year than history
_HOURS_JUDGED_AT_ONCE = 6 * 168  # of the eight weeks that a model reads, the first two only give the level


def with_observations(
    data: DataSet, observations: Observations, name: str, judge: DemandModel | None = None
) -> DataSet:
    """Returns the data set with the finished hours that were observed for a model.

    Imported counts and weather win an overlap, and observed shares stay. The hours that `judge`, the current version,
    doubts are left out, and so are ids that have not shown themselves to be stations.
    """
    imported, identity = data.history, Identity.of(data)
    first, end = imported.first_hour - _HOURS_BEFORE_DATA, data.system.clock.current_hour()
    announced, observed = observations.finished(name, first, end, identity)
    if not len(observed.counts):
        raise InvalidInputError(f"--with-observations: the service's database holds no observations for {name}")
    if judge and not why_different(judge.identity, identity):
        _forget_doubted_hours(observed, Forecaster(judge, observations.of(judge)))

    stations = with_announced(data.stations, announced) if data.stations else ()
    columns, column_of = tuple(station.station_id for station in stations), column_index(stations)
    first, end = min(imported.first_hour, observed.first_hour), max(imported.end_hour, observed.end_hour)
    check_size(end - first, len(columns))
    history = History.unknown(first, end - first, columns or imported.station_ids)
    fill_unknown(history, imported, column_of)
    fill_unknown(history, observed, column_of)
    shares = in_columns(observed.shares, observed, history, column_of)
    np.copyto(history.between(observed.first_hour, observed.end_hour).shares, shares, where=~np.isnan(shares))
    fill_complete_hours(history, np.full(len(history.station_ids), NEVER))
    return _without_unproven(DataSet(data.system, stations, history), len(imported.station_ids))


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
    history = replace(history, station_ids=ids, counts=history.counts[:, kept], shares=history.shares[:, kept])
    return DataSet(data.system, stations, history)
