"""The weather that a forecast went by, in the request's units, also where the model filled it in.

A model fills in its own scaled inputs, not temperatures. Each is turned back by finding the value that would give it.
"""

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE
from bikecast.model.inspection.sample_year import weather_inputs

_CANDIDATES = {
    "temperature_c": np.arange(-400, 501) / 10,
    "humidity_pct": np.arange(101.0),
    "wind_kmh": np.arange(801) / 10,
}


def assumed_weather(model: DemandModel, first: int, weather: Floats) -> dict[str, list[float]]:
    """Returns each hour's temperature, humidity and wind, as far as the model knows them.

    `weather` is a batch of one for the hours from `first` on, with margins. Needs `torchscript.running()`.
    """
    encoder, known = model.network.weather, weather[0, HOURS_BEFORE:-HOURS_AFTER]
    inputs: Tensor = encoder(model.weather_tensor(weather), encoder.typical(first, len(known)))[0][0]
    assumed = {}
    for field, candidates in _CANDIDATES.items():
        channels = [name for name, fields in model.weather_channels.items() if fields[0] == field]
        columns, position = [encoder.names.index(name) for name in channels], WEATHER_COLUMNS.index(field)
        if not columns:
            continue
        tried = np.full((len(candidates), len(WEATHER_COLUMNS)), np.nan, np.float32)
        tried[:, position] = candidates
        encoded = weather_inputs(model, first, tried)[:, columns]
        # Past the model's limits, all values give the same inputs.
        telling = np.flatnonzero((encoded.diff(dim=0).abs().sum(1) > 1e-5).numpy())
        if telling.size:
            within = slice(telling[0], telling[-1] + 2)
            nearest = candidates[within][torch.cdist(inputs[:, columns], encoded[within]).argmin(1).numpy()]
            assumed[field] = np.where(np.isnan(known[:, position]), nearest, known[:, position]).round(1).tolist()
    return assumed
