"""Hours of every kind to watch a demand model's neurons on. No counts are needed, so any version can be labelled."""

import numpy as np
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model import torchscript
from bikecast.model.demand.inputs.calendar import MONTHS, WEEKDAYS
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.serving.weather_rows import with_margins
from bikecast.model.inspection.labels import Facet

YEAR_HOURS = 52 * 168
_EVERY = 5  # shares no factor with a week's hours, so each of them comes up
_WORDS = {"temperature": ("cold", "mild weather", "warmth"), "humidity": ("dry air", "usual humidity", "humid air")}


def first_hour(model: DemandModel) -> int:
    """Returns the first hour of the year that ends with the training data."""
    return int(model.metadata.spans[-1, 1]) - YEAR_HOURS


def weather_inputs(model: DemandModel, first: int, weather: Floats) -> Tensor:
    """Returns the network's inputs for the weather of consecutive hours. Needs `torchscript.running()`."""
    encoder = model.network.weather
    inputs: Tensor = encoder(model.weather_tensor(with_margins(weather)), encoder.typical(first, len(weather)))[0][0]
    return inputs


def sample_year(model: DemandModel) -> tuple[Tensor, Tensor, list[Facet]]:
    """Returns calendar inputs, weather inputs, and the ways to tell their rows apart."""
    first, rows, weather = first_hour(model), slice(None, None, _EVERY), _drawn_weather(model)
    with torchscript.running():
        calendar = model.network.calendar(model.hours(first, YEAR_HOURS))
        inputs = calendar.inputs[rows].clone(), weather_inputs(model, first, weather)[rows]
    months = calendar.day.numpy().astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
    facets = [
        Facet(calendar.off[rows].long().numpy(), ("working days", "days off")),
        Facet(calendar.weekday[rows].numpy(), [day.title() for day in WEEKDAYS], ordered=True, cyclic=True),
        Facet(calendar.festive[rows].long().numpy(), ("ordinary days", "holidays")),
        Facet(months[rows], [month.title() for month in MONTHS], ordered=True, cyclic=True),
        Facet(calendar.hour[rows].numpy(), [str(hour) for hour in range(24)], "{} h", ordered=True, cyclic=True),
    ]
    for channel, fields in model.weather_channels.items():
        values = weather[rows, WEATHER_COLUMNS.index(fields[0])]
        if channel in ("rain", "snow"):
            facets.append(Facet((values > 0).astype(int), (f"no {channel}", channel)))
        elif channel not in ("rain_amount", "heat"):
            facets.append(Facet.of_numbers(values, channel, _WORDS.get(channel)))
    return *inputs, facets


def _drawn_weather(model: DemandModel) -> Floats:
    """Draws weather without regard to the season, so that a neuron for cold is not taken for one for January."""
    random, channels = np.random.default_rng(0), model.weather_channels
    limits = dict(zip(channels, model.network.weather.limits.tolist(), strict=True))
    spells = YEAR_HOURS // 12
    drawn = {
        fields[0]: np.interp(random.uniform(0.15, 0.85, spells), (0, 1), limits[channel])
        for channel, fields in channels.items()
        if np.isfinite(limits[channel]).all()
    }
    drawn["cloud_pct"] = random.uniform(0, 100, spells)
    drawn["precipitation_mm"] = random.exponential(1.5, spells) * (random.random(spells) < 0.15)
    drawn["snowfall_cm"] = random.exponential(0.5, spells) * (random.random(spells) < 0.05)
    columns = [drawn.get(column, np.full(spells, np.nan)) for column in WEATHER_COLUMNS]
    return np.array(columns, np.float32).T.repeat(12, axis=0)
