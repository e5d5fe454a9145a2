"""What a stored demand version was built on, and how two versions score on the same counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import WHOLE_SYSTEM, DataSet, History
from bikecast.data.identity import Identity
from bikecast.data.system import Station, station_index
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.scoring import Comparison, ErrorSums
from bikecast.training.backtest import replay

KEPT_HOURS = 8 * 168  # of its training data, in a version that is not shareable


@dataclass(frozen=True)
class TrainedVersion:
    """A demand model, with what it remembers of its training data."""

    model: DemandModel
    spans: NDArray[np.int64]
    """The first hour and the end of each unbroken run of hours with counts."""
    history: History
    """What is at hand of its training data: for a stored version the last weeks, unknown if it is shareable."""

    @classmethod
    def of(cls, model: DemandModel) -> Self:
        spans = model.metadata.spans
        end = int(spans[-1, 1])
        return cls(model, spans, Forecaster(model).counts(end - KEPT_HOURS, end))

    @property
    def end_hour(self) -> int:
        return int(self.spans[-1, 1])

    @property
    def counted_hours(self) -> int:
        return int(np.diff(self.spans).sum())

    @property
    def real_hours(self) -> int:
        """How many of the counted hours were not only inferred from the stock."""
        return self.counted_hours - int(self.model.manifest["data"].get("inferred_hours", 0))

    @property
    def has_counts(self) -> bool:
        return not np.isnan(self.history.counts).all()

    @property
    def identity(self) -> Identity:
        return Identity(self.model.system, self.model.stations, self.history)

    def has_seen(self, origins: Sequence[int]) -> NDArray[np.bool_]:
        """Returns, for the day from each origin, whether training had any of its counts."""
        first = np.array(origins, np.int64)[:, None]
        return np.asarray(((self.spans[:, 0] < first + 24) & (first < self.spans[:, 1])).any(axis=1))


def daily_errors(models: Sequence[DemandModel], data: DataSet, origins: range) -> list[ErrorSums]:
    """Returns each model's `paired_errors`, summed by day."""
    errors, _ = paired_errors(models, data, origins)
    return [of_model.sum(axis=(1, 2, 3)) for of_model in errors]


def paired_errors(models: Sequence[DemandModel], data: DataSet, origins: range) -> tuple[list[ErrorSums], list[int]]:
    """Returns each model's errors in day-ahead forecasts from `origins`, and their stations' positions in `data`.

    All are scored on the very same counts: of the flows and stations that they share with the data, or of the whole
    system if one has no stations.
    """
    flows = [flow for flow in models[0].flows if all(flow in model.flows for model in models)]
    columns = [columns_in(data.stations, model.stations) for model in models]
    shared = sorted(set.intersection(*(set(own.values()) for own in columns)))
    # A forecast reads some weeks back, and copying years of a large city would take gigabytes.
    data = replace(data, history=data.history.between(origins[0] - 2 * KEPT_HOURS, origins[-1] + 24))

    comparisons = []
    for model, own_columns in zip(models, columns, strict=True):
        replayed = replay(model, _as_known_to(model, data), origins)
        series_of = {column: 1 + position for position, column in own_columns.items()}
        series = [series_of[column] for column in shared] or [0]
        arrays = replayed.actual, replayed.mean, replayed.dispersion, replayed.weekly_mean
        positions = [model.flows.index(flow) for flow in flows]
        comparisons.append(Comparison(*(array[:, :, series][..., positions] for array in arrays)))

    unknown_to_any = np.isnan([comparison.actual for comparison in comparisons]).any(axis=0)
    actual = np.where(unknown_to_any, np.float32("nan"), comparisons[0].actual)
    return [ErrorSums.of(replace(comparison, actual=actual)) for comparison in comparisons], shared


def columns_in(stations: Sequence[Station], wanted: Sequence[Station]) -> dict[int, int]:
    """Returns, by position in `wanted`, where each of them is among `stations` under any of its names."""
    index = station_index(stations)
    columns: dict[int, int] = {}
    for position, station in enumerate(wanted):
        for name in (station.station_id, *station.aliases):
            if name in index:
                columns.setdefault(position, index[name])
    return columns


def _as_known_to(model: DemandModel, data: DataSet) -> DataSet:
    """Returns the data with the model's own stations as its columns."""
    given = data.history
    station_ids = tuple(station.station_id for station in model.stations) or (WHOLE_SYSTEM,)
    if station_ids == given.station_ids:
        return data
    history = History.unknown(given.first_hour, len(given.counts), station_ids)
    history.weather[:] = given.weather
    if model.stations:
        for column, source in columns_in(data.stations, model.stations).items():
            history.counts[:, column], history.shares[:, column] = given.counts[:, source], given.shares[:, source]
    else:
        history.counts[:, 0] = np.where(np.isnan(given.counts).all(axis=1), np.nan, np.nansum(given.counts, axis=1))
    return replace(data, stations=model.stations, history=history)
