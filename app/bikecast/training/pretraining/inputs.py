"""Gives several systems the same inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import DataSet
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.inputs.weather import WeatherEncoder
from bikecast.model.demand.settings import default_settings
from bikecast.model.scaling import Scaling
from bikecast.training.demand.climate import weather_ranges
from bikecast.training.demand.examples import Examples, examples
from bikecast.training.demand.fit import counted_flows
from bikecast.training.demand.pretrained import SharedInputs

# The seasons and the dates of holidays do not carry over to another country.
_LOCAL_INPUTS = ("year_sin", "year_cos", "holiday_early", "holiday_late", "after_holiday")


def shared_inputs(data_sets: Sequence[DataSet]) -> SharedInputs:
    """Returns the inputs that any of the systems has, at the mean of their scales."""
    systems = [examples(data, counted_flows(data.history), default_settings(), SharedInputs()) for data in data_sets]
    encoders = [system.weather_encoder for system in systems]
    calendar = dict.fromkeys(name for system in systems for name in system.calendar_encoder.names)
    channels = [channel for channel in CHANNELS if any(channel.name in encoder.channels for encoder in encoders)]
    plain = [channel for channel in channels if channel.damping is None]
    centred = [name for channel in plain for name in channel.input_names]
    means, deviations = zip(*(_mean_scale(name, systems) for name in centred), strict=True)
    weather = [name for channel in channels for name in channel.input_names]
    return SharedInputs(
        calendar=[name for name in calendar if not name.startswith(_LOCAL_INPUTS)],
        weather=weather,
        damping=len(weather) - len(centred),
        scaling=Scaling(tuple(centred), means, deviations),
        limits={channel.name: _widest_limits(channel.name, encoders) for channel in plain},
        weather_ranges=weather_ranges(np.concatenate([data.history.weather for data in data_sets]), SharedInputs()),
    )


def shared_examples(data: DataSet, shared: SharedInputs) -> Examples:
    """Returns a system's examples with exactly the shared inputs. One that it lacks is 0."""
    own = examples(data, counted_flows(data.history), default_settings(), shared)
    calendar = own.calendar._replace(inputs=_columns(own.calendar.inputs, own.calendar_encoder.names, shared.calendar))
    return replace(own, calendar=calendar, weather=_columns(own.weather, own.weather_encoder.names, shared.weather))


def _columns(values: Tensor, names: list[str], wanted: list[str]) -> Tensor:
    by_name = dict(zip(names, values.unbind(1), strict=True))
    return torch.stack([by_name.get(name, torch.zeros(len(values))) for name in wanted], 1)


def _mean_scale(name: str, systems: Sequence[Examples]) -> tuple[float, float]:
    scales = [system.scaling.of([name]) for system in systems if name in system.scaling.names]
    mean, deviation = np.mean([(*scale.means, *scale.deviations) for scale in scales], axis=0).round(3)
    return float(mean), float(deviation)


def _widest_limits(name: str, encoders: Sequence[WeatherEncoder]) -> tuple[float, float]:
    limits = torch.stack([one.limits[list(one.channels).index(name)] for one in encoders if name in one.channels])
    return round(float(limits.min()), 2), round(float(limits.max()), 2)
