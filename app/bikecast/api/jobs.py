"""Background jobs, which a router runs for as long as its worker lives."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from fastapi import FastAPI
from starlette.types import Lifespan

from bikecast.api.service import Service
from bikecast.errors import BikecastError

log = logging.getLogger(__name__)


class Job(NamedTuple):
    """Work that runs at the start, and then again with a pause of `seconds` between runs."""

    work: Callable[[Service], Awaitable[None]]
    seconds: float


def background_jobs(*jobs: Job) -> Lifespan[FastAPI]:
    """Returns a router's lifespan that runs these jobs in each worker."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(_repeat(job, app.state.service)) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    return lifespan


async def _repeat(job: Job, service: Service) -> None:
    """Runs a job for ever. A failure is logged once, however often it recurs."""
    last_failure = None
    while True:
        try:
            await job.work(service)
            if last_failure is not None:
                log.info("%s works again", job.work.__name__)
            last_failure = None
        except Exception as error:
            if str(error) != last_failure:
                log.warning("%s: %s", job.work.__name__, error, exc_info=not isinstance(error, BikecastError))
            last_failure = str(error)
        await asyncio.sleep(job.seconds)
