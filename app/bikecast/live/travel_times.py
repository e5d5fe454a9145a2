"""An operator's matrix of driving times, kept in the database once for each model."""

import hashlib
import json

import numpy as np
from sqlalchemy import Column, LargeBinary, MetaData, Table, Text, select

from bikecast.data.system import station_index
from bikecast.dispatch.plans.travel import TravelTimes
from bikecast.errors import InvalidInputError, UnavailableError
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel

TRAVEL_TIMES = Table(
    "bikecast_travel_times",
    MetaData(),
    Column("model", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("station_ids", Text, nullable=False),  # a JSON list
    Column("minutes", LargeBinary, nullable=False),  # row by row, as little-endian float32
)


class StoredTravelTimes:
    """Reads a matrix only when it has changed. While the database is away, the last one read still serves."""

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self._last_read: dict[str, tuple[str | None, TravelTimes | None]] = {}

    def read(self, model: DemandModel) -> TravelTimes | None:
        """Returns a model's matrix, or None if it has none."""
        try:
            self._last_read[model.name] = self._read(model)
        except UnavailableError:
            if model.name not in self._last_read:
                raise
        return self._last_read[model.name][1]

    def write(self, forecaster: Forecaster, times: TravelTimes) -> list[str]:
        """Replaces a model's matrix. Returns the ids in it that are no station of the model, such as a depot's."""
        known = station_index(forecaster.stations())
        others = [name for name in times.station_ids if name not in known]
        columns = [known[name] for name in times.station_ids if name in known]
        if not columns:
            example = forecaster.stations()[0].station_id
            raise InvalidInputError(f"none of these is a station of the model, such as {example!r}", "station_ids")
        if len(set(columns)) < len(columns):
            raise InvalidInputError("two of these name the same station", "station_ids")
        station_ids, minutes = json.dumps(times.station_ids), times.minutes.astype("<f4").tobytes()
        digest = hashlib.sha256(station_ids.encode() + minutes).hexdigest()
        with self._observations.writing(forecaster.model, TRAVEL_TIMES) as scope:
            scope.connection.execute(TRAVEL_TIMES.delete().filter_by(model=scope.key))
            row = {"model": scope.key, "digest": digest, "station_ids": station_ids, "minutes": minutes}
            scope.connection.execute(TRAVEL_TIMES.insert(), row)
        return others

    def delete(self, model: DemandModel) -> None:
        """Removes a model's matrix, if it has one."""
        with self._observations.writing(model, TRAVEL_TIMES) as scope:
            scope.connection.execute(TRAVEL_TIMES.delete().filter_by(model=scope.key))

    def _read(self, model: DemandModel) -> tuple[str | None, TravelTimes | None]:
        with self._observations.reading(model, TRAVEL_TIMES) as scope:
            digest = scope and scope.connection.scalar(select(TRAVEL_TIMES.c.digest).filter_by(model=scope.key))
            if not (scope and digest):
                return None, None
            if (last := self._last_read.get(model.name)) and last[0] == digest:
                return last
            row = scope.connection.execute(select(TRAVEL_TIMES).filter_by(model=scope.key)).one()
        station_ids = tuple(json.loads(row.station_ids))
        return row.digest, TravelTimes(station_ids, np.frombuffer(row.minutes, "<f4").reshape(len(station_ids), -1))
