"""Hours of every kind to watch a demand model's neurons on. No counts are needed, so any version can be labelled."""

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.calendar import WEEKDAYS
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.weather import CHANNELS, padded
from bikecast.model.inspection.labels import Facet

YEAR_HOURS = 52 * 168
_EVERY = 5  # shares no factor with a week's hours, so each of them comes up
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WORDS = {"temperature": ("cold", "mild weather", "warmth"), "humidity": ("dry air", "usual humidity", "humid air")}


def first_hour(model: DemandModel) -> int:
    """Of the year that ends with the training data."""
    return int(model.facts.spans[-1, 1]) - YEAR_HOURS


def sample_year(model: DemandModel) -> tuple[Tensor, Tensor, list[Facet]]:
    """Calendar inputs, scaled weather inputs, and the ways to tell their rows apart."""
    first, rows = first_hour(model), slice(None, None, _EVERY)
    hours, weather = model.calendar(first, YEAR_HOURS), _drawn_weather(model)
    scaled = model.scaled_weather(padded(weather), model.climate.typical(first, YEAR_HOURS))[0][0]
    months = model.system.clock.wall_hours(first, YEAR_HOURS).astype("datetime64[h]").astype("datetime64[M]")
    facets = [
        Facet(hours.off[rows].astype(int), ("working days", "days off")),
        Facet(hours.weekday[rows], [day.title() for day in WEEKDAYS], ordered=True, cyclic=True),
        Facet(hours.festive[rows].astype(int), ("ordinary days", "holidays")),
        Facet(months[rows].astype(int) % 12, _MONTHS, ordered=True, cyclic=True),
        Facet(hours.hour[rows], [str(hour) for hour in range(24)], "{} h", ordered=True, cyclic=True),
    ]
    for channel in model.climate.channels:
        values = weather[rows, WEATHER_COLUMNS.index(CHANNELS[channel][0])]
        if channel in ("rain", "snow"):
            facets.append(Facet((values > 0).astype(int), (f"no {channel}", channel)))
        elif channel not in ("rain_amount", "heat"):
            facets.append(Facet.of_numbers(values, channel, _WORDS.get(channel)))
    return torch.from_numpy(hours.inputs(model.calendar_inputs)[rows].copy()), scaled[rows], facets


def _drawn_weather(model: DemandModel) -> Floats:
    """Drawn without regard to the season, so that a neuron for cold is not taken for one for January."""
    random, limits = np.random.default_rng(0), dict(zip(CHANNELS, model.climate.limits, strict=True))
    spells = YEAR_HOURS // 12
    drawn = {
        CHANNELS[channel][0]: np.interp(random.uniform(0.15, 0.85, spells), (0, 1), limits[channel])
        for channel in ("temperature", "humidity", "wind")
    }
    drawn["cloud_pct"] = random.uniform(0, 100, spells)
    drawn["precipitation_mm"] = random.exponential(1.5, spells) * (random.random(spells) < 0.15)
    drawn["snowfall_cm"] = random.exponential(0.5, spells) * (random.random(spells) < 0.05)
    columns = [drawn.get(column, np.full(spells, np.nan)) for column in WEATHER_COLUMNS]
    return np.array(columns, np.float32).T.repeat(12, axis=0)
