"""Predictions of table models, and the inside of both kinds of model."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any, NotRequired

from fastapi import Body, Query, Response
from pydantic import Field, SkipValidation

from bikecast.api import limits
from bikecast.api.answers import ForecastAnswer, ModelAnswer, WindowAnswer, exact
from bikecast.api.dependencies import ThePredictor, TheService
from bikecast.api.openapi import Examples, examples, is_table_model
from bikecast.api.registry import Model
from bikecast.api.routes.feeds import TheFeeds
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.api.validation import validate
from bikecast.errors import InvalidInputError
from bikecast.model.inspection import answers, demand, table
from bikecast.model.inspection.requests import (
    DemandActivationsRequest,
    DemandEffectsRequest,
    OneSeriesRequest,
    TableActivationsRequest,
    TableEffectsRequest,
)
from bikecast.model.inspection.table_inputs import typical_row
from bikecast.model.table.model import TableModel
from bikecast.model.table.request import Prediction, PredictRequest

router = model_router()

# The model's kind decides which shape such a body must have, so the route validates it.
ActivationsBody = Annotated[SkipValidation[DemandActivationsRequest | TableActivationsRequest], Body()]
EffectsBody = Annotated[SkipValidation[DemandEffectsRequest | TableEffectsRequest], Body()]
ExplainBody = Annotated[SkipValidation[OneSeriesRequest | PredictRequest], Body()]


@exact
class Predictions(ModelAnswer):
    predictions: Annotated[list[Prediction], Field(description="A number or a class for each row.")]


@exact
class DemandActivations(ModelAnswer, answers.Dissection):
    forecast: ForecastAnswer


@exact
class TableActivations(Predictions, answers.Dissection):
    pass


@exact
class EffectsAnswer(ModelAnswer, answers.Effects):
    times: NotRequired[list[datetime]]


@exact
class NeuronsAnswer(ModelAnswer, answers.Neurons):
    pass


@exact
class DemandExplanation(WindowAnswer):
    times: list[datetime]
    station_id: Annotated[str | None, Field(description="Null for the whole system.")]
    assumed_weather: Annotated[
        dict[str, list[float]],
        Field(description="Each hour's temperature, humidity and wind: as given or provided, or else as filled in."),
    ]
    flows: dict[str, answers.FlowExplanation]


@exact
class TableExplanation(Predictions):
    outputs: Annotated[dict[str, answers.OutputExplanation], Field(description="By target or class.")]


_CHRISTMAS_EVE = {"start": "2026-12-24T07:00", "hours": 3}


def _typical_row(model: TableModel) -> Examples:
    return {"One row": {"rows": [typical_row(model)]}}


@router.post("/predict", response_model=Predictions)
@examples(_typical_row, model="starter-book", suits=is_table_model)
async def predict(body: PredictRequest, predictor: ThePredictor, service: TheService) -> Response:
    """Predict a number or a class for each row, with a table model."""
    neurons = sum(predictor.model.widths.values()) if isinstance(predictor.model, TableModel) else 0
    return await service.answer(lambda: predictor.predict(body).document(), cells=len(body.rows) * neurons)


@router.post("/activations", response_model=DemandActivations | TableActivations)
@examples(
    {
        "The five neurons that matter most": _CHRISTMAS_EVE | {"top": 5},
        "The three most to blame for a miss": _CHRISTMAS_EVE | {"top": 3, "actual": {"departures": [25, 70, 60]}},
        "Every neuron, with one silenced": _CHRISTMAS_EVE | {"scale_neurons": {"hidden1": {"4": 0}}},
    },
    table_bodies=_typical_row,
)
async def activations(body: ActivationsBody, predictor: ThePredictor, feeds: TheFeeds, service: TheService) -> Response:
    """Show the hidden layers behind a forecast or a prediction, and what each neuron adds.

    A demand model takes a forecast request for one station or none. A table model takes `rows`, as predict does.
    """
    if isinstance(model := predictor.model, TableModel):
        asked = validate(TableActivationsRequest, body)
        cells = len(asked.rows) * sum(model.widths.values()) * len(model.target.output_names)
        return await _answer(service, model, lambda: table.activations(model, asked), cells)
    forecaster, request = predictor.forecaster, validate(DemandActivationsRequest, body)
    if request.stations is None:
        limits.check_cells(forecaster.cells(request) * (len(request.quantiles) or 1))
    provided = await feeds.weather(forecaster, request)
    return await _answer(service, model, lambda: demand.activations(forecaster, request, provided))


@router.post("/effects", response_model=EffectsAnswer)
@examples(
    {"The next six hours": {"hours": 6}, "One group's neurons, one by one": {"hours": 6, "group": 0}},
    table_bodies=_typical_row,
)
async def effects(body: EffectsBody, predictor: ThePredictor, feeds: TheFeeds, service: TheService) -> Response:
    """Measure what each group of like neurons adds, in trips or the target's unit, by silencing it.

    A demand model takes a forecast request for one station or none. A table model takes `rows`, as predict does.
    """
    if isinstance(model := predictor.model, TableModel):
        asked = validate(TableEffectsRequest, body)
        return await _answer(service, model, lambda: table.effects(model, asked))
    forecaster, request = predictor.forecaster, validate(DemandEffectsRequest, body)
    provided = await feeds.weather(forecaster, request)
    return await _answer(service, model, lambda: demand.effects(forecaster, request, provided))


@router.get("/neurons", response_model=NeuronsAnswer)
async def neurons(
    predictor: ThePredictor,
    service: TheService,
    layer: Annotated[str | None, Query(description="Only this layer, such as `hidden1`.")] = None,
    neuron: Annotated[int | None, Query(ge=0, le=1_000_000, description="Only this neuron of the layer.")] = None,
    station: Annotated[
        str | None, Query(description="Gives the weights to this station's output, not the system's.")
    ] = None,
) -> Response:
    """List each neuron with a label, its weights by named input, and its weight to the output."""
    if isinstance(model := predictor.model, TableModel):
        if station is not None:
            raise InvalidInputError(f"{model.name} is a table model, which has no stations", "station")
        return await _answer(service, model, lambda: table.anatomy(model).describe(layer, neuron))
    forecaster = predictor.forecaster
    return await _answer(service, model, lambda: demand.anatomy(forecaster, station).describe(layer, neuron))


@router.post("/explain", response_model=DemandExplanation | TableExplanation)
@examples(
    {
        "A wet Christmas Eve": _CHRISTMAS_EVE | {"weather": [{"time": "2026-12-24T08:00", "precipitation_mm": 2}]},
        "The next 24 hours": {},
    },
    table_bodies=_typical_row,
)
async def explain(body: ExplainBody, predictor: ThePredictor, feeds: TheFeeds, service: TheService) -> Response:
    """Say why an hour is high or low.

    For a demand model, factors such as time of week, weather and recent counts, whose product is the forecast. For a
    table model's `rows`, what each column adds.
    """
    if isinstance(predictor.model, TableModel):
        rows = validate(PredictRequest, body)
        return await service.answer(lambda: predictor.explain(rows).document())
    request = validate(OneSeriesRequest, body)
    provided = await feeds.weather(predictor.forecaster, request)
    return await service.answer(lambda: predictor.explain(request, provided=provided).document())


async def _answer(
    service: Service, model: Model, work: Callable[[], Mapping[str, Any]], cells: int = limits.CELLS
) -> Response:
    return await service.answer(lambda: {"model": model.name, "version": model.version, **work()}, cells)
