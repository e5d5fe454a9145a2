"""How unsure the forecast of the whole system is: its dispersion, given the weather."""

import torch
from torch import Tensor, nn

LONGEST_LEAD = 336  # what the corrections are trained for; later hours are treated as this one
# Systems grow and shrink: a year after the last count, the level is unsure by about a quarter.
_YEARLY_VARIANCE = 0.06


def lead_features(lead: Tensor) -> Tensor:
    """A lead of 1 is the hour after the last count."""
    lead = lead.clamp(max=LONGEST_LEAD)
    return torch.stack([torch.exp(-lead / 3), torch.exp(-lead / 24), torch.log1p(lead / 24) / 2], -1)


def hour_features(lead: Tensor, unrest: Tensor, off: Tensor, festive: Tensor) -> Tensor:
    return torch.cat([lead_features(lead), torch.stack([unrest, off, festive, torch.ones_like(unrest)], -1)], -1)


def staleness(lead: Tensor) -> Tensor:
    """The dispersion to add for hours past LONGEST_LEAD."""
    return _YEARLY_VARIANCE * ((lead - LONGEST_LEAD) / 8760).clamp(0, 2)


def ageing(hours_since_training: Tensor, hours_trained_on: int) -> Tensor:
    """What to multiply the dispersion by. Errors within a short history understate those of the seasons after it."""
    return 1 + 0.25 * (hours_since_training / hours_trained_on).clamp(0, 3)


class Spread(nn.Module):
    usual_log_total: Tensor
    unknown_weather: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.by_hour = nn.Parameter(torch.tensor([-1.0, -0.3, 0.4, 1.0, 0.4, 1.0, -4.0]))
        self.by_weather = nn.Parameter(torch.tensor([-0.3, 2.5]))
        self.register_buffer("usual_log_total", torch.zeros(()))
        self.register_buffer("unknown_weather", torch.zeros(channels))

    def forward(self, hour: Tensor, log_total: Tensor, damped: Tensor, unknown: Tensor) -> Tensor:
        """`unknown` is (..., channels, hours), 1 where typical weather stands in."""
        size = (log_total - self.usual_log_total).clamp(-4.0, 2.0)
        log_dispersion = hour @ self.by_hour + self.by_weather[0] * size + self.by_weather[1] * torch.tanh(damped)
        return log_dispersion.clamp(-8.0, 0.0).exp() + self.unknown_weather @ unknown
