"""What routes ask FastAPI for: the service, the model named in the path, and leave to write.

Nested dependencies and declared parameters would add a sixth to a small forecast's time. So these call one another
directly, and read the model's name and version from the request; `openapi.py` describes those two.
"""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Query, Request, Security
from fastapi.openapi.models import Example
from fastapi.security import HTTPBearer

from bikecast.api import limits
from bikecast.api.service import Service
from bikecast.errors import InvalidInputError
from bikecast.model.table.model import TableModel
from bikecast.predictor.predictor import Predictor


def service_of(request: Request) -> Service:
    """Returns the service of the worker that has this request."""
    service: Service = request.app.state.service
    return service


async def _service(request: Request) -> Service:
    return service_of(request)


async def _predictor(request: Request) -> Predictor:
    """Returns the version asked for, which has seen every observation that this server has acknowledged."""
    service = service_of(request)
    name = request.path_params["name"]
    version = request.query_params.get("version") if request.scope["query_string"] else None
    predictor = service.registry.loaded(name, version)
    if predictor is None:
        predictor = await service.loads.run(lambda: service.registry.get(name, version))
    if service.writes_seen.is_behind() and not isinstance(predictor.model, TableModel):
        await service.catch_up()
    return predictor


async def _demand_predictor(request: Request) -> Predictor:
    """Returns the same, and refuses a table model."""
    predictor = await _predictor(request)
    if isinstance(predictor.model, TableModel):
        raise InvalidInputError(
            f"{predictor.name} is a table model, which answers predict, activations and neurons", "name"
        )
    return predictor


async def _bulk_body(request: Request) -> AsyncIterator[bytearray]:
    async with service_of(request).bodies.read(request, limits.BULK_BODY) as body:
        yield body


# The security scheme marks the route as a write in the OpenAPI document.
async def _check_write(
    request: Request, _: Annotated[object, Security(HTTPBearer(scheme_name="key", auto_error=False))]
) -> None:
    service_of(request).access.check_write(request.method, dict(request.scope["headers"]))


TheService = Annotated[Service, Depends(_service)]
ThePredictor = Annotated[Predictor, Depends(_predictor)]
"""A model of either kind. It stays the same for the request, whatever is promoted meanwhile."""
DemandPredictor = Annotated[Predictor, Depends(_demand_predictor)]
"""The same, for a route that only demand models answer."""
BulkBody = Annotated[bytearray, Depends(_bulk_body)]
"""The unparsed body of a route that takes very many rows; see `validation.validate_bulk`."""
WRITE_ACCESS = Depends(_check_write)
"""Belongs in the `dependencies` of every route that changes something."""
DryRun = Annotated[
    bool,
    Query(
        description="Check the request and answer it, but store nothing. **Leave it out to store.**",
        openapi_examples={"try": Example(summary="Only try it", value=True)},
    ),
]
"""A parameter of every route that changes something. /docs sets it, so its examples are harmless."""
