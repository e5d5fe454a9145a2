"""How well a served version forecasts its latest counts, for the gauges."""

from typing import NamedTuple

import numpy as np

from bikecast.data.hourly_weather import Weather
from bikecast.live.scores.days import observed_until
from bikecast.model import scoring
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest

SCORED_HOURS = 24


class RecentError(NamedTuple):
    """Each as a part of the trips observed."""

    error: float
    """The sum of the mean's absolute errors, by hour, station and flow."""
    bias: float
    """Trips forecast less trips observed."""


def recent_error(forecaster: Forecaster) -> RecentError | None:
    """Compares the last day of observed counts with a forecast made before it began, given the weather observed.

    Unlike the live score, this judges the version that is served now, and does not blame it for a wrong weather
    forecast. It depends only on the version and the database, so every worker and replica gives the same figures.
    """
    model, clock = forecaster.model, forecaster.model.system.clock
    end = observed_until(forecaster, clock.current_hour() + 1)
    if end is None:
        return None
    first = max(end - SCORED_HOURS, model.metadata.counted_until(end) or 0)  # hours that it trained on would flatter it
    if first >= end:
        return None
    counted = forecaster.counts(first, end)
    weather = tuple(Weather(np.arange(first, end), counted.weather).rows(clock, first, end))
    request = ForecastRequest(start=clock.time(first), hours=end - first, weather=weather, quantiles=())
    mean, dispersion = forecaster.forecast(request).series
    columns = len(counted.station_ids)
    comparison = scoring.compare(counted, model.flow_positions, mean, dispersion, np.zeros_like(mean[:, -columns:]))
    actual, errors = comparison.actual[:, -columns:], (comparison.mean - comparison.actual)[:, -columns:]
    if not (trips := float(np.nansum(actual))):
        return None
    return RecentError(float(np.nansum(np.abs(errors))) / trips, float(np.nansum(errors)) / trips)
