"""From weather in real units, with any part missing, to a network's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d

from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.inputs.calendar import YEAR_DAYS, waves
from bikecast.model.demand.inputs.channels import Channel
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE
from bikecast.model.scaling import Scaling


@dataclass(frozen=True)
class ChannelClimate:
    """One channel as training saw it."""

    channel: Channel
    typical: Sequence[float]
    """Its usual value, as weights of `climate_terms`."""
    limits: Sequence[float]
    """The lowest and the highest value that the network is asked about."""
    in_rain: float | None = None
    """What stands in for it while it is unknown and it rains."""


def climate_terms(first_hour: int, hours: int, year_days: float = YEAR_DAYS) -> Tensor:
    """terms x hours: a constant, four terms of the daily cycle, and two of the yearly one."""
    days = torch.arange(first_hour, first_hour + hours).double() / 24
    terms = {"constant": torch.ones_like(days)}
    terms.update(waves("day", days, 2))
    terms.update(waves("year", days / year_days, 1))
    return torch.stack(list(terms.values())).float()


class Measure(nn.Module):
    """Reads one channel from weather whose last axis is `fields`."""

    def __init__(self, channel: Channel, fields: Sequence[str]) -> None:
        super().__init__()
        self.columns, self.measure = [fields.index(name) for name in channel.fields], channel.measure

    def forward(self, weather: Tensor) -> Tensor:
        return self.measure([weather[..., column] for column in self.columns])


class WeatherEncoder(nn.Module):
    """Fills in, averages and scales the weather. A model that has seen none has no fields and no inputs."""

    fields: list[str]
    channels: dict[str, list[str]]
    names: list[str]
    typical_weights: Tensor
    limits: Tensor
    persistence_hours: Tensor
    in_rain: Tensor
    follows_rain: Tensor
    sources: Tensor
    kernels: Tensor
    means: Tensor
    factors: Tensor

    def __init__(self, climate: Sequence[ChannelClimate], scaling: Scaling) -> None:
        super().__init__()
        channels = [seen.channel for seen in climate]
        self.channels = {channel.name: list(channel.fields) for channel in channels}
        self.fields = [name for name in WEATHER_COLUMNS if any(name in channel.fields for channel in channels)]
        self.names = [name for channel in channels for name in channel.input_names]
        self.damping_inputs = sum(len(channel.input_names) for channel in channels if channel.damping is not None)
        self.rain = list(self.channels).index("rain") if "rain" in self.channels else -1
        self.hours_before, self.hours_after = HOURS_BEFORE, HOURS_AFTER
        self.measures = nn.ModuleList(Measure(channel, self.fields) for channel in channels)
        scaling = scaling.of(self.names)
        buffers = {
            "typical_weights": [seen.typical for seen in climate],
            "limits": [seen.limits for seen in climate],
            "persistence_hours": [[channel.persistence_hours] for channel in channels],
            "in_rain": [[seen.in_rain or 0] for seen in climate],
            "follows_rain": [[seen.in_rain is not None] for seen in climate],
            "kernels": [[_kernel(hours)] for channel in channels for hours in (0, *channel.averages.values())],
            "means": scaling.means,
            "factors": [1 / deviation if deviation else 0 for deviation in scaling.deviations],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        sources = [position for position, channel in enumerate(channels) for _ in channel.input_names]
        self.register_buffer("sources", torch.tensor(sources, dtype=torch.int64))

    def typical(self, first_hour: int, hours: int) -> Tensor:
        """Each channel's usual values in these hours and their margins: channels x hours."""
        terms = climate_terms(first_hour - self.hours_before, self.hours_before + hours + self.hours_after)
        return self.typical_weights.view(len(self.channels), terms.size(0)) @ terms

    def forward(self, weather: Tensor, typical: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs (batch x hours x `names`), and which channels were unknown (batch x channels x hours).

        `weather` is batch x hours x `fields`, with `hours_before` and `hours_after` around the hours. NaN is unknown.
        """
        batch, hours = weather.size(0), weather.size(1) - self.hours_before - self.hours_after
        measured: list[Tensor] = []
        for measure in self.measures:
            measured.append(measure(weather))
        if len(measured) == 0:
            return torch.zeros(batch, hours, 0), torch.zeros(batch, 0, hours, dtype=torch.bool)
        values = torch.stack(measured, 1)
        unknown, position = values.isnan(), torch.arange(values.size(-1))
        # The last known departure from typical weather fades.
        last_known = (position * ~unknown).cummax(-1).values
        anomaly = (values - typical).nan_to_num(0.0).gather(-1, last_known)
        values = typical + anomaly * torch.exp(((last_known - position) / self.persistence_hours).clamp(min=-30.0))
        if self.rain >= 0:
            wetness = measured[self.rain].nan_to_num(0.0)[:, None]
            values = torch.lerp(values, self.in_rain, unknown * self.follows_rain * wetness)
        values = values.clamp(self.limits[:, :1], self.limits[:, 1:])
        inputs = conv1d(values.index_select(1, self.sources), self.kernels, groups=self.sources.size(0)).transpose(1, 2)
        return ((inputs - self.means) * self.factors).contiguous(), unknown.narrow(-1, self.hours_before, hours)

    def column(self, inputs: Tensor, name: str) -> Tensor:
        """One of the inputs by name, or zeros if the model does not have it."""
        if name in self.names:
            return inputs[..., self.names.index(name)]
        return inputs.new_zeros(inputs.shape[:-1])

    def is_unknown(self, unknown: Tensor, channel: str) -> Tensor:
        """One channel's row of `unknown` (channels x hours). A channel that the model lacks is never known."""
        if channel in self.channels:
            return unknown[list(self.channels.keys()).index(channel)]
        return unknown.new_ones(unknown.size(1))


def _kernel(hours: float) -> list[float]:
    """Weights for the hours around one: a mean that fades over `hours` (see `Channel.averages`), or the hour itself."""
    away = torch.arange(-HOURS_BEFORE, HOURS_AFTER + 1).double()
    weights = torch.where(away / hours > 0, torch.exp(-away / hours), 0) if hours else (away == 0).double()
    return (weights / weights.sum()).tolist()
