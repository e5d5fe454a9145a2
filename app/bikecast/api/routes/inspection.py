"""Predictions of table models, and the inside of both kinds of model."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated

from pydantic import Field

from bikecast.api import limits
from bikecast.api.answers import ForecastAnswer, ModelAnswer, WindowAnswer, exact
from bikecast.api.call import Call, Document, VersionQuery, check_cells
from bikecast.api.router import Examples, Router
from bikecast.errors import InvalidInputError
from bikecast.model.inspection import answers, demand, factors, table
from bikecast.model.inspection.requests import DemandActivationsRequest, OneSeriesRequest, TableActivationsRequest
from bikecast.model.table.model import TableModel
from bikecast.model.table.request import Prediction, PredictRequest, Row

router = Router()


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
class NeuronsAnswer(ModelAnswer, answers.Neurons):
    pass


@exact
class DemandExplanation(WindowAnswer):
    times: list[datetime]
    station_id: Annotated[str | None, Field(description="Null for the whole system.")]
    flows: dict[str, answers.FlowExplanation]


@exact
class TableExplanation(Predictions):
    outputs: Annotated[dict[str, answers.OutputExplanation], Field(description="By target or class.")]


class NeuronsQuery(VersionQuery):
    layer: str | None = Field(None, description="Only this layer, such as `hidden1`.")
    neuron: int | None = Field(None, ge=0, le=1_000_000, description="Only this neuron of the layer.")
    station: str | None = Field(None, description="Gives the weights to this station's output, not the system's.")


_CHRISTMAS_EVE = {"start": "2026-12-24T07:00", "hours": 3}


def _middling_row(model: TableModel) -> Examples:
    row: Row = {column: names[len(names) // 3] for column, names in model.columns.categories.items()}
    row |= {column: (low + high) / 2 for column, (low, high) in model.columns.ranges.items()}
    return {"One row": {"rows": [row]}}


@router.post(
    "predict",
    body=PredictRequest,
    answer=Predictions,
    examples=_middling_row,
    example_model="starter-book",
    suits=lambda model: isinstance(model, TableModel),
)
async def predict(call: Call) -> bytes:
    """Predict a number or a class for each row, with a table model."""
    model = await call.model()
    if not isinstance(model, TableModel):
        raise InvalidInputError(f"{model.name} is a demand model; ask it for a forecast", "name")
    rows = (await call.parse(PredictRequest)).rows
    return await _answer(call, lambda: {"predictions": model.predict(rows)}, len(rows) * sum(model.widths.values()))


@router.post(
    "activations",
    body=DemandActivationsRequest | TableActivationsRequest,
    answer=DemandActivations | TableActivations,
    examples={
        "The five neurons that matter most": _CHRISTMAS_EVE | {"top": 5},
        "The three most to blame for a miss": _CHRISTMAS_EVE | {"top": 3, "actual": {"departures": [25, 70, 60]}},
        "Every neuron, with one silenced": _CHRISTMAS_EVE | {"scale_neurons": {"hidden1": {"4": 0}}},
    },
)
async def activations(call: Call) -> bytes:
    """Show the hidden layers behind a forecast or a prediction, and what each neuron adds.

    A demand model takes a forecast request for one station or none. A table model takes `rows`, as predict does.
    """
    if isinstance(model := await call.model(), TableModel):
        asked = await call.parse(TableActivationsRequest)
        cells = len(asked.rows) * sum(model.widths.values()) * len(model.target.output_names)
        return await _answer(call, lambda: table.activations(model, asked), cells)
    forecaster, request = await call.forecaster(), await call.parse(DemandActivationsRequest)
    if request.stations is None:
        check_cells(forecaster.cells(request) * (len(request.quantiles) or 1))
    provided = await call.provided_weather(forecaster, request)
    return await _answer(call, lambda: demand.activations(forecaster, request, provided))


@router.get("neurons", answer=NeuronsAnswer, query=NeuronsQuery)
async def neurons(call: Call) -> bytes:
    """List each neuron with a label, its weights by named input, and its weight to the output."""
    query = call.query(NeuronsQuery)
    if isinstance(model := await call.model(), TableModel):
        if query.station is not None:
            raise InvalidInputError(f"{model.name} is a table model, which has no stations", "station")
        return await _answer(call, lambda: table.anatomy(model).describe(query.layer, query.neuron))
    forecaster = await call.forecaster()
    return await _answer(call, lambda: demand.anatomy(forecaster, query.station).describe(query.layer, query.neuron))


@router.post(
    "explain",
    body=OneSeriesRequest | PredictRequest,
    answer=DemandExplanation | TableExplanation,
    examples={
        "A wet Christmas Eve": _CHRISTMAS_EVE | {"weather": [{"time": "2026-12-24T08:00", "precipitation_mm": 2}]},
        "The next 24 hours": {},
    },
)
async def explain(call: Call) -> bytes:
    """Say why an hour is high or low.

    For a demand model, factors such as time of week, weather and recent counts, whose product is the forecast. For a
    table model's `rows`, what each column adds.
    """
    if isinstance(model := await call.model(), TableModel):
        rows = (await call.parse(PredictRequest)).rows
        return await _answer(call, lambda: table.explain(model, rows))
    forecaster, request = await call.forecaster(), await call.parse(OneSeriesRequest)
    provided = await call.provided_weather(forecaster, request)
    return await _answer(call, lambda: factors.explain(forecaster, request, provided))


async def _answer(call: Call, work: Callable[[], Document], cells: int = limits.CELLS) -> bytes:
    model = await call.model()
    return await call.answer_off_loop(lambda: {"model": model.name, "version": model.version, **work()}, cells)
