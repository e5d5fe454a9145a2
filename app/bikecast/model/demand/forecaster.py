"""A loaded version, and what was observed since, answering requests."""

import threading
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import orjson
from cachetools import LRUCache
from torch import Tensor

from bikecast.data.history import History, Observed
from bikecast.data.system import Station
from bikecast.data.weather import WeatherRow
from bikecast.errors import BikecastError
from bikecast.model import torchscript
from bikecast.model.demand.corrections.station_status import NEVER
from bikecast.model.demand.doubts import Doubt
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import ForecastRequest, WindowRequest
from bikecast.model.demand.serving.batch import BatchResult, BatchWeather
from bikecast.model.demand.serving.recent_counts import GivenWeather, RecentCounts
from bikecast.model.demand.serving.stations import ForecastStations
from bikecast.model.demand.serving.weather_rows import weather_table
from bikecast.model.demand.serving.window import PreparedWindow, doubts_of, prepare_window

_CACHED_CELLS = 2_000_000
_time = itemgetter("time")


class _WindowKey(NamedTuple):
    """All that a prepared window depends on."""

    first: int
    hours: int
    row_hours: tuple[int, ...]
    """The hour of each of the request's rows of weather."""
    earlier_weather: bytes
    revision: int


class PreparedRequest(NamedTuple):
    """A request whose window is at hand, so that answering it takes only a pass of the network."""

    request: ForecastRequest
    window: PreparedWindow
    row_hours: tuple[int, ...]


class Forecaster:
    """Safe to share between threads. Keep one for each loaded version: it remembers what recent counts said."""

    def __init__(self, model: DemandModel, observed: Observed | None = None) -> None:
        self.model, self.observed, self._clock = model, observed, model.system.clock
        self._recent = RecentCounts(model, observed)
        self._stations_at_revision = -1, ForecastStations(model, (), {})
        self._windows: LRUCache[Hashable, PreparedWindow] = LRUCache(_CACHED_CELLS, _cells_held)
        self._row_hours: LRUCache[Hashable, tuple[int, ...]] = LRUCache(64)
        self._lock = threading.Lock()

    def forecast(self, request: ForecastRequest, provided: Sequence[WeatherRow] = ()) -> Forecast:
        """Answers one request. `provided` is a weather provider's rows, for what the request leaves out."""
        with torchscript.running():
            return self.run(request, provided).forecasts(request)[0]

    def prepared(self, request: ForecastRequest) -> PreparedRequest | None:
        """Returns a request as `forecast_batch` takes it, or None if recent counts would have to be read for it."""
        key = self._key(request)
        with self._lock:
            window = self._windows.get(key)
        return PreparedRequest(request, window, key.row_hours) if window else None

    def forecast_batch(self, batch: Sequence[PreparedRequest]) -> list[Forecast | BikecastError]:
        """Answers each request, or gives its error. Those that differ only in their weather share one pass."""
        answers: dict[int, Forecast | BikecastError] = {}
        alike: dict[Hashable, list[int]] = {}
        for position, (request, window, _) in enumerate(batch):
            alike.setdefault((window, request.stations, request.quantiles, request.closures), []).append(position)
        with torchscript.running():
            for positions in alike.values():
                request, window, row_hours = batch[positions[0]]
                weather = BatchWeather.of(self.model, window, row_hours, [batch[n].request for n in positions])
                try:
                    forecasts = BatchResult.of(self.model, window, weather).forecasts(request)
                    answers.update(zip(positions, forecasts, strict=True))
                except BikecastError as error:
                    answers.update(dict.fromkeys(positions, error))
        return [answers[position] for position in range(len(batch))]

    def run(
        self, request: WindowRequest, provided: Sequence[WeatherRow] = (), scales: list[Tensor] | None = None
    ) -> BatchResult:
        """Returns the network's pass for one request. Needs `torchscript.running()`."""
        key = self._key(request)
        window = self._window(key, request)
        weather = BatchWeather.of(self.model, window, key.row_hours, [request])
        if provided:
            weather = weather.completed(self.model, window, self._hours(provided), provided)
        return BatchResult.of(self.model, window, weather, scales)

    def stations(self) -> tuple[Station, ...]:
        """Returns the trained stations, then those that were announced or counted since."""
        return self.forecast_stations().stations

    def forecast_stations(self) -> ForecastStations:
        """Returns the stations with their columns and events. It is the same object until they change."""
        (known_at, stations), revision = self._stations_at_revision, self._revision()
        if self.observed and known_at != revision:
            latest = self.observed.stations(), self.observed.announced_at(), self.observed.events()
            if latest != (stations.observed, stations.announced_at, stations.events):
                stations = ForecastStations(self.model, *latest)
            self._stations_at_revision = revision, stations
        return stations

    def counts(self, first: int, end: int) -> History:
        """Returns what the version holds of these hours, and where it holds nothing, what was observed."""
        return self._recent.history(self.forecast_stations(), first, end)

    def doubted_hours(self, before: int | None = None) -> tuple[Doubt, ...]:
        """Returns the hours that a forecast from `before` (by default, after the latest counts) leaves out."""
        with torchscript.running():
            return tuple(
                doubts_of(self._recent.summary(self.forecast_stations(), before or NEVER, GivenWeather.none()))
            )

    def look_ahead(self) -> None:
        """Does in advance the reading of counts that the first request of tomorrow would wait for."""
        with torchscript.running():
            self._recent.look_ahead(self.forecast_stations())

    def cells(self, request: WindowRequest) -> int:
        """Returns the work of a forecast, in hours x series. Every station is worked out, however few are asked for."""
        return request.hours * (1 + len(self._stations_at_revision[1].stations))

    def _revision(self) -> int:
        return self.observed.revision if self.observed else 0

    def _key(self, request: WindowRequest) -> _WindowKey:
        first = self._clock.current_hour() if request.start is None else self._clock.hour(request.start, "start")
        row_hours, earlier = self._hours(request.weather), b""
        if row_hours and min(row_hours) < first:
            earlier = weather_table(request.weather)[np.array(row_hours) < first].tobytes()
        return _WindowKey(first, request.hours, row_hours, earlier, self._revision())

    def _hours(self, rows: Sequence[WeatherRow]) -> tuple[int, ...]:
        # Keyed by their text: equal datetimes may differ in their fold, and hashing those with an offset is slow.
        times = list(map(_time, rows))
        return self._cached(self._row_hours, orjson.dumps(times, default=str), lambda: self._hours_of(times))

    def _hours_of(self, times: Sequence[datetime]) -> tuple[int, ...]:
        return tuple(self._clock.hour(time, f"weather.{row}.time") for row, time in enumerate(times))

    def _window(self, key: _WindowKey, request: WindowRequest) -> PreparedWindow:
        def prepare() -> PreparedWindow:
            given = GivenWeather(np.array(key.row_hours, np.int64), weather_table(request.weather))
            return prepare_window(self.model, self._recent, self.forecast_stations(), key.first, key.hours, given)

        return self._cached(self._windows, key, prepare)

    def _cached[Value](self, cache: LRUCache[Hashable, Value], key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            value = cache.get(key)
        if value is None:
            value = make()
            with self._lock:
                cache[key] = value
        return value


def _cells_held(window: PreparedWindow) -> int:
    """Returns about how many numbers a window holds, but never so many that it could not be kept."""
    cells = window.features.station_factors.numel() * (2 if window.schedule.crowd is None else 4)
    cells += window.closing.pull.numel() + window.closing.available.numel() if window.closing else 0
    return min(cells + 50 * len(window.times) + 5000, _CACHED_CELLS)
