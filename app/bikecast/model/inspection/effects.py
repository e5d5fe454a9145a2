"""What each group of neurons does to the prediction, in its own unit, found by running the network without it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model.inspection.anatomy import Anatomy, Layer
from bikecast.model.inspection.dissection import plain
from bikecast.model.inspection.groups import Group
from bikecast.model.inspection.requests import Selection, check_layer, check_values

_MOST_MULTIPLICATIONS = 20_000_000_000

Predict = Callable[[Mapping[str, Floats]], NDArray[Any]]
"""From a factor for every neuron of every layer to the prediction, as rows x outputs."""


def measure_effects(
    anatomy: Anatomy, selection: Selection, values: Mapping[str, Floats], predict: Predict, series: int = 1
) -> dict[str, Any]:
    """Returns an `answers.Effects`, with the largest effects first.

    `values` are the layers, each rows x neurons. `series` is how many sets of outputs one pass works out.
    """
    name = anatomy.layers[-1].name if selection.layer is None else selection.layer
    check_layer(anatomy.widths, name, "layer")
    depth = list(anatomy.widths).index(name)
    weights = anatomy.weights_to_outputs()[depth]
    groups = _selected(anatomy.layers[depth], selection.group, weights)
    a_row = sum(layer.weights.size for layer in anatomy.layers) + series * anatomy.output_weights.size
    check_values(len(groups) * len(values[name]) * a_row, "groups x rows x weights", "layer", _MOST_MULTIPLICATIONS)

    whole = {layer: np.ones(width, np.float32) for layer, width in anatomy.widths.items()}
    predicted = predict(whole)
    measured: list[dict[str, Any]] = []
    for number, group in groups:
        neurons, scale = list(group.neurons), whole[name].copy()
        scale[neurons] = 0
        effects = predicted - predict(whole | {name: scale})
        measured.append(
            {
                "group": number,
                "neurons": neurons,
                "label": group.label,
                "dip_label": group.dip_label,
                "likeness": group.likeness,
                "activation": plain(values[name][:, neurons].mean(axis=1)),
                "output_weights": dict(zip(anatomy.outputs, weights[neurons].sum(axis=0).tolist(), strict=True)),
                "effects": dict(zip(anatomy.outputs, plain(effects.T), strict=True)),
            }
        )
    measured.sort(key=lambda entry: -np.abs(list(entry["effects"].values())).sum())
    return {"layer": name, "predicted": dict(zip(anatomy.outputs, plain(predicted.T), strict=True)), "groups": measured}


def _selected(layer: Layer, number: int | None, weights: NDArray[Any]) -> list[tuple[int, Group]]:
    """Returns the layer's groups that reach the output, or each neuron of one group as a group of its own."""
    if number is None:
        return [(number, group) for number, group in enumerate(layer.groups) if weights[list(group.neurons)].any()]
    if number >= len(layer.groups):
        last = len(layer.groups) - 1
        raise InvalidInputError(f"{layer.name} has no group {number}; its groups are 0 to {last}", "group")
    return [(number, layer.alone(neuron)) for neuron in layer.groups[number].neurons]
