"""The router for routes under /v1/models/{name}, and how those routes read a request."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.types import Lifespan, Scope

from bikecast.api import limits
from bikecast.api.bodies import is_small, read_small
from bikecast.api.dependencies import service_of
from bikecast.api.openapi import problems
from bikecast.api.validation import parse, validate
from bikecast.errors import InvalidInputError


def model_router(lifespan: Lifespan[FastAPI] | None = None) -> APIRouter:
    """Returns a router for routes of one model. `lifespan` runs the module's background jobs."""
    return APIRouter(
        prefix="/v1/models/{name}",
        tags=["models"],
        responses=problems(404, 409, 422, 503),
        route_class=JsonRoute,
        strict_content_type=False,
        lifespan=lifespan,
    )


class JsonRoute(APIRoute):
    """Refuses unknown query parameters, and gives FastAPI a typed body as a `JsonRequest`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        parameters = get_flat_params(self.dependant)
        known = {"version", *(field.alias for field in parameters if isinstance(field.field_info, Query))}
        shape: Any = self.body_field.field_info.rebuild_annotation() if self.body_field else None

        async def handle(request: Request) -> Response:
            if request.scope["query_string"] and (unknown := request.query_params.keys() - known):
                raise InvalidInputError("unknown field", min(unknown))
            if shape is None:
                return await handler(request)
            if is_small(request):
                body = await read_small(request)
                return await handler(JsonRequest(request.scope, body, parse(body)))
            service = service_of(request)
            async with service.bodies.read(request, limits.BODY) as large:
                # FastAPI would validate on the event loop, and describe every one of a million faults.
                queue = service.small if len(large) <= limits.SMALL_BODY_BYTES else service.large
                document = await queue.run(lambda: validate(shape, parse(large)))
                return await handler(JsonRequest(request.scope, large, document))

        return handle


class JsonRequest(Request):
    """A request whose body was read within the limits, and is JSON whatever its content type says."""

    def __init__(self, scope: Scope, body: bytes | bytearray, document: object) -> None:
        super().__init__(scope)
        self._content = body
        self._document = document

    @cached_property
    def headers(self) -> Headers:
        """The headers without the content type: `curl -d` calls JSON a form, and FastAPI would then not parse it."""
        return Headers(raw=[header for header in self.scope["headers"] if header[0] != b"content-type"])

    async def body(self) -> bytes:
        return bytes(self._content)

    async def json(self) -> object:
        return self._document
