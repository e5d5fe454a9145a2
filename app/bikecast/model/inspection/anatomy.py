"""A network's neurons as a person reads them: named weights, and what each one responds to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.errors import InvalidInputError
from bikecast.model.inspection.answers import LayerNeurons, Neuron, Neurons
from bikecast.model.inspection.groups import Group
from bikecast.model.inspection.requests import check_layer, check_values, find_neuron


@dataclass(frozen=True)
class Layer:
    name: str
    weights: NDArray[Any]
    """neurons x what feeds them; NaN where there is no connection."""
    biases: NDArray[Any]
    labels: Sequence[str]
    slopes: NDArray[Any]
    """See `slopes`."""
    swings: NDArray[Any]
    """See `swings`."""
    groups: Sequence[Group]
    dip_labels: Sequence[str | None] = ()
    """For each neuron, see `Group.dip_label`."""
    bypass: NDArray[Any] | float = 0.0
    """neurons x inputs: the slope against an input that reaches a neuron past the layers before it."""

    @property
    def straightened(self) -> NDArray[Any]:
        """The weights of the linear layer that comes closest to this one."""
        return np.asarray(self.slopes[:, None] * np.nan_to_num(self.weights))

    def alone(self, neuron: int) -> Group:
        """Returns one neuron as a group of its own."""
        return Group((neuron,), self.labels[neuron], self.dip_labels[neuron] if self.dip_labels else None)


def slopes(values: NDArray[Any], sums: NDArray[Any]) -> NDArray[Any]:
    """For each column, the least-squares slope of a neuron's value against what it is given."""
    sums = sums - sums.mean(axis=0)
    return np.asarray((values * sums).mean(axis=0) / (sums.var(axis=0) + 1e-9))


def swings(values: NDArray[Any]) -> NDArray[Any]:
    """For each column, a neuron's deviation as a share of its mean, up to 1. Near 0, it only acts as a bias."""
    return np.asarray(np.minimum(values.std(axis=0) / (np.abs(values.mean(axis=0)) + 1e-9), 1))


@dataclass(frozen=True)
class Anatomy:
    inputs: Sequence[str]
    layers: Sequence[Layer]
    outputs: Sequence[str]
    output_weights: NDArray[Any]
    """The last layer's neurons x outputs."""
    output_bias: NDArray[Any]

    @property
    def widths(self) -> dict[str, int]:
        return {layer.name: len(layer.biases) for layer in self.layers}

    def weights_to_outputs(self) -> list[NDArray[Any]]:
        """Returns each layer's neurons x outputs: exact for the last layer, and an average slope before it."""
        weights = [self.output_weights]
        for later in reversed(self.layers[1:]):
            weights.insert(0, later.straightened.T @ weights[0])
        return weights

    def describe(self, layer: str | None = None, neuron: int | None = None) -> Neurons:
        """Every neuron, or those of one layer, or one of these."""
        chosen = self._chosen(layer, neuron)
        described, feeding, effects = [], self.inputs, None
        for own, to_output in zip(self.layers, self.weights_to_outputs(), strict=True):
            group_of = {member: number for number, group in enumerate(own.groups) for member in group.neurons}
            effects = own.bypass + (own.straightened if effects is None else own.straightened @ effects)
            neurons = [
                Neuron(
                    neuron=position,
                    group=group_of[position],
                    label=own.labels[position],
                    bias=float(own.biases[position]),
                    weights=_named(feeding, own.weights[position]),
                    input_effects=_named(self.inputs, effects[position]),
                    output_weights=_named(self.outputs, to_output[position]),
                )
                for position in chosen.get(own.name, ())
            ]
            described += [LayerNeurons(name=own.name, neurons=neurons)] if neurons else []
            feeding = [f"{own.name}.{position}" for position in range(len(own.biases))]
        return Neurons(layers=described, output_bias=_named(self.outputs, self.output_bias))

    def _chosen(self, name: str | None, neuron: int | None) -> Mapping[str, Sequence[int]]:
        if neuron is not None:
            if name is None and len(self.layers) > 1:
                raise InvalidInputError(f"name the neuron's layer too: {', '.join(self.widths)}", "layer")
            name = self.layers[0].name if name is None else name
            return {name: [find_neuron(self.widths, name, str(neuron), "neuron")]}
        if name is not None:
            check_layer(self.widths, name, "layer")
        layers = [layer for layer in self.layers if name in (None, layer.name)]
        size = sum(layer.weights.size + len(layer.biases) * len(self.inputs) for layer in layers)
        check_values(size, "the number of weights (`layer` and `neuron` choose some)", "layer")
        return {layer.name: range(len(layer.biases)) for layer in layers}


def _named(names: Sequence[str], values: NDArray[Any]) -> dict[str, float]:
    connected = np.flatnonzero(~np.isnan(values))
    numbers = values[connected].astype(float).round(6).tolist()
    return dict(zip(map(names.__getitem__, connected.tolist()), numbers, strict=True))
