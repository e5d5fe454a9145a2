"""Health and metrics."""

from typing import Literal, TypedDict

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse

from bikecast.api.dependencies import TheService
from bikecast.api.gauges import Gauges
from bikecast.api.openapi import problems
from bikecast.errors import UnavailableError

router = APIRouter(tags=["operations"])


class Health(TypedDict):
    status: Literal["ok"]


@router.get("/health/live")
async def live() -> Health:
    """Check that the process answers."""
    return Health(status="ok")


@router.get("/health/ready", responses=problems(503))
async def ready(service: TheService) -> Health:
    """Check that a model can answer: each of `BIKECAST_REQUIRE_MODELS`, if that is set."""
    served = service.registry.current
    if missing := [name for name in service.settings.require_models if name not in served]:
        raise UnavailableError(f"no version of {', '.join(missing)} can answer; see /v1/models")
    if not served:
        raise UnavailableError("no model can answer; see /v1/models")
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, responses=problems(503))
async def metrics(service: TheService) -> Response:
    """Read the figures for Prometheus, over all workers."""
    await service.catch_up()
    gauges = service.part(Gauges)
    text = await service.scrapes.run(lambda: service.metrics.exposition(gauges.collect()))
    return Response(text, media_type=CONTENT_TYPE_LATEST)
