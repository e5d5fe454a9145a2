"""Replays the last days of a data set as a dispatch system would have met them, through the serving code."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bikecast.data.events import Event
from bikecast.data.history import DataSet, History
from bikecast.data.hourly_weather import Weather
from bikecast.data.system import Station
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.scoring import WEEKLY_MEAN_HOURS, Comparison, compare, weekly_mean
from bikecast.progress import Progress, ignore_progress


@dataclass(frozen=True)
class Replayed(Comparison):
    """Forecasts from several origins. Arrays are origins x hours x series x flows."""

    origins: NDArray[np.int64]


class ObservedHistory:
    """A data set's history as an `Observed`. It holds the future too, which a forecast does not ask for."""

    revision = 0

    def __init__(self, history: History, events: tuple[Event, ...] = ()) -> None:
        self._history, self._events = history, events
        self._counted = np.flatnonzero(~np.isnan(history.counts).all(axis=(1, 2))) + history.first_hour

    def stations(self) -> tuple[Station, ...]:
        return ()

    def announced_at(self) -> dict[str, int]:
        return {}

    def events(self) -> tuple[Event, ...]:
        return self._events

    def last_change(self, first: int, end: int) -> int:
        return 0

    def latest_hour(self, before: int) -> int | None:
        earlier = self._counted[self._counted < before]
        return int(earlier[-1]) if len(earlier) else None

    def history(self, first: int, end: int) -> History:
        return self._history.between(first, end)


def until(data: DataSet, hour: int) -> DataSet:
    """Returns the data set without the hours from `hour` on."""
    return replace(data, history=data.history.between(data.history.first_hour, hour))


def replay(
    model: DemandModel,
    data: DataSet,
    origins: range,
    hours: int = 24,
    with_weather: bool = True,
    progress: Progress = ignore_progress,
    live: bool = True,
) -> Replayed:
    """Forecasts from each origin, given the weather that then happened and, if `live`, the counts before it."""
    history, clock, flows = data.history, data.system.clock, model.flow_positions
    forecaster, comparisons = Forecaster(model, ObservedHistory(history, data.events) if live else None), []
    for number, origin in enumerate(origins):
        ahead = history.exactly(origin, origin + hours)
        happened = Weather.of(np.arange(origin, origin + hours), ahead.weather)
        weather = tuple(happened.rows(clock, origin, origin + hours)) if with_weather else ()
        request = ForecastRequest(start=clock.time(origin), hours=hours, weather=weather, quantiles=())
        baseline = weekly_mean(history.exactly(origin - WEEKLY_MEAN_HOURS, origin), hours, flows)
        comparisons.append(compare(ahead, flows, *forecaster.forecast(request).series, baseline))
        progress((number + 1) / len(origins))
    arrays = {name: np.array([vars(one)[name] for one in comparisons], np.float32) for name in vars(comparisons[0])}
    return Replayed(**arrays, origins=np.array(origins))
