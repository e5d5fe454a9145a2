"""Several small networks that run at once, and whose outputs are averaged."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu, softplus

LAYERS = ("hidden1", "hidden2")


def _weights(members: int, inputs: int, outputs: int, deviation: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(members, inputs, outputs) * deviation)


def side_by_side(layer: Tensor) -> Tensor:
    """Lays members x rows x neurons out as rows x all members' neurons."""
    return layer.transpose(0, 1).flatten(1)


class Ensemble(nn.Module):
    """Members of two layers each. Their hidden layers are members x rows x neurons.

    The last `damping` weather inputs skip the layers: each has a neuron of its own at the end of the second, which is
    that input times a positive gate, and is subtracted from the output. More rain therefore never means more riders.
    """

    def __init__(
        self, members: int, calendar: int, weather: int, damping: int, widths: tuple[int, int], outputs: int
    ) -> None:
        super().__init__()
        first, second = widths
        self.plain_inputs, self.plain_neurons = weather - damping, second
        self.from_calendar = _weights(members, calendar, first, 0.2)
        self.from_weather = _weights(members, self.plain_inputs, first, 0.1)
        self.first_bias = _weights(members, 1, first, 0.1)
        self.second = _weights(members, first, second + damping, first**-0.5)
        self.second_bias = _weights(members, 1, second + damping, 0.0)
        self.output = _weights(members, second, outputs, 0.0)
        self.output_bias = _weights(members, 1, outputs, 0.0)

    def hidden(self, calendar: Tensor, weather: Tensor, scales: list[Tensor] | None = None) -> list[Tensor]:
        """Both hidden layers, each multiplied by its `scales`.

        `calendar` (hours x inputs) is shared by a batch of `weather` (batch x hours x inputs).
        """
        rows = weather.flatten(0, 1)
        plain, damping = rows[:, : self.plain_inputs], rows[:, self.plain_inputs :]
        by_hour = (calendar @ self.from_calendar + self.first_bias).repeat(1, weather.size(0), 1)
        first = silu(by_hour.baddbmm_(plain.expand(by_hour.size(0), -1, -1), self.from_weather))
        if scales is not None:
            first = first * scales[0]
        sums = torch.baddbmm(self.second_bias, first, self.second)
        gates = softplus(sums[..., self.plain_neurons :].contiguous())
        second = torch.cat([silu(sums)[..., : self.plain_neurons], gates * damping], -1)
        if scales is not None:
            second = second * scales[1]
        return [first, second]

    def damping(self, second: Tensor) -> Tensor:
        """What the damping neurons take from each member's outputs: members x rows."""
        return second[..., self.plain_neurons :].sum(-1)

    def output_weights(self) -> Tensor:
        """The output layer, members x neurons x outputs. A damping neuron's weight is -1."""
        return pad(self.output, [0, 0, 0, self.second.size(2) - self.plain_neurons], value=-1.0)

    def member_outputs(self, second: Tensor, outputs: Tensor | None = None) -> Tensor:
        """Each member's own outputs, or only those numbered in `outputs`: members x rows x outputs."""
        weights, bias = self.output_weights(), self.output_bias
        if outputs is not None:
            return torch.baddbmm(bias[..., outputs], second, weights[..., outputs])
        return torch.baddbmm(bias, second, weights)

    def mean_output_layer(self) -> tuple[Tensor, Tensor]:
        """The weights and bias that give the members' mean output from their neurons `side_by_side`."""
        return self.output_weights().flatten(0, 1) / self.output.size(0), self.output_bias.mean([0, 1])

    def forward(self, second: Tensor) -> Tensor:
        """The members' mean output, rows x outputs. Log rates are averaged, so neurons' contributions add up."""
        weights, bias = self.mean_output_layer()
        return torch.addmm(bias, side_by_side(second), weights)
