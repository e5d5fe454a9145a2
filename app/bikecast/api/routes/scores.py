"""How the service's forecasts compare with what was then counted, and the jobs that keep those forecasts."""

import asyncio
import logging
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Annotated

from cachetools import LRUCache
from fastapi import Query, Response

from bikecast.api import limits
from bikecast.api.dependencies import DemandPredictor, TheService
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.queues import WorkQueue
from bikecast.api.routes.feeds import Feeds
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.clock import HOUR_SECONDS
from bikecast.errors import BikecastError
from bikecast.live.scores import expected_weather, recording
from bikecast.live.scores.answer import Scores
from bikecast.live.scores.archive import KEPT_DAYS
from bikecast.live.scores.days import Day, has_observed_counts, is_live, last_observed_day, observed_until
from bikecast.live.scores.scorecard import read_scores, scored_days
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest, WindowRequest

RECORD_SECONDS, RETRY_SECONDS = 10, 120
PROVIDER_SECONDS = 5
NOTE_WAIT_SECONDS = 0.5
_TASKS_REMEMBERED = 1024

log = logging.getLogger(__name__)


class Scorekeeper:
    """One worker's part in keeping the day-ahead forecasts. No failure here fails the request that caused it."""

    def __init__(self, service: Service) -> None:
        self._service, self._observations = service, service.observations
        self._queue = WorkQueue("day-ahead forecasts", limits.QUEUED_SMALL)
        # What this worker has seen to, so that most requests cost one look-up.
        self._done: LRUCache[Hashable, bool] = LRUCache(_TASKS_REMEMBERED)
        self._pause = RECORD_SECONDS

    async def note_request(self, forecaster: Forecaster, request: WindowRequest) -> None:
        """Takes the weather of an answered request as what was expected for the next day."""
        if not request.weather:
            return
        now = int(time.time() // HOUR_SECONDS)
        latest = observed_until(forecaster, now + 1)
        task = forecaster.model.name, request.start, request.hours, now, latest
        if task in self._done or expected_weather.is_what_if(request):
            return
        self._done[task] = True
        note = partial(expected_weather.note_given, self._observations, forecaster, request)
        # In a replay, the day's counts may go to another worker next. But a slow database must not hold the answer.
        with suppress(TimeoutError, BikecastError):
            await asyncio.wait_for(asyncio.shield(self._queue.run(note)), NOTE_WAIT_SECONDS)

    async def note_provider(self, forecaster: Forecaster) -> None:
        """Stores the provider's forecast once an hour, so that it is there even if the server is down at midnight."""
        model = forecaster.model
        task = model.name, model.system.clock.current_hour()
        if task in self._done or not is_live(forecaster):
            return
        request = ForecastRequest(hours=expected_weather.LOOK_AHEAD_HOURS)
        if rows := await self._service.part(Feeds).weather(forecaster, request):
            await self._queue.run(partial(expected_weather.note_provided, self._observations, model, rows))
            self._done[task] = True

    async def record_newest_day(self, name: str) -> None:
        """Keeps the forecast of the day whose counts have just begun, before a correction or version can follow."""
        forecaster = self._service.registry.forecasters().get(name)
        if forecaster is None or (day := last_observed_day(forecaster)) is None or (name, day) in self._done:
            return
        try:
            await self.record(forecaster, [day])
            self._done[name, day] = True
        except BikecastError as error:
            log.warning("the forecast of %s for %s is not kept yet: %s", name, day.date, error)

    async def record_due_days(self) -> None:
        """Keeps today's forecasts, and catches up on missed days one at a time, so that requests hardly feel it."""
        await asyncio.sleep(self._pause)  # first, so that after a start the provider has had time to answer
        self._pause = RETRY_SECONDS  # stays if the database fails: each try works out a whole forecast
        forecasters = self._service.registry.forecasters().values()
        await asyncio.gather(*(self.record(one, recording.days_to_record(one), most=1) for one in forecasters))
        self._pause = RECORD_SECONDS

    async def record(self, forecaster: Forecaster, days: Sequence[Day], most: int | None = None) -> None:
        """Keeps forecasts for the first `most` of these days that lack one. Other work may come between two days."""
        missing = await self._queue.run(partial(recording.unrecorded, self._observations, forecaster, days))
        for day in missing[:most]:
            await self._queue.run(partial(recording.record, self._observations, forecaster, [day]))


async def keep_the_providers_weather(service: Service) -> None:
    if service.settings.weather_url:
        for forecaster in service.registry.forecasters().values():
            await service.part(Scorekeeper).note_provider(forecaster)


async def keep_day_ahead_forecasts(service: Service) -> None:
    await service.part(Scorekeeper).record_due_days()


router = model_router(
    lifespan=background_jobs(Job(keep_the_providers_weather, PROVIDER_SECONDS), Job(keep_day_ahead_forecasts, 0))
)


@router.get("/scores", response_model=Scores)
async def scores(
    predictor: DemandPredictor,
    service: TheService,
    days: Annotated[int, Query(ge=1, le=KEPT_DAYS)] = 7,
    last_day: Annotated[date | None, Query(description="Default: the day of the latest observed counts.")] = None,
) -> Response:
    """Score the day-ahead forecasts of the last days.

    Each day's forecast is kept as it stood when the day began, and is compared with the counts as they are now,
    beside the mean of the same hour in the four weeks before.
    """
    # The record is that of the versions that were current, so a pinned one changes nothing.
    forecaster = service.registry.forecasters().get(predictor.name, predictor.forecaster)
    counted = [day for day in scored_days(forecaster, days, last_day) if has_observed_counts(forecaster, day)]
    with suppress(BikecastError):  # a database that cannot be written still has its scores
        await service.part(Scorekeeper).record(forecaster, counted)
    return await service.answer(partial(read_scores, service.observations, forecaster, days, last_day))
