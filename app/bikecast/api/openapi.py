"""Adds to FastAPI's OpenAPI document what depends on this server: its key, and examples for its models."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.openapi.utils import get_openapi
from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter

from bikecast.api.access import GUARDED_PATHS, Access
from bikecast.api.problems import MEDIA_TYPE, Problem
from bikecast.api.registry import Model
from bikecast.model.demand.model import DemandModel

Examples = Mapping[str, Mapping[str, Any]]
"""Request bodies by title. Each must succeed as it is."""
Schema = dict[str, Any]

PAGE_FILES = "static-offline-docs"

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


_HOW_TO_GET = {
    "starter-washington": "a demand model. `bikecast train DATA --name NAME` makes one",
    "starter-book": "a table model. `bikecast train TABLE --recipe RECIPE --name NAME` makes one",
    "demo": (
        "a model of departures and arrivals by station. `bikecast demo` serves a synthetic one to try, and"
        " `bikecast import` and `bikecast train` make one from your trips"
    ),
}


def _is_demand_model(model: Model) -> bool:
    return isinstance(model, DemandModel)


def is_table_model(model: Model) -> bool:
    """Returns whether a model was trained from a recipe."""
    return not _is_demand_model(model)


@dataclass(frozen=True)
class _RouteExamples:
    bodies: Examples | Callable[[Any], Examples]
    model: str = "starter-washington"
    suits: Callable[[Model], bool] = _is_demand_model
    table_bodies: Callable[[Any], Examples] | None = None


_examples_by_operation: dict[str, _RouteExamples] = {}


def examples[Endpoint: Callable[..., Any]](
    bodies: Examples | Callable[[Any], Examples],
    model: str = _RouteExamples.model,
    suits: Callable[[Model], bool] = _is_demand_model,
    table_bodies: Callable[[Any], Examples] | None = None,
) -> Callable[[Endpoint], Endpoint]:
    """Gives a route its examples on /docs: bodies, or a function that makes them for a model.

    They are sent to a served model that `suits`, the operator's own if there is one. If there is none, the page says
    how to get one like the ready-made `model`. A route that answers table models too makes theirs with `table_bodies`.
    """

    def register(endpoint: Endpoint) -> Endpoint:
        _examples_by_operation[endpoint.__name__] = _RouteExamples(bodies, model, suits, table_bodies)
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
    document["servers"] = [{"url": "."}]  # beside the document, under whatever path a proxy serves it
    models = sorted(models, key=_precedence)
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
    return document | {"paths": _with_table_models_paths(document["paths"], models)}


async def api_page() -> HTMLResponse:
    """Returns /docs. Its addresses are relative, so that it works under a proxy's path prefix."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="bikecast API",
        swagger_js_url=f"{PAGE_FILES}/swagger-ui-bundle.js",
        swagger_css_url=f"{PAGE_FILES}/swagger-ui.css",
        swagger_favicon_url=f"{PAGE_FILES}/favicon.png",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )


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


def _precedence(model: Model) -> tuple[bool, bool, str]:
    """Sorts the operator's own models before the starters, and those with stations first."""
    return model.name.startswith("starter-"), not (isinstance(model, DemandModel) and model.stations), model.name


def _add_model_and_examples(operation: Schema, models: Sequence[Model]) -> None:
    offered = _examples_by_operation.get(operation["operationId"], _RouteExamples({}))
    model = next(filter(offered.suits, models), None)
    bodies = offered.bodies
    if callable(bodies):
        bodies = bodies(model) if model else {"This server has no model for it: see above": {}}
    if model is None and operation["operationId"] in _examples_by_operation:
        operation["description"] += (
            f"\n\n**This server has no model for this route.** It needs {_HOW_TO_GET[offered.model]}."
        )
    # A model that does not suit at least answers with what it lacks.
    name = (model or min(models, key=is_table_model)).name if models else offered.model
    named = _NAME | {"examples": {name: {"value": name}}}
    operation["parameters"] = [named, _VERSION, *operation.get("parameters", ())]
    for parameter in operation["parameters"]:
        if "examples" in parameter:  # the page would fill in the default instead, and so switch `dry_run` off
            parameter["schema"].pop("default", None)
    if bodies:
        _set_bodies(operation, bodies)


def _set_bodies(operation: Schema, bodies: Examples) -> None:
    _body(operation)["examples"] = {title: {"summary": title, "value": body} for title, body in bodies.items()}


def _with_table_models_paths(paths: Schema, models: Sequence[Model]) -> Schema:
    """Repeats each route that answers both kinds of model under a table model's name, with examples for that.

    On /docs a body's example cannot choose the `name` that goes with it.
    """
    model, extended = next(filter(is_table_model, models), None), {}
    for path, operations in paths.items():
        extended[path] = operations
        for method, operation in operations.items():
            offered = _examples_by_operation.get(operation["operationId"])
            if model and offered and offered.table_bodies:
                repeated = deepcopy(operation) | {
                    "operationId": f"{operation['operationId']}_of_a_table_model",
                    "summary": "The same, for a table model",
                    "description": "The route above, with an example for this table model. Any other's name works too.",
                    "parameters": [parameter for parameter in operation["parameters"] if parameter["name"] != "name"],
                }
                _set_bodies(repeated, offered.table_bodies(model))
                extended[path.replace("{name}", model.name)] = {method: repeated}
    return extended
