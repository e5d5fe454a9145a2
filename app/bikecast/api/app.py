"""The application factory."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from cachetools import TTLCache, cached
from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from bikecast.api import dashboard
from bikecast.api.access import Access
from bikecast.api.gate import Gate
from bikecast.api.logs import RequestLog
from bikecast.api.openapi import describe
from bikecast.api.problems import problem_response
from bikecast.api.router import Job
from bikecast.api.routes import counts, forecast, inspection, models, observations, operations, rebalance
from bikecast.api.service import Service
from bikecast.errors import BikecastError
from bikecast.settings import Settings

ROUTERS = (
    forecast.router,
    observations.router,
    counts.router,
    rebalance.router,
    inspection.router,
    models.router,
)
DESCRIPTION = (
    "Hourly demand forecasts and stock advice for bike-share dispatch. Times are ISO 8601; one with no offset is the "
    "system's local time. Errors are RFC 9457 problem documents."
)
EXAMPLES_SECONDS = 600
OBJECTS_BETWEEN_COLLECTIONS = 20_000

log = logging.getLogger(__name__)


def create_app(settings: Settings, host: str) -> ASGIApp:
    """`host` is the address that the server is bound to, which decides whether writes need a key."""
    service, access, request_log = Service(settings), Access(settings, host), RequestLog()
    routes = [route for router in ROUTERS for route in router.routes]

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await service.loads.run(service.registry.refresh)
        gc.freeze()  # a collection that walked through torch and the models would stall every request
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        jobs = [asyncio.create_task(_repeat(job, service)) for router in ROUTERS for job in router.jobs]
        with request_log.writing():
            yield
        for job in jobs:
            job.cancel()
        service.observations.close()

    app = FastAPIOffline(
        title="bikecast",
        version=version("bikecast"),
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _problem, BikecastError: _problem},
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    app.state.service = service
    app.include_router(models.listing)
    app.include_router(operations.router)
    dashboard.mount(app)
    documents: TTLCache[tuple[str, ...], dict[str, Any]] = TTLCache(1, EXAMPLES_SECONDS)

    @cached(documents, key=lambda: tuple(service.registry.current))
    def openapi() -> dict[str, Any]:
        return describe(app, routes, access, [served.model for _, served in sorted(service.registry.current.items())])

    app.openapi = openapi  # type: ignore[method-assign]
    return Gate(app, routes, service, access, request_log)


async def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 404:
        error = HTTPException(404, "no such route; /docs lists them")
    return problem_response(error, request.scope["request_id"])


async def _repeat(job: Job, service: Service) -> None:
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
