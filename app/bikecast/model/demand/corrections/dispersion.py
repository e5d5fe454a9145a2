"""How unsure the forecast of the whole system is."""

import torch
from torch import Tensor, nn

from bikecast.model.demand.corrections.fading import faded
from bikecast.model.demand.settings import DispersionSettings

# Where learning starts: each feature's weight in the log dispersion.
_HOUR_WEIGHTS = {
    "next_hours": -1.0,
    "next_day": -0.3,
    "days_ahead": 0.4,
    "volatility": 1.0,
    "day_off": 0.4,
    "festive": 1.0,
    "constant": -4.0,
}
_SIZE_WEIGHT, _DAMPING_WEIGHT = -0.3, 2.5


def lead_features(lead: Tensor, longest_lead: int) -> dict[str, Tensor]:
    """How far ahead each hour is, at several scales. A lead of 1 is the hour after the last count."""
    lead = lead.clamp(max=longest_lead)
    return {
        "next_hour": faded(lead - 1),
        "next_hours": torch.exp(-lead / 3),
        "next_day": torch.exp(-lead / 24),
        "days_ahead": torch.log1p(lead / 24) / 2,
    }


class DispersionModel(nn.Module):
    """Gives the dispersion of the system's count, whose variance is `mean + dispersion * mean**2`."""

    settings: DispersionSettings
    usual_log_total: Tensor
    unknown_weather: Tensor
    """For each channel, the dispersion that not knowing it adds."""

    def __init__(self, settings: DispersionSettings, channels: int) -> None:
        super().__init__()
        self.settings, self.names = settings, list(_HOUR_WEIGHTS)
        self.by_hour = nn.Parameter(torch.tensor(list(_HOUR_WEIGHTS.values())))
        self.by_weather = nn.Parameter(torch.tensor([_SIZE_WEIGHT, _DAMPING_WEIGHT]))
        self.register_buffer("usual_log_total", torch.zeros(()))
        self.register_buffer("unknown_weather", torch.zeros(channels))

    def hour_features(self, lead: Tensor, volatility: Tensor, off: Tensor, festive: Tensor) -> Tensor:
        """What is known of each hour before its weather: hours x features."""
        features = lead_features(lead, self.settings.longest_lead)
        features.update({"volatility": volatility, "day_off": off, "festive": festive, "constant": torch.ones(1)})
        return torch.stack([features[name].float().expand_as(lead) for name in self.names], -1)

    def staleness(self, lead: Tensor) -> Tensor:
        """The dispersion to add for hours past the longest lead."""
        return self.settings.yearly_variance * ((lead - self.settings.longest_lead) / 8760).clamp(0, 2)

    def ageing(self, hours_since_training: Tensor, hours_trained_on: int) -> Tensor:
        """What to multiply the dispersion by. Errors within a short history understate those of later seasons."""
        return 1 + self.settings.ageing * (hours_since_training / max(hours_trained_on, 1)).clamp(0, 3)

    def forward(self, hour_features: Tensor, log_total: Tensor, damping: Tensor, unknown: Tensor) -> Tensor:
        """The dispersion in each hour. `unknown` is (..., channels, hours), with 1 where typical weather stands in."""
        per_size, per_damping = self.by_weather.unbind()
        size = (log_total - self.usual_log_total).clamp(-4.0, 2.0)
        log_dispersion = hour_features @ self.by_hour + per_size * size + per_damping * torch.tanh(damping)
        return log_dispersion.clamp(-8.0, 0.0).exp() + self.unknown_weather @ unknown
