"""Why an hour's forecast is high or low, as factors whose product is that forecast.

The network is asked again with ever more of the truth: the hour of the week alone, then the date, its holidays, and
its weather. Each factor is one answer over the one before.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.data.weather import WEATHER_COLUMNS, WeatherRow
from bikecast.model import torchscript
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.inputs.calendar import week_hours
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.serving.stations import ForecastStations
from bikecast.model.inspection import sample_year
from bikecast.model.inspection.assumed_weather import assumed_weather
from bikecast.model.inspection.dissection import plain
from bikecast.model.inspection.requests import OneSeriesRequest
from bikecast.model.inspection.trace import expected, trace

_WEEK = 168
_WORTH_TELLING = 0.05

_usual_weeks: WeakKeyDictionary[ForecastStations, Floats] = WeakKeyDictionary()


def explain(forecaster: Forecaster, request: OneSeriesRequest, provided: Sequence[WeatherRow] = ()) -> dict[str, Any]:
    """Returns each hour's factors for the request's station, or for the system, and a sentence about them."""
    model, station = forecaster.model, request.stations[0] if request.stations else None
    traced = trace(forecaster, request.model_copy(update={"stations": request.stations or ()}), None, provided)
    stations, first, series = traced.stations, traced.forecast.first_hour, traced.series
    if stations not in _usual_weeks:
        _usual_weeks[stations] = _usual_week(model, stations)
    week = _usual_weeks[stations][:, series]
    hour_of_week, ordinary = _in_typical_weather(model, stations, first, request.hours, with_holidays=False)
    _, with_holidays = _in_typical_weather(model, stations, first, request.hours, with_holidays=True)
    answers = {
        "average_hour": np.tile(week.mean(axis=0), (request.hours, 1)),
        "time_of_week": week[hour_of_week],
        "season": ordinary[:, series],
        "holiday": with_holidays[:, series],
        "weather": traced.expected,
        "recent_counts": traced.before_events,
        "new_stations": traced.with_new_stations,
        "events": traced.with_events,
        "closures": traced.mean,
    }
    steps = np.array([np.ones_like(traced.mean), *answers.values()], float)
    ratios = steps[1:] / np.maximum(steps[:-1], np.finfo(np.float32).tiny)
    flows = {}
    for position, flow in enumerate(model.flows):
        factors = dict(zip(answers, plain(ratios[..., position]), strict=True))
        reasons = [_reason(flow, dict(zip(answers, hour, strict=True))) for hour in ratios[..., position].T.tolist()]
        flows[flow] = {"mean": plain(traced.mean[:, position]), "factors": factors, "reasons": reasons}
    document = traced.forecast.document()
    shared = "observed_until", "doubted_hours", "times", "weather", "doubted_inputs", "unfamiliar_inputs"
    about = {key: document[key] for key in shared}
    with torchscript.running():
        assumed = assumed_weather(model, first, traced.weather)
    return about | {"station_id": station, "assumed_weather": assumed, "flows": flows}


def _usual_week(model: DemandModel, stations: ForecastStations) -> Floats:
    """Returns the mean of every fourth week of a year, as hours of the week x series x flows."""
    total, times = np.zeros((_WEEK, 1 + len(stations.ids), len(model.flows))), np.zeros(_WEEK)
    year_start = sample_year.first_hour(model)
    for first in range(year_start, year_start + sample_year.YEAR_HOURS, 4 * _WEEK):
        hour_of_week, rates = _in_typical_weather(model, stations, first, _WEEK, with_holidays=False)
        total[hour_of_week] += rates
        times[hour_of_week] += 1
    return plain(total / times[:, None, None])


def _in_typical_weather(
    model: DemandModel, stations: ForecastStations, first: int, count: int, with_holidays: bool
) -> tuple[NDArray[np.int64], Floats]:
    """Returns each hour's place in the week, and the network's rates when no weather is known."""
    unknown = np.full((count, len(WEATHER_COLUMNS)), np.nan, np.float32)
    with torchscript.running():
        calendar = model.network.calendar(model.hours(first, count), with_holidays)
        weather = sample_year.weather_inputs(model, first, unknown)
        output = model.network.expectation(calendar.inputs, weather[None], stations.added.borrowed)
        return week_hours(calendar).numpy(), expected(output, stations)


def _reason(flow: str, factors: Mapping[str, float]) -> str:
    (_, average), *causes = factors.items()
    telling = [(name, factor) for name, factor in causes if abs(factor - 1) >= _WORTH_TELLING]
    telling.sort(key=lambda cause: min(cause[1], 1 / max(cause[1], 1e-9)))
    told = ", ".join(f"{name.replace('_', ' ')} {factor - 1:+.0%}" for name, factor in telling)
    mean = np.prod(list(factors.values()))
    return f"{mean:,.1f} {flow}, against {average:,.1f} in an average hour: {told or 'nothing stands out'}"
