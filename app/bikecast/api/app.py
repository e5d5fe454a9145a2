"""The application factory."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from cachetools import TTLCache, cached
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from bikecast.api import dashboard
from bikecast.api.middleware import RequestMiddleware
from bikecast.api.openapi import PAGE_FILES, api_page, describe
from bikecast.api.problems import problem_response
from bikecast.api.routes import (
    counts,
    events,
    feeds,
    fleet,
    forecast,
    inspection,
    models,
    observations,
    operations,
    plan,
    rebalance,
    scores,
)
from bikecast.api.service import Service
from bikecast.api.validation import invalid_request
from bikecast.settings import Settings

# In the order of /docs. Routes are also tried in this order, so the busiest comes first.
ROUTERS = (
    forecast.router,
    observations.router,
    counts.router,
    events.router,
    scores.router,
    rebalance.router,
    plan.router,
    fleet.router,
    feeds.router,
    inspection.router,
    models.router,
    models.listing_router,
    operations.router,
)
DESCRIPTION = (
    "Hourly demand forecasts and stock advice for bike-share dispatch. Times are ISO 8601; one with no offset is the "
    "system's local time. Errors are RFC 9457 problem documents.\n\n"
    "The examples on this page store nothing, because each route that would has `dry_run` set."
)
EXAMPLES_SECONDS = 600
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def create_app(settings: Settings, host: str) -> FastAPI:
    """Returns one worker's application. `host` is the address that it is bound to, which decides who may write."""
    service = Service(settings, host)
    app = FastAPIOffline(
        title="bikecast",
        version=version("bikecast"),
        description=DESCRIPTION,
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        static_url=f"/{PAGE_FILES}",
        # FastAPI would ask OpenTelemetry at each request whether it has been set up. /metrics has the figures.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _refused, RequestValidationError: _invalid},
    )
    app.state.service = service
    app.add_middleware(RequestMiddleware, service=service)
    for router in ROUTERS:
        app.include_router(router)
    app.add_api_route("/docs", api_page, include_in_schema=False)
    dashboard.mount(app, settings)

    def served_versions() -> tuple[tuple[str, str], ...]:
        return tuple((served.name, served.version) for served in service.registry.current.values())

    @cached(TTLCache(1, EXAMPLES_SECONDS), key=served_versions)
    def openapi() -> dict[str, Any]:
        return describe(app, service.access, [served.model for served in service.registry.current.values()])

    app.openapi = openapi  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Loads the models before the routers' jobs start and the first request is taken."""
    service: Service = app.state.service
    await service.loads.run(service.registry.refresh)
    gc.freeze()  # a collection that walked through torch and the models would stall every request
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    with service.request_log.writing():
        yield
    service.observations.close()


async def _refused(request: Request, error: HTTPException) -> Response:
    if error.status_code == 404:
        error = HTTPException(404, "no such route; /docs lists them")
    elif error.status_code == 405:
        allowed = _methods_of(request) or "GET"
        error = HTTPException(405, f"this route takes {allowed}, not {request.method}", {"Allow": allowed})
    return problem_response(error, request.scope["request_id"])


def _methods_of(request: Request) -> str:
    """Returns the methods of all routes with the request's path. FastAPI names only those of the first."""
    path = getattr(request.scope.get("route"), "path", None)
    return ", ".join(request.app.openapi()["paths"].get(path, ())).upper()


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    return problem_response(invalid_request(error), request.scope["request_id"])
