"""Adds to FastAPI's OpenAPI document what depends on this server: its key, and examples for its models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from bikecast.api.access import GUARDED_PATHS, Access
from bikecast.api.problems import MEDIA_TYPE, Problem
from bikecast.api.registry import Model
from bikecast.model.demand.model import DemandModel

Examples = Mapping[str, Mapping[str, Any]]
"""Request bodies by title. Each must succeed as it is."""
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Schema = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_NAME: Schema = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "The model.",
    "schema": {"type": "string"},
}
_VERSION: Schema = {
    "name": "version",
    "in": "query",
    "description": "Pins a version. Without it, the current one answers.",
    "schema": {"type": "string"},
}
_MEANINGS = {
    401: "The key is missing or wrong.",
    403: "With no key, the Host must be one that the server knows, and only its own machine may write.",
    404: "No such model, version or event.",
    408: "The body arrived too slowly.",
    409: "The stored version is damaged, or of a newer format.",
    413: "The body is past its limit.",
    415: "The body is not marked as application/json.",
    422: "A field cannot be used, or the request is past a limit.",
    503: "Not possible now: try again.",
}


def _is_demand_model(model: Model) -> bool:
    return isinstance(model, DemandModel)


@dataclass(frozen=True)
class _RouteExamples:
    bodies: Examples | Callable[[Any], Examples]
    model: str = "starter-washington"
    suits: Callable[[Model], bool] = _is_demand_model


_examples_by_operation: dict[str, _RouteExamples] = {}


def examples(
    bodies: Examples | Callable[[Any], Examples],
    model: str = _RouteExamples.model,
    suits: Callable[[Model], bool] = _is_demand_model,
) -> Callable[[Endpoint], Endpoint]:
    """Gives a route its examples on /docs: bodies, or a function that makes them for a model.

    They are sent to `model`, or where that is not served, to the first one that `suits`.
    """

    def register(endpoint: Endpoint) -> Endpoint:
        _examples_by_operation[endpoint.__name__] = _RouteExamples(bodies, model, suits)
        return endpoint

    return register


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Returns a route's `responses` for these failures."""
    content = {MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def request_body(shape: Any) -> Schema:
    """Returns the `openapi_extra` of a route that reads its body itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": _schema(shape)}}}}


def describe(app: FastAPI, access: Access, models: Sequence[Model]) -> Schema:
    """Returns the OpenAPI document. Its examples name one of `models`, so that they succeed on this server."""
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    schemas = document["components"]["schemas"]
    schemas["Problem"] = _schema(Problem)
    schemas |= schemas["Problem"].pop("$defs")
    for path, operations in document["paths"].items():
        for operation in operations.values():
            summary, _, operation["description"] = operation["description"].partition("\n\n")
            operation["summary"] = summary.removesuffix(".")
            _add_access(operation, path, access)
            if "{name}" in path:
                _add_model_and_examples(operation, models)
            if "requestBody" in operation:
                _add_problems(operation, 408, 413)
                for name, schema in _body(operation)["schema"].pop("$defs", {}).items():
                    schemas.setdefault(name, schema)
    return document


def _schema(shape: Any) -> Schema:
    return TypeAdapter(shape).json_schema(ref_template=_SCHEMAS + "{model}")


def _body(operation: Schema) -> Schema:
    body: Schema = operation["requestBody"]["content"]["application/json"]
    return body


def _add_problems(operation: Schema, *statuses: int) -> None:
    operation["responses"] |= {str(status): response for status, response in problems(*statuses).items()}


def _add_access(operation: Schema, path: str, access: Access) -> None:
    if not path.startswith(GUARDED_PATHS):
        return
    writes = operation.pop("security", None) is not None
    if access.reads_need_key or (writes and access.writes_need_key):
        operation["security"] = [{"key": []}]
        _add_problems(operation, 401)
    elif writes:
        _add_problems(operation, 415)
    if not access.reads_need_key:
        _add_problems(operation, 403)


def _add_model_and_examples(operation: Schema, models: Sequence[Model]) -> None:
    offered = _examples_by_operation.get(operation["operationId"], _RouteExamples({}))
    candidates = [model for model in models if model.name == offered.model] or list(filter(offered.suits, models))
    name = candidates[0].name if candidates else offered.model
    operation["parameters"] = [
        _NAME | {"examples": {name: {"value": name}}},
        _VERSION,
        *operation.get("parameters", ()),
    ]
    bodies = offered.bodies
    if callable(bodies):
        bodies = bodies(candidates[0]) if candidates else {}
    if bodies:
        _body(operation)["examples"] = {title: {"summary": title, "value": body} for title, body in bodies.items()}
