"""Finds which weather a data set has, what is typical of it, and how to scale it."""

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import History
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.inputs.weather import ChannelClimate, Measure, WeatherEncoder, climate_terms
from bikecast.model.demand.serving.weather_rows import with_margins
from bikecast.model.scaling import Scaling

YEAR_HOURS = 8766
_MONTH_HOURS = 28 * 24
_WEEKS_FOR_SEASONS = 30
_YEARLY_TERMS = 2  # the last of `climate_terms`


def fit_weather_encoder(history: History) -> tuple[WeatherEncoder, Scaling]:
    """Returns the encoder for this history's weather, and its scaling. Damping inputs stay as they are, from 0 up."""
    climate = _climate(history)
    unscaled = WeatherEncoder(climate, Scaling((), (), ()))
    centred = unscaled.names[: len(unscaled.names) - unscaled.damping_inputs]
    scaling = Scaling.fit(centred, weather_inputs(unscaled, history)[:, : len(centred)].numpy()).of(unscaled.names)
    return WeatherEncoder(climate, scaling), scaling


def weather_inputs(encoder: WeatherEncoder, history: History, hidden: tuple[str, ...] = ()) -> Tensor:
    """Returns the history's weather as hours x inputs, as if the `hidden` fields were unknown."""
    weather = np.where(np.isin(WEATHER_COLUMNS, hidden), np.float32("nan"), history.weather)
    fields = with_margins(weather)[..., [WEATHER_COLUMNS.index(name) for name in encoder.fields]]
    return encoder.forward(torch.from_numpy(fields), encoder.typical(history.first_hour, len(weather)))[0][0]


def _climate(history: History) -> list[ChannelClimate]:
    """Returns each channel that is known in a quarter of the hours, or for a month."""
    hours = len(history.weather)
    terms, climate = climate_terms(history.first_hour, hours).numpy(), []
    for channel in CHANNELS:
        values = Measure(channel, WEATHER_COLUMNS)(torch.tensor(history.weather)).numpy()
        seen = np.flatnonzero(~np.isnan(values))
        if len(seen) < min(hours / 4, _MONTH_HOURS):
            continue
        low, high = float(values[seen].min()), float(values[seen].max())
        limits = (0, np.inf) if channel.damping else (low - (high - low) / 10, high + (high - low) / 10)
        used = len(terms) if channel.has_cycles else 1
        if channel.has_cycles and len(np.unique(seen % YEAR_HOURS // 168)) < _WEEKS_FOR_SEASONS:
            # Too little of the year for its cycle: the last weeks are the best guess at the coming ones.
            seen, used = seen[-_MONTH_HOURS:], used - _YEARLY_TERMS
        typical = np.zeros(len(terms))
        typical[:used] = np.linalg.lstsq(terms[:used, seen].T, values[seen], rcond=1e-2)[0]
        climate.append(ChannelClimate(channel, typical.tolist(), limits))
    return climate
