"""A plain multi-layer network."""

from collections.abc import Sequence

from torch import Tensor, nn


def propagate(
    inputs: Tensor, weights: list[Tensor], biases: list[Tensor], activation: str, scales: list[Tensor] | None = None
) -> list[Tensor]:
    """Each hidden layer's values (rows x neurons), then the outputs. `scales` multiplies each hidden layer."""
    layers: list[Tensor] = []
    values = inputs
    for depth in range(len(weights) - 1):
        values = nn.functional.linear(values, weights[depth], biases[depth])
        if activation == "sigmoid":
            values = values.sigmoid()
        elif activation == "tanh":
            values = values.tanh()
        else:
            values = values.relu()
        if scales is not None:
            values = values * scales[depth]
        layers.append(values)
    layers.append(nn.functional.linear(values, weights[-1], biases[-1]))
    return layers


class TableNetwork(nn.Module):
    """Takes scaled inputs (rows x inputs). `forward` gives the scaled outputs, `trace` every layer."""

    def __init__(self, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.layers = nn.ModuleList(nn.Linear(weight.shape[1], weight.shape[0]) for weight in weights)
        for layer, weight, bias in zip(self.layers, weights, biases, strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})

    def forward(self, inputs: Tensor) -> Tensor:
        return self.trace(inputs, None)[-1]

    def trace(self, inputs: Tensor, scales: list[Tensor] | None) -> list[Tensor]:
        weights: list[Tensor] = []
        biases: list[Tensor] = []
        for layer in self.layers:
            weights.append(layer.weight)  # type: ignore[arg-type]
            biases.append(layer.bias)  # type: ignore[arg-type]
        return propagate(inputs, weights, biases, self.activation, scales)
