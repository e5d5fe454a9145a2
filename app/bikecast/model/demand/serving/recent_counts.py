"""Carries a model's state forward as observations come in.

Reading eight weeks of a large city takes too long to do after each observation. So the state of the settled hours is
kept, and only the last days are read again. It is a cache: a change to a settled hour changes its key, and the same
counts always give the same state, in whatever order they came.
"""

import threading
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from bikecast.data.history import Floats, History, Observed
from bikecast.model.demand.corrections.state import Summary
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.whole import Checkpoint, Past
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE
from bikecast.model.demand.serving.merging import fill_complete_hours, fill_unknown
from bikecast.model.demand.serving.stations import ForecastStations
from bikecast.model.demand.serving.weather_rows import place

# The present, and room for a question about the past or a request with weather of its own.
_CHECKPOINTS_KEPT, _SUMMARIES_KEPT = 2, 4


class GivenWeather(NamedTuple):
    """A request's rows, which overrule the stored weather."""

    hours: NDArray[np.int64]
    values: Floats

    def before(self, hour: int) -> "GivenWeather":
        return GivenWeather(self.hours[self.hours < hour], self.values[self.hours < hour])


class RecentCounts:
    """The counts that a version holds, and those that were observed. Safe to share between threads."""

    def __init__(self, model: DemandModel, observed: Observed | None) -> None:
        self._model, self._observed = model, observed
        self._checkpoints: LRUCache[Hashable, Checkpoint] = LRUCache(_CHECKPOINTS_KEPT)
        self._summaries: LRUCache[Hashable, Summary] = LRUCache(_SUMMARIES_KEPT)
        self._advancing = threading.Lock()

    def counted_until(self, hour: int) -> int | None:
        """The end of the latest counts from before `hour`, also of those that were only trained on."""
        return _latest(self._model.metadata.counted_until(hour), self._observed_until(hour))

    def history(self, stations: ForecastStations, first: int, end: int) -> History:
        """What is known of these hours. The version's own counts win, so retraining on clean data cures a bad feed."""
        return self._history(stations, first, end, stations.opened)

    def summary(self, stations: ForecastStations, hour: int, given: GivenWeather) -> Summary | None:
        """What the counts from before `hour` say, or None if there are none. Needs `torchscript.running()`."""
        kept, trained = self._model.metadata.recent, self._model.metadata.counted_until(hour)
        trained = trained if kept and trained and trained > kept.first_hour else None
        if (end := _latest(trained, self._observed_until(hour))) is None:
            return None
        network, given = self._model.network, given.before(end)
        first, settled = network.state_hours(end)
        key = self._key(stations, first, end, given)
        with self._advancing:
            if key not in self._summaries:
                checkpoint = self._checkpoint(stations, first, settled, given.before(settled + HOURS_AFTER))
                opened = np.minimum(stations.opened, checkpoint.state.activity.first_trip.numpy())
                last_days = self._past(stations, settled, end, end, given, opened)
                latest = network.advance(checkpoint, last_days, stations.added)
                self._summaries[key] = network.summarise(latest, stations.added)
            return self._summaries[key]

    def _checkpoint(self, stations: ForecastStations, first: int, settled: int, given: GivenWeather) -> Checkpoint:
        key = self._key(stations, first, settled + HOURS_AFTER, given)
        if key not in self._checkpoints:
            past = self._past(stations, first, settled, settled + HOURS_AFTER, given, stations.opened)
            self._checkpoints[key] = self._model.network.advance(None, past, stations.added)
        return self._checkpoints[key]

    def _key(self, stations: ForecastStations, first: int, end: int, given: GivenWeather) -> Hashable:
        """All that the state of these hours depends on. Taken before they are read, it is never newer than they."""
        change = self._observed.last_change(first - HOURS_BEFORE, end) if self._observed else 0
        return stations, end, change, given.hours.tobytes(), given.values.tobytes()

    def _past(
        self,
        stations: ForecastStations,
        first: int,
        end: int,
        weather_end: int,
        given: GivenWeather,
        opened: NDArray[np.int64],
    ) -> Past:
        """The network's input for these hours. The weather from `weather_end` on is taken as unknown."""
        model, history = self._model, self._history(stations, first - HOURS_BEFORE, weather_end, opened)
        weather = np.pad(history.weather, ((0, end + HOURS_AFTER - weather_end), (0, 0)), constant_values=np.nan)
        place(weather[None], given.values[None], given.hours - history.first_hour)
        counted = history.between(first, end)
        counts, shares = (
            torch.from_numpy(values.take(model.flow_positions, axis=-1)) for values in (counted.counts, counted.shares)
        )
        return Past(model.hours(first, end - first), model.weather_tensor(weather), counts, shares)

    def _history(self, stations: ForecastStations, first: int, end: int, opened: NDArray[np.int64]) -> History:
        history = History.unknown(first, end - first, stations.columns)
        for source in (self._model.metadata.recent, self._observed and self._observed.history(first, end)):
            if source:
                fill_unknown(history, source, stations.column_of)
        fill_complete_hours(history, opened)
        return history

    def _observed_until(self, hour: int) -> int | None:
        latest = self._observed.latest_hour(hour) if self._observed else None
        return None if latest is None else latest + 1


def _latest(*hours: int | None) -> int | None:
    return max((hour for hour in hours if hour is not None), default=None)
