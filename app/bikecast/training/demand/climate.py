"""Finds which weather a data set has, what is typical of it, and how to scale it."""

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats, History
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.inputs.weather import ChannelClimate, Measure, WeatherEncoder, climate_terms
from bikecast.model.demand.serving.weather_rows import with_margins
from bikecast.model.scaling import Scaling
from bikecast.training.demand.pretrained import SharedInputs

YEAR_HOURS = 8766
_MONTH_HOURS = 28 * 24
_WEEKS_FOR_SEASONS = 30
_YEARLY_TERMS = 2  # the last of `climate_terms`


def fit_weather_encoder(history: History, shared: SharedInputs) -> tuple[WeatherEncoder, Scaling]:
    """Returns the encoder for this history's weather, and its scaling.

    The inputs that pretraining had keep its scale. Damping inputs stay as they are, from 0 up.
    """
    climate = _climate(history, shared)
    unscaled = WeatherEncoder(climate, Scaling((), (), ()))
    centred = unscaled.names[: len(unscaled.names) - unscaled.damping_inputs]
    own = Scaling.fit(centred, weather_inputs(unscaled, history)[:, : len(centred)].numpy())
    scaling = own.overruled_by(shared.scaling).of(unscaled.names)
    return WeatherEncoder(climate, scaling), scaling


def weather_ranges(weather: Floats, shared: SharedInputs) -> dict[str, tuple[float, float]]:
    """Returns each field's lowest and highest value, in these hours (x WEATHER_COLUMNS) or in pretraining."""
    ranges = {}
    for name, column in zip(WEATHER_COLUMNS, weather.T, strict=True):
        if len(seen := np.r_[column[~np.isnan(column)], shared.weather_ranges.get(name, ())]):
            ranges[name] = round(float(seen.min()), 2), round(float(seen.max()), 2)
    return ranges


def weather_inputs(encoder: WeatherEncoder, history: History, hidden: tuple[str, ...] = ()) -> Tensor:
    """Returns the history's weather as hours x inputs, as if the `hidden` fields were unknown."""
    weather = np.where(np.isin(WEATHER_COLUMNS, hidden), np.float32("nan"), history.weather)
    fields = with_margins(weather)[..., [WEATHER_COLUMNS.index(name) for name in encoder.fields]]
    return encoder.forward(torch.from_numpy(fields), encoder.typical(history.first_hour, len(weather)))[0][0]


def _climate(history: History, shared: SharedInputs) -> list[ChannelClimate]:
    """Returns each channel that is known in a quarter of the hours, or for a month."""
    hours = len(history.weather)
    terms, climate = climate_terms(history.first_hour, hours).numpy(), []
    for channel in CHANNELS:
        values = Measure(channel, WEATHER_COLUMNS)(torch.tensor(history.weather)).numpy()
        seen = np.flatnonzero(~np.isnan(values))
        if len(seen) < min(hours / 4, _MONTH_HOURS):
            continue
        low, high = float(values[seen].min()), float(values[seen].max())
        reach = low - (high - low) / 10, high + (high - low) / 10, *shared.limits.get(channel.name, ())
        limits = (0, np.inf) if channel.damping else (min(reach), max(reach))
        used = len(terms) if channel.has_cycles else 1
        if channel.has_cycles and len(np.unique(seen % YEAR_HOURS // 168)) < _WEEKS_FOR_SEASONS:
            # Too little of the year for its cycle: the last weeks are the best guess at the coming ones.
            seen, used = seen[-_MONTH_HOURS:], used - _YEARLY_TERMS
        typical = np.zeros(len(terms))
        typical[:used] = np.linalg.lstsq(terms[:used, seen].T, values[seen], rcond=1e-2)[0]
        climate.append(ChannelClimate(channel, typical.tolist(), limits, channel.in_rain))
    return climate
