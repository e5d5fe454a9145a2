"""What one worker holds for as long as it runs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bikecast.api import limits
from bikecast.api.access import Access
from bikecast.api.answers import JsonResponse
from bikecast.api.batching import Batcher
from bikecast.api.bodies import BodyReader
from bikecast.api.logs import RequestLog
from bikecast.api.metrics import Metrics
from bikecast.api.queues import WorkQueue
from bikecast.api.registry import Registry
from bikecast.api.workers import WriteStamp
from bikecast.errors import UnavailableError
from bikecast.live.observations import Observations
from bikecast.live.observations.database import Database
from bikecast.settings import Settings
from bikecast.store.store import Store

CATCH_UP_SECONDS = 5  # a worker's first read also loads the database's library


class Service:
    """The models, the observations and the threads that a worker's routes and jobs share."""

    def __init__(self, settings: Settings, host: str) -> None:
        self.settings = settings
        self.access = Access(settings, host)
        self.metrics = Metrics()
        self.request_log = RequestLog()
        self.observations = Observations(settings.database)
        self.writes_seen = WriteStamp()
        self.registry = Registry(Store(settings.store), self.observations.of)
        self.bodies = BodyReader()
        self.batcher = Batcher()
        # Separate queues, so that a small forecast waits neither for a whole city nor for the database.
        self.small = WorkQueue("small requests", limits.QUEUED_SMALL)
        self.large = WorkQueue("large requests", limits.QUEUED_LARGE)
        self.writes = WorkQueue("writes", limits.QUEUED_SMALL)
        self.loads = WorkQueue("loads of a version", limits.QUEUED_SMALL)
        self.scrapes = WorkQueue("scrapes", limits.QUEUED_LARGE)
        self._refreshes = WorkQueue("reads of the database", limits.QUEUED_SMALL)
        self._parts: dict[Callable[[Service], Any], Any] = {}

    async def answer(self, work: Callable[[], object], cells: int = limits.CELLS) -> JsonResponse:
        """Makes a document and writes its JSON in a thread. `cells`, in hours x series, chooses the queue."""
        queue = self.small if cells <= limits.SMALL_CELLS else self.large
        return await queue.run(lambda: JsonResponse(work()))

    async def write[Written](self, work: Callable[[], Written], dry_run: bool) -> Written:
        """Runs a request's change of the database. In a dry run it is checked and answered, and then rolled back."""

        def rehearse() -> Written:
            with Database.dry_run():
                return work()

        written = await self.writes.run(rehearse if dry_run else work)
        if not dry_run:
            self.writes_seen.change()
        return written

    def part[Part](self, make: Callable[[Service], Part]) -> Part:
        """Returns what a route module keeps between requests. It is made on first use, once for this service."""
        if make not in self._parts:
            self._parts[make] = make(self)
        part: Part = self._parts[make]
        return part

    async def read_observations(self) -> None:
        """Reads what other workers and replicas have stored."""
        await self._refreshes.run(self._read_observations)

    async def catch_up(self) -> None:
        """Reads what another worker has just stored, if the database gives it quickly."""
        with suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await self._refreshes.run(self._read_if_behind)

    def _read_if_behind(self) -> None:
        if self.writes_seen.is_behind():
            self._read_observations()

    def _read_observations(self) -> None:
        with self.writes_seen.catching_up():
            self.observations.refresh()
