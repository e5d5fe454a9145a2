"""The stored network: expected demand from the calendar and the weather, and the parts that correct it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from bikecast.model.demand.drift import Drift
from bikecast.model.demand.spread import Spread
from bikecast.model.demand.station_correction import StationCorrection

LAYERS = ("hidden1", "hidden2")


def _weights(members: int, inputs: int, outputs: int, deviation: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(members, inputs, outputs) * deviation)


class Members(nn.Module):
    """Several two-layer networks that run at once. Their hidden layers are members x rows x neurons.

    The last `damping` weather inputs skip the layers: each has a neuron of its own at the end of the second, which is
    that input times a positive gate, and is subtracted from the output. More rain therefore never means more riders.
    """

    def __init__(
        self, members: int, calendar: int, weather: int, damping: int, widths: tuple[int, int], outputs: int
    ) -> None:
        super().__init__()
        first, second = widths
        self.plain, self.width = weather - damping, second
        self.from_calendar = _weights(members, calendar, first, 0.2)
        self.from_weather = _weights(members, self.plain, first, 0.1)
        self.first_bias = _weights(members, 1, first, 0.1)
        self.second = _weights(members, first, second + damping, first**-0.5)
        self.second_bias = _weights(members, 1, second + damping, 0.0)
        self.output = _weights(members, second, outputs, 0.0)
        self.output_bias = _weights(members, 1, outputs, 0.0)

    def hidden(self, calendar: Tensor, weather: Tensor, scales: list[Tensor] | None = None) -> list[Tensor]:
        """`calendar` (hours x inputs) is shared by a batch of `weather` (batch x hours x inputs)."""
        rows = weather.flatten(0, 1)
        by_hour = (calendar @ self.from_calendar + self.first_bias).repeat(1, weather.size(0), 1)
        first = silu(by_hour.baddbmm_(rows[:, : self.plain].expand(by_hour.size(0), -1, -1), self.from_weather))
        if scales is not None:
            first = first * scales[0]
        sums = torch.baddbmm(self.second_bias, first, self.second)
        gates = softplus(sums[..., self.width :].contiguous())
        second = torch.cat([silu(sums)[..., : self.width], gates * rows[:, self.plain :]], -1)
        if scales is not None:
            second = second * scales[1]
        return [first, second]

    def damped(self, second: Tensor) -> Tensor:
        return second[..., self.width :].sum(-1, keepdim=True)

    def each(self, second: Tensor) -> Tensor:
        """members x rows x outputs."""
        return torch.baddbmm(self.output_bias, second[..., : self.width], self.output) - self.damped(second)

    def forward(self, second: Tensor) -> tuple[Tensor, Tensor]:
        """The members' mean output, and how much damping took from it. Log rates are averaged, so neurons add up."""
        side_by_side = second[..., : self.width].transpose(0, 1).flatten(1) / second.size(0)
        damped = self.damped(second).mean(0)
        return torch.addmm(self.output_bias.mean(0), side_by_side, self.output.flatten(0, 1)) - damped, damped


class DemandNetwork(nn.Module):
    """`system` gives the log of all trips in an hour, and `stations` the log of each station's share of them."""

    net_weights: Tensor

    def __init__(
        self,
        system: Members,
        stations: Members | None,
        drift: Drift,
        spread: Spread,
        station_correction: StationCorrection | None,
        net_weights: Tensor,
    ) -> None:
        super().__init__()
        self.system, self.stations = system, stations
        self.drift, self.spread, self.station_correction = drift, spread, station_correction
        self.register_buffer("net_weights", net_weights)

    def forward(
        self, calendar: Tensor, weather: Tensor, scales: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        """Log totals (batch x hours x flows), the damping in them (batch x hours), the stations' logits
        (batch x hours x stations x flows), and the hidden layers: the system's two, then the stations' two.
        """
        batch, hours = weather.size(0), weather.size(1)
        layers = self.system.hidden(calendar, weather, scales)
        log_total, damped = self.system(layers[1])
        flows = log_total.size(-1)
        logits = torch.zeros(batch, hours, 1, flows)
        if self.stations is not None:
            layers += self.stations.hidden(calendar, weather, None if scales is None else scales[2:])
            logits = self.stations(layers[3])[0].view(batch, hours, -1, flows)
        return log_total.view(batch, hours, flows), damped.view(batch, hours), logits, layers
