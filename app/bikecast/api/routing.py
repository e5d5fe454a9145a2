"""The router for routes under /v1/models/{name}, and how those routes read a request."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.types import Lifespan, Scope

from bikecast.api.dependencies import any_predictor, read_body
from bikecast.api.openapi import problems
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
    """Refuses unknown query parameters, and reads a typed body with `read_body`.

    FastAPI by itself would read a body of any size at any pace, validate it on the event loop, and describe every one
    of a million faults.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        parameters = get_flat_params(self.dependant)
        known = {"version", *(field.alias for field in parameters if isinstance(field.field_info, Query))}
        shape: Any = self.body_field.field_info.rebuild_annotation() if self.body_field else None

        async def handle(request: Request) -> Response:
            if request.scope["query_string"] and (unknown := request.query_params.keys() - known):
                raise InvalidInputError("unknown field", min(unknown))
            if shape is not None:
                await any_predictor(request)  # a misspelt model is named before any fault of the body
                request = _ValidatedRequest(request.scope, await read_body(request, shape))
            return await handler(request)

        return handle


class _ValidatedRequest(Request):
    """Hands FastAPI a body that has already been read."""

    def __init__(self, scope: Scope, validated: object) -> None:
        super().__init__(scope)
        self._validated = validated

    @property
    def headers(self) -> Headers:
        """The headers without the content type, so that FastAPI asks for `json`."""
        return Headers(raw=[header for header in self.scope["headers"] if header[0] != b"content-type"])

    async def body(self) -> bytes:
        return b"{}"  # FastAPI only looks whether there is one

    async def json(self) -> object:
        return self._validated
