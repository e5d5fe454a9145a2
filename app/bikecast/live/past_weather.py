"""Stores a provider's weather for the observed hours that have none, so that past rain is not read as lost demand."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import numpy as np

from bikecast.data.history import Observed
from bikecast.data.weather import WEATHER_COLUMNS, WeatherRow
from bikecast.errors import BikecastError
from bikecast.live.open_meteo import MOST_PAST_DAYS
from bikecast.live.weather_provider import WeatherProvider, is_enough
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import HOURS_BEFORE

_HOURS_A_WRITE = 168
_UNSETTLED_HOURS = 3  # for so long, a provider's "past" is still partly its forecast

StoreWeather = Callable[[DemandModel, Sequence[WeatherRow]], Awaitable[object]]

log = logging.getLogger(__name__)


class _Day(NamedTuple):
    last_change: int
    """Of the observations that decide which of its hours need weather."""
    gaps: frozenset[int]
    """Those hours, until the provider has answered for them."""


class PastWeather:
    """Keeps the past weather of one loaded version filled in. It belongs to the event loop.

    The work is a task of its own, in steps. A request waits for it while it advances, and no longer than the
    provider's `wait` for any one step.
    """

    def __init__(self, observed: Observed, provider: WeatherProvider, store: StoreWeather) -> None:
        # The forecaster is passed to each call and not kept, so that it is freed when its version is replaced.
        self._observed, self._provider, self._store = observed, provider, store
        self._days: dict[int, _Day] = {}
        self._searched_revision: int | None = None
        self._failed_revision: int | None = None
        self._has_gaps = False
        self._unsettled: set[int] = set()
        self._task: asyncio.Task[None] | None = None
        self._last_step = 0.0

    def is_due(self) -> bool:
        """Whether a forecast should call `fill` first. While the database is away, only `maintain` tries it."""
        revision = self._observed.revision
        return revision != self._failed_revision and (self._has_gaps or revision != self._searched_revision)

    async def fill(self, forecaster: Forecaster) -> None:
        """Stores the weather that is lacking, as far as that can be done without a long wait."""
        task = self._start(forecaster, refresh=False)
        while not task.done() and (left := self._last_step + self._provider.timeouts.wait - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=left)

    def maintain(self, forecaster: Forecaster) -> None:
        """Starts to store what is lacking, and the provider's later word on the last few hours."""
        self._start(forecaster, refresh=True)

    def _start(self, forecaster: Forecaster, refresh: bool) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._last_step = time.monotonic()
            self._task = asyncio.create_task(self._run(forecaster, refresh))
        return self._task

    async def _run(self, forecaster: Forecaster, refresh: bool) -> None:
        try:
            if refresh and self._unsettled:
                await self._provide(forecaster.model, self._unsettled)
            while await self._fill_gaps(forecaster):
                pass  # counts may have come meanwhile
            self._failed_revision = None
        except BikecastError as error:
            if self._failed_revision is None:
                log.warning("the provider's past weather for %s is not stored: %s", forecaster.model.name, error)
            self._failed_revision = self._observed.revision

    async def _fill_gaps(self, forecaster: Forecaster) -> bool:
        """Finds and fills the gaps once. Returns whether the observations have changed since the search."""
        if (revision := self._observed.revision) != self._searched_revision:
            self._days = await asyncio.to_thread(self._search, forecaster)
            self._searched_revision = revision
        gaps = {hour for day in self._days.values() for hour in day.gaps}
        self._has_gaps = bool(gaps)
        if gaps:
            if not await self._provide(forecaster.model, gaps):
                return False
            self._days = {first: day._replace(gaps=frozenset()) for first, day in self._days.items()}
            self._has_gaps = False
        return self._observed.revision != revision

    def _search(self, forecaster: Forecaster) -> dict[int, _Day]:
        """Returns the days that a provider can give, by their first hour. Only those that changed are read."""
        today = forecaster.model.system.clock.current_hour() // 24
        days = {}
        for first in range(24 * (today - MOST_PAST_DAYS), 24 * (today + 1), 24):
            last_change = self._observed.last_change(first, first + 24 + HOURS_BEFORE)
            day = self._days.get(first)
            if day is None or day.last_change != last_change:
                day = _Day(last_change, _gaps(forecaster, self._observed, first))
                self._last_step = time.monotonic()
            days[first] = day
        return days

    async def _provide(self, model: DemandModel, hours: set[int]) -> bool:
        """Stores the provider's weather for these hours, the latest first. Returns whether it has answered."""
        rows = await self._provider.rows(model, sorted(hours))
        if rows is None:
            return False
        for end in range(len(rows), 0, -_HOURS_A_WRITE):
            self._last_step = time.monotonic()
            await self._store(model, rows[max(0, end - _HOURS_A_WRITE) : end])
        self._last_step = time.monotonic()
        settled_until = model.system.clock.current_hour() - _UNSETTLED_HOURS
        self._unsettled = {hour for hour in self._unsettled | hours if hour >= settled_until}
        return True


def _gaps(forecaster: Forecaster, observed: Observed, first: int) -> frozenset[int]:
    """Returns a day's hours that lack weather and are counted, or come so shortly before a count as to move it."""
    needed = []
    for hour in range(first, first + 24):
        counted = observed.latest_hour(hour + HOURS_BEFORE + 1)
        if counted is not None and counted >= hour:
            needed.append(hour)
    if not needed:
        return frozenset()
    known = ~np.isnan(forecaster.counts(first, first + 24).weather)
    model, columns = forecaster.model, np.array(WEATHER_COLUMNS)
    return frozenset(hour for hour in needed if not is_enough(model, columns[known[hour - first]].tolist()))
