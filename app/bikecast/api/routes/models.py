"""What is served, and the job that follows promotions and rollbacks."""

from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from fastapi import APIRouter, Response
from pydantic import Field

from bikecast.api.answers import ModelAnswer, exact
from bikecast.api.dependencies import ThePredictor, TheService
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.openapi import problems
from bikecast.api.registry import Registry
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.data.system import Station
from bikecast.errors import DamagedVersionError, NotFoundError
from bikecast.live.feed_address import has_feed
from bikecast.model.inspection.table_inputs import describe_inputs
from bikecast.model.table.model import TableModel
from bikecast.predictor.predictor import Predictor
from bikecast.settings import Settings

FOLLOW_SECONDS = 0.5


async def follow_the_store(service: Service) -> None:
    """Takes up promotions, rollbacks, new models and removed ones."""
    await service.loads.run(service.registry.refresh)


router = model_router(lifespan=background_jobs(Job(follow_the_store, FOLLOW_SECONDS)))
listing_router = APIRouter(tags=["models"])

Kind = Literal["demand", "table"]
Refusal = Annotated[str | None, Field(description="Why the store's current version is not served, if it is not.")]


@exact
class Listed(TypedDict):
    name: str
    version: Annotated[str | None, Field(description="The one that answers; null if none can.")]
    versions: list[str]
    kind: Kind | None
    scores: dict[str, Any]
    refused: Refusal


@exact
class Listing(TypedDict):
    models: list[Listed]


@exact
class Version(TypedDict):
    version: str
    created: NotRequired[str]
    scores: NotRequired[dict[str, Any]]
    refused: NotRequired[str]


@exact
class Description(ModelAnswer):
    kind: Kind
    versions: list[Version]
    refused: Refusal
    scores: Annotated[dict[str, Any], Field(description="On data that was held out of training.")]
    data: Annotated[dict[str, Any], Field(description="What the version was trained on.")]
    credit: str | None
    inputs: Annotated[list[str], Field(description="The weather fields that move a forecast, or a table's columns.")]
    layers: Annotated[dict[str, int], Field(description="The number of neurons in each hidden layer.")]
    timezone: NotRequired[str]
    flows: NotRequired[list[str]]
    stations: NotRequired[list[Station]]
    gbfs_feed: NotRequired[Annotated[bool, Field(description="Whether rebalance can take the stock from a feed.")]]
    categories: NotRequired[dict[str, list[str]]]
    ranges: NotRequired[dict[str, tuple[float, float]]]
    typical_row: NotRequired[dict[str, str | float]]
    whole_numbers: NotRequired[Annotated[list[str], Field(description="The columns of `ranges` without fractions.")]]
    words: NotRequired[Annotated[dict[str, str | dict[str, str]], Field(description="As in the recipe, like `units`.")]]
    units: NotRequired[dict[str, str]]
    target: NotRequired[str]
    classes: NotRequired[list[int | str]]


@listing_router.get("/v1/models", response_model=Listing, responses=problems(503))
async def list_models(service: TheService) -> Response:
    """List each model in the store, with the version that answers."""
    return await service.answer(lambda: {"models": _listed(service.registry)}, cells=0)


@router.get("", response_model=Description)
async def describe_model(predictor: ThePredictor, service: TheService) -> Response:
    """Describe a model: its versions, scores, stations and the inputs that it accepts."""
    return await service.answer(lambda: _description(predictor, service), cells=0)


def _description(predictor: Predictor, service: Service) -> dict[str, Any]:
    model, registry = predictor.model, service.registry
    return {
        "model": model.name,
        "version": model.version,
        "kind": model.manifest["kind"],
        "versions": [_version(registry, model.name, version) for version in registry.store.versions(model.name)],
        "refused": registry.refused.get(model.name),
        "scores": model.manifest.get("scores", {}),
        "data": model.manifest.get("data", {}),
        "credit": model.manifest.get("credit"),
        "layers": model.manifest["layers"],
        **_inputs(predictor, service.settings),
    }


def _listed(registry: Registry) -> list[Listed]:
    listed = []
    for name in registry.store.names():
        served = registry.current.get(name)
        manifest = served.model.manifest if served else {}
        with suppress(NotFoundError):
            entry = Listed(
                name=name,
                version=served.version if served else None,
                versions=registry.store.versions(name),
                kind=manifest.get("kind"),
                scores=manifest.get("scores", {}),
                refused=registry.refused.get(name),
            )
            listed.append(entry)
    return listed


def _version(registry: Registry, name: str, version: str) -> Version:
    try:
        manifest = registry.store.manifest(name, version)
    except DamagedVersionError as error:
        return Version(version=version, refused=str(error))
    return Version(version=version, created=manifest["created"], scores=manifest.get("scores", {}))


def _inputs(predictor: Predictor, settings: Settings) -> dict[str, Any]:
    model = predictor.model
    if isinstance(model, TableModel):
        columns, target = model.columns, model.target
        shown = columns.model_dump(include={"categories", "ranges"}) | describe_inputs(model)
        return {"inputs": list(columns.used), **shown, "target": target.column, "classes": target.classes}
    return {
        "inputs": model.weather_columns,
        "timezone": model.system.timezone,
        "flows": model.flows,
        "stations": [station.model_dump() for station in predictor.forecaster.stations()],
        "gbfs_feed": has_feed(settings, model.name),
    }
