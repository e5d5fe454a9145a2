"""Carries a model's state forward as observations come in.

Reading eight weeks of a large city takes too long to do after each observation. So the state is kept at checkpoints,
and only the hours since the last one are read again. It is a cache: a change to an earlier hour changes a checkpoint's
key, and the same counts always give the same state, in whatever order they came.
"""

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from bikecast.data.history import Floats, History, Observed
from bikecast.model.demand.corrections.state import Summary
from bikecast.model.demand.corrections.station_status import NEVER
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.whole import Checkpoint, Past
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE
from bikecast.model.demand.serving.merging import fill_complete_hours, fill_unknown
from bikecast.model.demand.serving.stations import ForecastStations
from bikecast.model.demand.serving.weather_rows import place, weather_table

# Today's two and tomorrow's first, and room for a question about the past or a request with weather of its own.
_CHECKPOINTS_KEPT, _SUMMARIES_KEPT = 5, 4
_HOURS_OF_NOTICE = 12  # how long before tomorrow its first checkpoint is made


class GivenWeather(NamedTuple):
    """A request's rows, which overrule the stored weather."""

    hours: NDArray[np.int64]
    values: Floats

    @classmethod
    def none(cls) -> GivenWeather:
        return cls(np.zeros(0, np.int64), weather_table(()))

    def before(self, hour: int) -> GivenWeather:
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
        bounds = network.state_hours(end)
        key = self._key(stations, bounds[0], end, given)
        with self._advancing:
            if key not in self._summaries:
                latest = self._advance(
                    self._checkpoint(stations, bounds[:-1], given), stations, bounds[-2], end, end, given
                )
                self._summaries[key] = network.summarise(latest, stations.added)
            return self._summaries[key]

    def look_ahead(self, stations: ForecastStations) -> None:
        """Makes tomorrow's first checkpoint if it is due, so that no request waits for eight weeks to be read."""
        if (end := self._observed_until(NEVER)) is None:
            return
        first, settled, *_ = self._model.network.state_hours(end + _HOURS_OF_NOTICE)
        key = self._key(stations, first, settled + HOURS_AFTER, GivenWeather.none())
        if first > self._model.network.state_hours(end)[0] and key not in self._checkpoints:
            checkpoint = self._advance(None, stations, first, settled, settled + HOURS_AFTER, GivenWeather.none())
            with self._advancing:
                self._checkpoints[key] = checkpoint

    def weather(self, first: int, end: int) -> Floats:
        """The stored weather of these hours, as hours x WEATHER_COLUMNS."""
        history = History.unknown(first, end - first, ())
        for source in self._sources(first, end):
            fill_unknown(history, source, {})
        return history.weather

    def _checkpoint(self, stations: ForecastStations, bounds: Sequence[int], given: GivenWeather) -> Checkpoint:
        """The state at the last of `bounds`, from the one before it."""
        *earlier_bounds, end = bounds
        given = given.before(end + HOURS_AFTER)
        key = self._key(stations, bounds[0], end + HOURS_AFTER, given)
        if key not in self._checkpoints:
            earlier = self._checkpoint(stations, earlier_bounds, given) if len(earlier_bounds) > 1 else None
            self._checkpoints[key] = self._advance(earlier, stations, bounds[-2], end, end + HOURS_AFTER, given)
        return self._checkpoints[key]

    def _key(self, stations: ForecastStations, first: int, end: int, given: GivenWeather) -> Hashable:
        """All that the state of these hours depends on. Taken before they are read, it is never newer than they."""
        change = self._observed.last_change(first - HOURS_BEFORE, end) if self._observed else 0
        return stations, end, change, given.hours.tobytes(), given.values.tobytes()

    def _advance(
        self,
        earlier: Checkpoint | None,
        stations: ForecastStations,
        first: int,
        end: int,
        weather_end: int,
        given: GivenWeather,
    ) -> Checkpoint:
        """The state after these hours. The weather from `weather_end` on is taken as unknown."""
        opened = np.minimum(stations.opened, earlier.state.activity.first_trip.numpy() if earlier else NEVER)
        model, counted = self._model, self._history(stations, first, end, opened)
        weather = self.weather(first - HOURS_BEFORE, weather_end)
        weather = np.pad(weather, ((0, end + HOURS_AFTER - weather_end), (0, 0)), constant_values=np.nan)
        place(weather[None], given.values[None], given.hours - (first - HOURS_BEFORE))
        counts, shares = (
            torch.from_numpy(values.take(model.flow_positions, axis=-1)) for values in (counted.counts, counted.shares)
        )
        past = Past(model.hours(first, end - first), model.weather_tensor(weather), counts, shares)
        checkpoint: Checkpoint = model.network.advance(earlier, past, stations.added, stations.spans(first, end))
        return checkpoint

    def _history(self, stations: ForecastStations, first: int, end: int, opened: NDArray[np.int64]) -> History:
        history = History.unknown(first, end - first, stations.columns)
        for source in self._sources(first, end):
            fill_unknown(history, source, stations.column_of)
        fill_complete_hours(history, opened)
        return history

    def _sources(self, first: int, end: int) -> list[History]:
        """The version's own history and the observed one, the more trusted first."""
        observed = self._observed.history(first, end) if self._observed else None
        return [source for source in (self._model.metadata.recent, observed) if source]

    def _observed_until(self, hour: int) -> int | None:
        latest = self._observed.latest_hour(hour) if self._observed else None
        return None if latest is None else latest + 1


def _latest(*hours: int | None) -> int | None:
    return max((hour for hour in hours if hour is not None), default=None)
