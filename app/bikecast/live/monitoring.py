"""How fresh a served model's counts are, and how well it forecast them."""

from typing import NamedTuple

import numpy as np

from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest

SCORED_HOURS = 24


class Miss(NamedTuple):
    """Each as a share of the trips observed."""

    error: float
    """The sum of absolute errors, by hour, station and flow."""
    bias: float
    """Trips forecast less trips observed."""


def last_observed_hour(forecaster: Forecaster) -> int | None:
    now = forecaster.model.system.clock.current_hour()
    return forecaster.observed.latest_hour(now + 1) if forecaster.observed else None


def recent_miss(forecaster: Forecaster) -> Miss | None:
    """The last day of observed counts against a forecast made before it began, given the weather observed.

    It depends only on the version and the database, so every worker and replica gives the same figures.
    """
    model, last = forecaster.model, last_observed_hour(forecaster)
    if last is None:
        return None
    clock, end = model.system.clock, last + 1
    first = max(end - SCORED_HOURS, model.facts.counted_until(end) or 0)  # hours that it trained on would flatter it
    if first >= end:
        return None
    seen = forecaster.counts(first, end)
    weather = [{"time": clock.time(first + row), **_named(values)} for row, values in enumerate(seen.weather.tolist())]
    asked = {"start": clock.time(first), "hours": end - first, "weather": weather, "quantiles": ()}
    forecast = forecaster.forecast(ForecastRequest.model_validate(asked))
    mean = forecast.mean[:, : len(seen.station_ids)] if model.stations else forecast.system_mean[:, None]
    counts, shares = (values[..., model.flow_positions] for values in (seen.counts, np.nan_to_num(seen.shares, nan=1)))
    known = ~np.isnan(counts) & (shares > 0)
    if not (trips := float(counts[known].sum())):
        return None
    errors = (mean * shares - counts)[known]
    return Miss(float(np.abs(errors).sum()) / trips, float(errors.sum()) / trips)


def _named(values: list[float]) -> dict[str, float | str]:
    known = {column: value for column, value in zip(WEATHER_COLUMNS, values, strict=True) if not np.isnan(value)}
    return {column: CONDITIONS[int(value)] if column == "condition" else value for column, value in known.items()}
