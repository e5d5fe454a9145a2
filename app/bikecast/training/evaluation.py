"""The figures of `bikecast backtest`."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import FLOWS, DataSet
from bikecast.errors import InvalidInputError
from bikecast.training.backtest import Replayed, replay, until
from bikecast.training.demand.descent import part_of
from bikecast.training.demand.fit import fit
from bikecast.training.demand.train import FEWEST_DAYS, prepared
from bikecast.training.scores import Errors
from bikecast.training.stock_backtest import failed_trips

_LEAD_BANDS = (1, 2, 4, 7, 13, 25, 49, 97, 169, 337)
# Forecasts made at one time of day would confuse the lead with the hour, so the leads get origins that rotate.
_ROTATING_HOURS = 19


def evaluate(
    data: DataSet,
    days: int,
    hours: int = 24,
    start_hour: int = 0,
    with_weather: bool = True,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
    effort: float = 1.0,
) -> dict[str, Any]:
    data = prepared(data)
    history, clock = data.history, data.system.clock
    first = history.end_hour - 24 * days
    first += int(start_hour - clock.wall_hours(first, 1)[0]) % 24
    if (spare := (len(history.counts) // 24) - FEWEST_DAYS) < days:
        raise InvalidInputError(f"the counts leave {spare} days to test on after training; use a smaller --days")
    model = fit(prepared(until(data, first)), seed, effort, part_of(progress, 0, 0.7)).load()
    origins, rotating = (range(first, history.end_hour, step) for step in (24, _ROTATING_HOURS))
    daily = replay(model, data, origins, hours, with_weather, part_of(progress, 0.7, 0.85))
    by_lead = _by_lead(Errors(replay(model, data, rotating, hours, with_weather, part_of(progress, 0.85, 1))), hours)
    errors = Errors(daily)
    if not errors.scores():
        raise InvalidInputError(f"the last {days} days hold no trips to score against")
    hour_of_day = np.array([clock.wall_hours(origin, hours) % 24 for origin in origins])[..., None, None]
    overall = {"stations": errors.finest} if data.stations else {}
    stations = {s.station_id: errors.of_series(series) for series, s in enumerate(data.stations, 1)}
    return {
        "first": clock.iso(first),
        "forecasts": len(origins),
        "overall": _table(errors, overall | {"system": errors.system}),
        "by_lead": by_lead,
        "by_hour": _table(errors, {f"{hour:02}:00": errors.finest & (hour_of_day == hour) for hour in range(24)}),
        "by_station": {station_id: scores for station_id, scores in stations.items() if scores},
        "failed_trips": _failed_trips(data, daily) if model.flows == FLOWS else {},
    }


def _table(errors: Errors, rows: Mapping[str, NDArray[np.bool_]]) -> dict[str, dict[str, float]]:
    return {label: scores for label, chosen in rows.items() if (scores := errors.scores(chosen))}


def _by_lead(errors: Errors, hours: int) -> dict[str, dict[str, float]]:
    lead, bands = np.arange(1, hours + 1)[:, None, None], {}
    for low, end in pairwise(_LEAD_BANDS):
        if low <= (high := min(end - 1, hours)):
            bands[f"{low} to {high}" if high > low else str(low)] = errors.finest & (lead >= low) & (lead <= high)
    return _table(errors, bands)


def _failed_trips(data: DataSet, replayed: Replayed) -> dict[str, int]:
    docked = {series: station.capacity for series, station in enumerate(data.stations, 1) if station.capacity}
    if not docked:
        return {}
    arrays = replayed.actual, replayed.mean, replayed.dispersion, replayed.weekly_mean
    actual, mean, dispersion, weekly_mean = (values[:, :, list(docked)] for values in arrays)
    return failed_trips(actual, mean, dispersion, weekly_mean, np.array(list(docked.values())))
