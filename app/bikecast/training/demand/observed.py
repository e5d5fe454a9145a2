"""A data set together with what the service was sent."""

import numpy as np

from bikecast.data.history import DataSet, History, check_size
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.model.demand.roster import fill_complete_hours, overlay, positions, with_announced
from bikecast.model.demand.stored import NEVER

_HOURS_BEFORE_DATA = 366 * 24  # anything older is more likely a mistyped year than history


def with_observations(data: DataSet, observations: Observations, name: str) -> DataSet:
    """Imported counts and weather win an overlap; observed shares stay."""
    imported = data.history
    announced, observed = observations.finished(
        name, imported.first_hour - _HOURS_BEFORE_DATA, data.system.clock.current_hour()
    )
    if not len(observed.counts):
        raise InvalidInputError(f"--with-observations: the service's database holds no observations for {name}")
    stations = with_announced(data.stations, announced) if data.stations else ()
    columns = tuple(station.station_id for station in stations) or imported.station_ids
    first, end = min(imported.first_hour, observed.first_hour), max(imported.end_hour, observed.end_hour)
    check_size(end - first, len(columns))
    history = History.unknown(first, end - first, columns)
    column_of = positions(stations)
    overlay(history, imported, column_of)
    overlay(history, observed, column_of, keep_counts=True)
    fill_complete_hours(history, np.full(len(columns), NEVER))
    return DataSet(data.system, stations, history)
