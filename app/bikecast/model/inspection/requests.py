"""What a caller may ask about the inside of a model."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.demand.request import MAX_HOURS, ForecastRequest
from bikecast.model.table.request import MAX_ROWS, Cell, PredictRequest

MAX_VALUES = 1_000_000
MAX_SCALE = 10

Scale = Annotated[float, Field(ge=-MAX_SCALE, le=MAX_SCALE, strict=True)]
Counts = Annotated[list[Annotated[float, Field(ge=0, le=1e9, strict=True)] | None], Field(max_length=MAX_HOURS)]


class Probe(BaseModel):
    scale_neurons: dict[str, dict[str, Scale]] = Field(
        {}, description='Factors by layer and neuron, for this request alone: `{"hidden1": {"4": 0}}` silences one.'
    )
    top: int | None = Field(
        None, ge=1, strict=True, description="Return only this many neurons: the first of the last layer's `ranking`."
    )

    def scales(self, widths: Mapping[str, int]) -> dict[str, Floats]:
        """A factor for every neuron of every layer."""
        scales = {layer: np.ones(width, np.float32) for layer, width in widths.items()}
        for layer, factors in self.scale_neurons.items():
            for neuron, factor in factors.items():
                position = find_neuron(widths, layer, neuron, "scale_neurons")
                scales[layer][position] = factor
            check_layer(widths, layer, "scale_neurons")
        return scales


class Selection(BaseModel):
    layer: str | None = Field(None, description="Default: the last.")
    group: int | None = Field(
        None, ge=0, le=1_000_000, strict=True, description="Measure this group's neurons one by one."
    )


class OneSeriesRequest(ForecastRequest):
    stations: tuple[str, ...] | None = Field(
        None, max_length=1, description="The one station to look into. Without one, it is the whole system."
    )


class DemandActivationsRequest(Probe, OneSeriesRequest):
    actual: dict[str, Counts] | None = Field(
        None, description="By flow, what was counted in each hour (null if unknown). Ranks the neurons by blame."
    )


class TableActivationsRequest(Probe, PredictRequest):
    actual: list[Cell] | None = Field(
        None, max_length=MAX_ROWS, description="Each row's true value (null if unknown). Ranks the neurons by blame."
    )


class DemandEffectsRequest(Selection, OneSeriesRequest):
    pass


class TableEffectsRequest(Selection, PredictRequest):
    pass


def check_layer(widths: Mapping[str, int], layer: str, field: str) -> None:
    if layer not in widths:
        raise InvalidInputError(f"no layer {layer!r:.60}; this model has {', '.join(widths)}", field)


def find_neuron(widths: Mapping[str, int], layer: str, neuron: str, field: str) -> int:
    check_layer(widths, layer, field)
    if not (neuron.isdecimal() and len(neuron) < 9 and int(neuron) < widths[layer]):
        raise InvalidInputError(
            f"{layer} has no neuron {neuron!r:.60}; its neurons are 0 to {widths[layer] - 1}", field
        )
    return int(neuron)


def check_values(count: int, what: str, field: str, limit: int = MAX_VALUES) -> None:
    if count > limit:
        raise TooLargeError(f"{what} is {count:,}, and the limit is {limit:,}; ask in parts", field)
