"""The Python API: a loaded version, and what was observed since, answering requests."""

import threading
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np
import orjson
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats, History, Observed
from bikecast.data.system import Station
from bikecast.data.weather import WeatherRow
from bikecast.errors import BikecastError
from bikecast.model import torchscript
from bikecast.model.demand.batch import Batch, add_provided
from bikecast.model.demand.doubts import Doubt
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.outages import Mask
from bikecast.model.demand.outlook import Outlook, outlook
from bikecast.model.demand.recent import RECENT_HOURS, Recent, summarise
from bikecast.model.demand.request import ForecastRequest, WindowRequest
from bikecast.model.demand.roster import Roster, fill_complete_hours, overlay
from bikecast.model.demand.weather import HOURS_BEFORE, place, weather_table

_CACHED_CELLS = 2_000_000
_time = itemgetter("time")
Value = TypeVar("Value")


class _Window(NamedTuple):
    """A request's hours, and what else decides its outlook."""

    first: int
    hours: int
    row_hours: tuple[int, ...]
    earlier_weather: bytes
    revision: int


class Forecaster:
    """Safe to share between threads. Keep one for each loaded version: it remembers what recent counts said."""

    def __init__(self, model: DemandModel, observed: Observed | None = None) -> None:
        self.model, self.observed, self._clock = model, observed, model.system.clock
        self._latest_roster = -1, Roster(model.facts, ())
        self._recents: LRUCache[Hashable, Recent] = LRUCache(4)
        self._outlooks: LRUCache[Hashable, Outlook] = LRUCache(
            _CACHED_CELLS, lambda kept: min(kept.factors.numel() + 50 * len(kept.times) + 5000, _CACHED_CELLS)
        )
        self._row_hours: LRUCache[Hashable, tuple[int, ...]] = LRUCache(64)
        self._lock = threading.Lock()

    def stations(self) -> tuple[Station, ...]:
        return self.roster().stations

    def forecast(self, request: ForecastRequest, provided: Sequence[WeatherRow] = ()) -> Forecast:
        """`provided` is a weather provider's, for the hours that the request leaves out."""
        with torchscript.running():
            batch, from_provider = self.batch(request, provided)
            return batch.forecasts(request, from_provider)[0]

    def forecast_many(self, requests: Sequence[ForecastRequest]) -> list[Forecast | BikecastError]:
        """Requests that differ only in their weather share one pass of the network."""
        answers: dict[int, Forecast | BikecastError] = {}
        alike: dict[tuple[_Window, Hashable], list[int]] = {}
        for position, request in enumerate(requests):
            try:
                key = self._window(request), (request.stations, request.quantiles, request.closures)
                alike.setdefault(key, []).append(position)
            except BikecastError as error:
                answers[position] = error
        with torchscript.running():
            for (window, _), positions in alike.items():
                group = [requests[position] for position in positions]
                try:
                    batch = Batch.of(self.model, *self._outlook_and_weather(window, group))
                    answers.update(zip(positions, batch.forecasts(group[0]), strict=True))
                except BikecastError as error:
                    answers.update(dict.fromkeys(positions, error))
        return [answers[position] for position in range(len(requests))]

    def batch(
        self, request: WindowRequest, provided: Sequence[WeatherRow] = (), scales: list[Tensor] | None = None
    ) -> tuple[Batch, Mask | None]:
        """The network's pass for one request, and the hours taken from `provided`. Needs `torchscript.running()`."""
        window = self._window(request)
        ahead, weather = self._outlook_and_weather(window, [request])
        from_provider = None
        if provided:
            offered = np.full_like(weather, np.nan)
            place(offered, weather_table(provided)[None], self._offsets(self._hours(provided), window.first))
            from_provider = add_provided(self.model, weather, offered)
        return Batch.of(self.model, ahead, weather, scales), from_provider

    def cells(self, request: WindowRequest) -> int:
        """The work of a forecast, in hours x series. Every station is worked out, however few are asked for."""
        return request.hours * (1 + len(self._latest_roster[1].stations))

    def is_prepared(self, request: WindowRequest) -> bool:
        """False if answering means reading recent counts, which takes milliseconds at the least."""
        try:
            return self._window(request) in self._outlooks
        except BikecastError:
            return True

    def counts(self, first: int, end: int) -> History:
        """What the version holds of these hours, with what was observed written over it."""
        return self._history(self.roster(), first, end)

    def doubted_hours(self, before: int | None = None) -> tuple[Doubt, ...]:
        """The hours that a forecast from `before` (by default, after the latest counts) leaves out."""
        return ()

    def _history(self, roster: Roster, first: int, end: int) -> History:
        history = History.unknown(first, end - first, roster.columns)
        for known in (self.model.facts.recent, self.observed and self.observed.history(first, end)):
            if known:
                overlay(history, known, roster.positions)
        fill_complete_hours(history, roster.opened)
        return history

    def _revision(self) -> int:
        return self.observed.revision if self.observed else 0

    def roster(self) -> Roster:
        (known_at, roster), revision = self._latest_roster, self._revision()
        if known_at != revision:
            if (announced := self.observed.stations() if self.observed else ()) != roster.announced:
                roster = Roster(self.model.facts, announced)
            self._latest_roster = revision, roster
        return roster

    def _hours(self, rows: Sequence[WeatherRow]) -> tuple[int, ...]:
        # Keyed by their text: equal datetimes may differ in their fold, and hashing those with an offset is slow.
        times = list(map(_time, rows))
        return self._cached(self._row_hours, orjson.dumps(times, default=str), lambda: self._hours_of(times))

    def _hours_of(self, times: Sequence[datetime]) -> tuple[int, ...]:
        return tuple(self._clock.hour(time, f"weather.{row}.time") for row, time in enumerate(times))

    @staticmethod
    def _offsets(row_hours: tuple[int, ...], first: int) -> NDArray[np.int64]:
        return np.array(row_hours, np.int64) - (first - HOURS_BEFORE)

    def _window(self, request: WindowRequest) -> _Window:
        first = self._clock.current_hour() if request.start is None else self._clock.hour(request.start, "start")
        row_hours, earlier = self._hours(request.weather), b""
        if row_hours and min(row_hours) < first:
            earlier = weather_table(request.weather)[np.array(row_hours) < first].tobytes()
        return _Window(first, request.hours, row_hours, earlier, self._revision())

    def _outlook_and_weather(self, window: _Window, requests: Sequence[WindowRequest]) -> tuple[Outlook, Floats]:
        table = weather_table([row for request in requests for row in request.weather])
        table = table.reshape(len(requests), len(window.row_hours), table.shape[-1])
        ahead = self._cached(self._outlooks, window, lambda: self._outlook(window, table[:1]))
        weather = ahead.weather.repeat(len(requests), axis=0)
        place(weather, table, self._offsets(window.row_hours, window.first))
        return ahead, weather

    def _outlook(self, window: _Window, table: Floats) -> Outlook:
        facts, roster, first = self.model.facts, self.roster(), window.first
        trained = facts.counted_until(first)
        latest = self.observed.latest_hour(first) if self.observed else None
        observed = None if latest is None else latest + 1
        kept = trained if trained and facts.recent and trained > facts.recent.first_hour else None
        recent = None
        if end := max(filter(None, (kept, observed)), default=None):
            row_hours = np.array(window.row_hours, np.int64)
            rows = table[:, row_hours < end]

            def read() -> Recent:
                history = self._history(roster, end - RECENT_HOURS - HOURS_BEFORE, end)
                place(history.weather[None], rows, row_hours[row_hours < end] - history.first_hour)
                return summarise(self.model, roster, history)

            key = end, window.revision, roster, row_hours[row_hours < end].tobytes(), rows.tobytes()
            recent = self._cached(self._recents, key, read)
        until = max(filter(None, (trained, observed)), default=None)
        before = self._history(roster, first - HOURS_BEFORE, first).weather
        return outlook(self.model, roster, recent, until, first, window.hours, before)

    def _cached(self, cache: "LRUCache[Hashable, Value]", key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            value = cache.get(key)
        if value is None:
            value = make()
            with self._lock:
                cache[key] = value
        return value
