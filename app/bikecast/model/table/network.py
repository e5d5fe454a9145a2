"""A table model's calculation, as `model.pt` holds it."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from bikecast.model.scaling import Scaling

ACTIVATIONS = {"sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}


class Perceptron(nn.Module):
    """A multi-layer perceptron from scaled inputs to scaled outputs. `widths` run from the inputs to the outputs."""

    def __init__(self, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(inputs, neurons) for inputs, neurons in pairwise(widths[:-1]))
        self.output = nn.Linear(widths[-2], widths[-1])
        self.activation = ACTIVATIONS[activation]()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.trace(inputs, None)[-1]

    def trace(self, inputs: Tensor, scales: list[Tensor] | None) -> list[Tensor]:
        """Returns each hidden layer (rows x neurons), then the outputs. `scales` multiplies each hidden layer."""
        layers: list[Tensor] = []
        values = inputs
        for depth, layer in enumerate(self.hidden):
            values = self.activation(layer(values))
            if scales is not None:
                values = values * scales[depth]
            layers.append(values)
        layers.append(self.output(values))
        return layers


class TableNetwork(nn.Module):
    """The whole calculation, from a row in the table's own units to its prediction, with every constant."""

    input_means: Tensor
    input_factors: Tensor

    def __init__(
        self,
        perceptron: Perceptron,
        input_scaling: Scaling,
        output_names: Sequence[str],
        output_unit: tuple[float, float],
        floor: float | None,
    ) -> None:
        super().__init__()
        self.perceptron = perceptron
        self.input_names, self.output_names = list(input_scaling.names), list(output_names)
        self.output_offset, self.output_factor = map(float, output_unit)
        self.floor = -math.inf if floor is None else float(floor)
        factors = [1 / deviation if deviation else 0.0 for deviation in input_scaling.deviations]
        self.register_buffer("input_means", torch.tensor(input_scaling.means, dtype=torch.float64))
        self.register_buffer("input_factors", torch.tensor(factors, dtype=torch.float64))

    def forward(self, inputs: Tensor) -> Tensor:
        """Returns rows x `output_names`, from rows x `input_names`: the target, or the probability of each class."""
        return expected_values(self.trace(self.scale(inputs), None)[-1], self.floor)

    def scale(self, inputs: Tensor) -> Tensor:
        """Returns the inputs as the perceptron reads them."""
        return ((inputs.double() - self.input_means) * self.input_factors).float()

    def trace(self, scaled_inputs: Tensor, scales: list[Tensor] | None) -> list[Tensor]:
        """Returns each hidden layer, then the outputs in the target's own unit (for classes, their logits)."""
        layers = self.perceptron.trace(scaled_inputs, scales)
        layers[-1] = layers[-1].double() * self.output_factor + self.output_offset
        return layers


def expected_values(outputs: Tensor, floor: float) -> Tensor:
    """Turns outputs (..., outputs) into each class's probability, or if there is only one, into a floored number."""
    return outputs.softmax(-1) if outputs.shape[-1] > 1 else outputs.clamp(min=floor)
