"""What routes ask FastAPI for: the service, the model named in the path, and leave to write.

Each dependency costs every request some microseconds, so these call one another directly and do not nest.
"""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Path, Query, Request, Security
from fastapi.security import HTTPBearer

from bikecast.api import limits
from bikecast.api.registry import Served
from bikecast.api.service import Service
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.table.model import TableModel

Name = Annotated[str, Path(description="The model.")]
Version = Annotated[str | None, Query(description="Pins a version. Without it, the current one answers.")]


def service_of(request: Request) -> Service:
    """Returns the service of the worker that has this request."""
    service: Service = request.app.state.service
    return service


async def _service(request: Request) -> Service:
    return service_of(request)


async def _served(request: Request, name: Name, version: Version = None) -> Served:
    """Returns the version asked for, which has seen every observation that this server has acknowledged."""
    service = service_of(request)
    served = service.registry.loaded(name, version)
    if served is None:
        served = await service.loads.run(lambda: service.registry.get(name, version))
    if served.forecaster and service.writes_seen.is_behind():
        await service.catch_up()
    return served


def forecaster_of(served: Served) -> Forecaster:
    """Returns a demand model's forecaster, and refuses a table model."""
    if served.forecaster is None:
        message = f"{served.model.name} is a table model, which answers predict, activations and neurons"
        raise InvalidInputError(message, "name")
    return served.forecaster


async def _forecaster(request: Request, name: Name, version: Version = None) -> Forecaster:
    return forecaster_of(await _served(request, name, version))


async def _table_model(request: Request, name: Name, version: Version = None) -> TableModel:
    served = await _served(request, name, version)
    if not isinstance(served.model, TableModel):
        raise InvalidInputError(f"{name} is a demand model; ask it for a forecast", "name")
    return served.model


async def _bulk_body(request: Request) -> AsyncIterator[bytearray]:
    async with service_of(request).bodies.read(request, limits.BULK_BODY) as body:
        yield body


# The security scheme marks the route as a write in the OpenAPI document.
async def _check_write(
    request: Request, _: Annotated[object, Security(HTTPBearer(scheme_name="key", auto_error=False))]
) -> None:
    service_of(request).access.check_write(request.method, dict(request.scope["headers"]))


TheService = Annotated[Service, Depends(_service)]
TheModel = Annotated[Served, Depends(_served)]
"""A model of either kind. It stays the same for the request, whatever is promoted meanwhile."""
TheForecaster = Annotated[Forecaster, Depends(_forecaster)]
TheTableModel = Annotated[TableModel, Depends(_table_model)]
BulkBody = Annotated[bytearray, Depends(_bulk_body)]
"""The unparsed body of a route that takes very many rows; see `validation.validate_bulk`."""
WRITE_ACCESS = Depends(_check_write)
"""Belongs in the `dependencies` of every route that changes something."""
