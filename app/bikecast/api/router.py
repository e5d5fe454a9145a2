"""Routes under /v1/models/{name}.

FastAPI describes them in the OpenAPI document, but they are called directly: its routing, dependencies and
serialisation would take longer than a forecast does.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from bikecast.api.call import Call, Document, VersionQuery
from bikecast.api.registry import Model
from bikecast.api.service import Service
from bikecast.model.demand.model import DemandModel

PREFIX = "/v1/models/"

Handler = Callable[[Call], Awaitable[Document | bytes]]
AnyHandler = TypeVar("AnyHandler", bound=Handler)
Work = Callable[[Service], Awaitable[None]]
Examples = Mapping[str, Mapping[str, Any]]


def is_demand_model(model: Model) -> bool:
    return isinstance(model, DemandModel)


@dataclass(frozen=True)
class Route:
    method: str
    action: str
    """The last part of the path; empty for the model itself."""
    handler: Handler
    """Its docstring is the route's description."""
    answer: Any
    body: Any = None
    query: type[VersionQuery] = VersionQuery
    examples: Examples | Callable[[Any], Examples] | None = None
    """Bodies by title, or a function that makes them for a model. Each must succeed as it is."""
    example_model: str = "starter-washington"
    suits: Callable[[Model], bool] = is_demand_model
    """Which other model the examples may be sent to, where `example_model` is not served."""
    writes: bool = False

    @property
    def path(self) -> str:
        return f"{PREFIX}{{name}}/{self.action}".removesuffix("/")


@dataclass(frozen=True)
class Job:
    work: Work
    seconds: float


class Router:
    """A module's routes and background jobs. `**description` is the rest of `Route`."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self.jobs: list[Job] = []

    def get(self, action: str, **description: Any) -> Callable[[AnyHandler], AnyHandler]:
        return self._add("GET", action, description)

    def post(self, action: str, **description: Any) -> Callable[[AnyHandler], AnyHandler]:
        return self._add("POST", action, description)

    def every(self, seconds: float) -> Callable[[Work], Work]:
        """Runs a job in each worker, from the start and with this pause between runs. A failure is logged."""

        def add(work: Work) -> Work:
            self.jobs.append(Job(work, seconds))
            return work

        return add

    def _add(self, method: str, action: str, description: dict[str, Any]) -> Callable[[AnyHandler], AnyHandler]:
        def add(handler: AnyHandler) -> AnyHandler:
            self.routes.append(Route(method, action, handler, **description))
            return handler

        return add
