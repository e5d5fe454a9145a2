"""The OpenAPI document, built when it is first asked for."""

from collections.abc import Iterable, Sequence
from inspect import Parameter, Signature, getdoc
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Path, Query
from fastapi.openapi.models import Example
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from bikecast.api.access import GUARDED_PATHS, Access
from bikecast.api.problems import MEDIA_TYPE, Problem
from bikecast.api.registry import Model
from bikecast.api.router import Examples, Route

_SCHEMAS = "#/components/schemas/"
_MEANINGS = {
    401: "The key is missing or wrong.",
    403: "With no key, only a program on the server's own machine may write.",
    404: "No such model or version.",
    408: "The body stopped arriving.",
    409: "The stored version is damaged, or of a newer format.",
    413: "The body is past its limit.",
    415: "The body is not marked as application/json.",
    422: "A field cannot be used, or the request is past a limit.",
    503: "Not possible now: try again.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def describe(app: FastAPI, routes: Iterable[Route], access: Access, models: Sequence[Model]) -> dict[str, Any]:
    """The examples name one of `models`, so that they succeed on this server."""
    described, writes = APIRouter(), set()
    for route in routes:
        _declare(described, route, access, *_examples(route, models))
        writes |= {route.path} if route.writes else set()
    every_route = [*described.routes, *app.routes]
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=every_route)
    problem = TypeAdapter(Problem).json_schema(ref_template=_SCHEMAS + "{model}")
    document["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        if (access.reads_need_key and path.startswith(GUARDED_PATHS)) or (access.writes_need_key and path in writes):
            for operation in operations.values():
                operation["security"] = [{"key": []}]
                operation["responses"]["401"] = problems(401)[401]
    return document


def _examples(route: Route, models: Sequence[Model]) -> tuple[str, Examples]:
    named = [model for model in models if model.name == route.example_model]
    model = next(iter(named or filter(route.suits, models)), None)
    examples = (model and route.examples(model)) if callable(route.examples) else route.examples
    return model.name if model else route.example_model, examples or {}


def _declare(router: APIRouter, route: Route, access: Access, model: str, bodies: Examples) -> None:
    """Tells FastAPI about a route in the form that it reads: a function's signature."""
    name = Path(description="The model.", openapi_examples={model: Example(value=model)})
    inputs: dict[str, Any] = {"name": Annotated[str, name], "query": Annotated[route.query, Query()]}
    statuses = [404, 409, 422, 503]
    if route.body:
        examples = {title: Example(summary=title, value=body) for title, body in bodies.items()}
        inputs["body"] = Annotated[route.body, Body(openapi_examples=examples)]
        statuses += 408, 413
    if route.writes and not access.writes_need_key:
        statuses += 403, 415

    def signature() -> None: ...

    parameters = [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in inputs.items()]
    signature.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    summary, _, details = (getdoc(route.handler) or "").partition("\n\n")
    router.add_api_route(
        route.path,
        signature,
        methods=[route.method],
        operation_id=route.handler.__name__,
        summary=summary.removesuffix("."),
        description=details,
        response_model=route.answer,
        responses=problems(*sorted(statuses)),
        tags=["models"],
    )
