"""Why an hour's forecast is high or low, as factors whose product is that forecast.

The network is asked again with ever more of the truth: the hour of the week alone, then the date, its holidays, and
its weather. Each factor is one answer over the one before.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.data.weather import WEATHER_COLUMNS, WeatherRow
from bikecast.model import torchscript
from bikecast.model.demand.calendar import Calendar, calendar
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.roster import Roster
from bikecast.model.demand.trace import expected, trace
from bikecast.model.demand.weather import padded
from bikecast.model.inspection import sample_year
from bikecast.model.inspection.dissection import plain
from bikecast.model.inspection.requests import OneSeriesRequest

_WEEK = 168
_WORTH_TELLING = 0.05

_usual_weeks: WeakKeyDictionary[Roster, Floats] = WeakKeyDictionary()


def explain(forecaster: Forecaster, request: OneSeriesRequest, provided: Sequence[WeatherRow] = ()) -> dict[str, Any]:
    model, station = forecaster.model, request.stations[0] if request.stations else None
    traced = trace(forecaster, request.model_copy(update={"stations": request.stations or ()}), None, provided)
    roster, first, series = traced.batch.outlook.roster, traced.forecast.first_hour, traced.series
    if roster not in _usual_weeks:
        _usual_weeks[roster] = _usual_week(model, roster)
    week, ordinary = _usual_weeks[roster][:, series], _without_holidays(model, first, request.hours)
    answers = {
        "average_hour": np.tile(week.mean(axis=0), (request.hours, 1)),
        "time_of_week": week[_hour_of_week(ordinary)],
        "season": _in_typical_weather(model, roster, first, ordinary)[:, series],
        "holiday": _in_typical_weather(model, roster, first, model.calendar(first, request.hours))[:, series],
        "weather": traced.expected,
        "recent_counts": traced.before_closures,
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
    about = {key: document[key] for key in ("observed_until", "times", "weather")}
    return about | {"station_id": station, "flows": flows}


def _usual_week(model: DemandModel, roster: Roster) -> Floats:
    """Hours of the week x series x flows: the mean of every fourth week of a year."""
    total, times = np.zeros((_WEEK, 1 + len(roster.stations), len(model.flows))), np.zeros(_WEEK)
    for first in range(0, sample_year.YEAR_HOURS, 4 * _WEEK):
        first += sample_year.first_hour(model)
        hours = _without_holidays(model, first, _WEEK)
        total[_hour_of_week(hours)] += _in_typical_weather(model, roster, first, hours)
        times[_hour_of_week(hours)] += 1
    return plain(total / times[:, None, None])


def _hour_of_week(hours: Calendar) -> NDArray[np.int64]:
    return hours.weekday * 24 + hours.hour


def _without_holidays(model: DemandModel, first: int, count: int) -> Calendar:
    hours = calendar(model.system.model_copy(update={"holidays": None, "extra_holidays": ()}), first, count)
    hours.topics["holiday"] = dict.fromkeys(hours.topics["holiday"], np.zeros(count))  # the year's end is one too
    return hours


def _in_typical_weather(model: DemandModel, roster: Roster, first: int, hours: Calendar) -> Floats:
    unknown = padded(np.full((len(hours.hour), len(WEATHER_COLUMNS)), np.nan, np.float32))
    weather = model.scaled_weather(unknown, model.climate.typical(first, len(hours.hour)))[0]
    with torchscript.running():
        return expected(model.run(torch.from_numpy(hours.inputs(model.calendar_inputs)), weather), roster)


def _reason(flow: str, factors: Mapping[str, float]) -> str:
    (_, average), *causes = factors.items()
    telling = [(name, factor) for name, factor in causes if abs(factor - 1) >= _WORTH_TELLING]
    telling.sort(key=lambda cause: min(cause[1], 1 / max(cause[1], 1e-9)))
    told = ", ".join(f"{name.replace('_', ' ')} {factor - 1:+.0%}" for name, factor in telling)
    mean = np.prod(list(factors.values()))
    return f"{mean:,.1f} {flow}, against {average:,.1f} in an average hour: {told or 'nothing stands out'}"
