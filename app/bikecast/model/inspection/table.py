"""Looking inside a table model."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model.inspection.anatomy import Anatomy, Layer, slopes, swings
from bikecast.model.inspection.dissection import Residuals, check_actual, check_size, dissect, plain
from bikecast.model.inspection.effects import measure_effects
from bikecast.model.inspection.groups import Group, by_typicality, cluster
from bikecast.model.inspection.labels import Facet, label_neurons
from bikecast.model.inspection.requests import TableActivationsRequest, TableEffectsRequest, check_values
from bikecast.model.inspection.table_inputs import drawn_inputs, find_whole_numbers
from bikecast.model.table.columns import is_empty
from bikecast.model.table.model import TableModel
from bikecast.model.table.request import Cell, Row

_ORDERS = 4

_anatomies: WeakKeyDictionary[TableModel, Anatomy] = WeakKeyDictionary()


def survey(model: TableModel, inputs: Floats, sample: NDArray[Any], facets: Sequence[Facet]) -> dict[str, Any]:
    """What inspection needs to know of the training rows, which a version does not keep. `facets` sort the `sample`."""
    layers = model.trace(inputs[sample])[0]
    found = [
        {
            "labels": label_neurons(values, facets),
            "slopes": slopes(values, feeding @ weights.T).tolist(),
            "swings": swings(values).tolist(),
        }
        for values, feeding, (weights, _) in zip(layers, [inputs[sample], *layers], model.weights(), strict=False)
    ]
    means = inputs.mean(axis=0, dtype=float).tolist()
    return {"mean_inputs": means, "whole_numbers": find_whole_numbers(model, inputs[sample]), "layers": found}


def anatomy(model: TableModel) -> Anatomy:
    """Returns the model's neurons. A group has the label of its most typical one."""
    if model not in _anatomies:
        *hidden, (weights, bias) = model.weights()
        surveyed, drawn, layers = model.manifest["survey"]["layers"], model.trace(drawn_inputs(model))[0], []
        for name, parameters, found, values in zip(model.widths, hidden, surveyed, drawn, strict=True):
            alike = (by_typicality(values, neurons) for neurons in cluster(values))
            groups = [Group(neurons, found["labels"][neurons[0]], likeness=likeness) for neurons, likeness in alike]
            figures = np.array(found["slopes"]), np.array(found["swings"])
            layers.append(Layer(name, *parameters, found["labels"], *figures, groups))
        _anatomies[model] = Anatomy(model.columns.input_names, layers, model.target.output_names, weights.T, bias)
    return _anatomies[model]


def activations(model: TableModel, request: TableActivationsRequest) -> dict[str, Any]:
    check_size(len(request.rows), model.widths, len(model.target.output_names), "rows")
    inputs = model.inputs(request.rows)
    layers, outputs = model.trace(inputs, list(request.scales(model.widths).values()))
    unscaled = model.trace(inputs)[0] if request.scale_neurons else layers
    miss = None if request.actual is None else _miss(model, request.actual, outputs)
    by_name = dict(zip(model.widths, layers, strict=True))
    dissection = dissect(anatomy(model), by_name, {}, unscaled[-1], request.top, miss)
    return {"predictions": model.target.predictions(outputs)} | dissection


def effects(model: TableModel, request: TableEffectsRequest) -> dict[str, Any]:
    """Returns what each group of neurons adds to the rows' predictions, or to each class's probability."""
    check_size(len(request.rows), model.widths, len(model.target.output_names), "rows")
    inputs = model.inputs(request.rows)

    def predict(scales: Mapping[str, Floats]) -> NDArray[Any]:
        return model.target.expected(model.trace(inputs, list(scales.values()))[1])

    values = dict(zip(model.widths, model.trace(inputs)[0], strict=True))
    return measure_effects(anatomy(model), request, values, predict)


def explain(model: TableModel, rows: Sequence[Row]) -> dict[str, Any]:
    """Shapley values, sampled: from the mean row, the columns take their own values one by one, in several orders."""
    spans = model.columns.spans
    check_values(len(rows) * len(spans) * sum(model.widths.values()), "rows x columns x neurons", "rows")
    inputs, mean = model.inputs(rows), np.array([model.manifest["survey"]["mean_inputs"]], np.float32)
    baseline, outputs = model.trace(mean)[1], model.trace(inputs)[1]
    effects = {column: np.zeros_like(outputs) for column in spans}
    orders = np.random.default_rng(0).permuted(np.tile(list(spans), (_ORDERS, 1)), axis=1)
    for order in (*orders, *orders[:, ::-1]):
        mixed, before = mean.repeat(len(rows), axis=0), baseline
        for column in order:
            mixed[:, spans[column]] = inputs[:, spans[column]]
            after = model.trace(mixed)[1]
            effects[column] += (after - before) / (2 * _ORDERS)
            before = after
    explained = {
        name: {
            "baseline": float(baseline[0, position]),
            "effects": {column: plain(effect[:, position]) for column, effect in effects.items()},
            "output": plain(outputs[:, position]),
        }
        for position, name in enumerate(model.target.output_names)
    }
    return {"predictions": model.target.predictions(outputs), "outputs": explained}


def _miss(model: TableModel, given: Sequence[Cell], outputs: NDArray[Any]) -> Residuals:
    check_actual(len(given), len(outputs), "rows")
    known = [row for row, value in enumerate(given) if not is_empty(value)]

    def refusal(position: int, _: str, cause: str) -> InvalidInputError:
        return InvalidInputError(f"actual[{known[position]}] {cause}", f"actual[{known[position]}]")

    actual = np.full_like(outputs, np.nan)
    actual[known] = model.target.encode([given[row] for row in known], refusal)
    return Residuals(actual, lambda change: model.target.expected(outputs + change))
