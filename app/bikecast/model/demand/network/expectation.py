"""Expected demand from the calendar and the weather alone, before recent counts correct it."""

import torch
from torch import Tensor, nn

from bikecast.model.demand.network.ensemble import Ensemble

NetworkOutput = tuple[Tensor, Tensor, Tensor, list[Tensor]]
"""Log totals (batch x hours x flows), the damping in them (batch x hours), the stations' shares of them (batch x hours
x stations x flows), and the hidden layers: the system's two, then the stations' two."""


class Expectation(nn.Module):
    """`system` gives the log of all trips in an hour, and `stations` the logit of each station's share of them."""

    def __init__(self, system: Ensemble, stations: Ensemble | None) -> None:
        super().__init__()
        self.system, self.stations = system, stations

    def forward(
        self, calendar: Tensor, weather: Tensor, borrowed: Tensor, scales: list[Tensor] | None = None
    ) -> NetworkOutput:
        """One pass of both ensembles, for hours of calendar inputs and a batch of weather inputs.

        The trained stations' shares sum to 1. Added stations come on top, by their weights in `borrowed`.
        """
        batch, hours = weather.size(0), weather.size(1)
        layers = self.system.hidden(calendar, weather, scales)
        log_total = self.system(layers[1]).view(batch, hours, -1)
        damping = self.system.damping(layers[1]).mean(0).view(batch, hours)
        shares = torch.ones_like(log_total)[:, :, None]
        if self.stations is not None:
            layers += self.stations.hidden(calendar, weather, None if scales is None else scales[2:])
            logits = self.stations(layers[-1]).view(batch, hours, -1, log_total.size(-1))
            log_shares = logits.transpose(-1, -2).contiguous().log_softmax(-1)
            log_shares = torch.cat([log_shares, log_shares @ borrowed.T], -1)
            shares = log_shares.exp_().transpose(-1, -2).contiguous()
        return log_total, damping, shares, layers
