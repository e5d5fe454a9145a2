"""The figures of `bikecast backtest`."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from bikecast.clock import Clock
from bikecast.data.history import FLOWS, DataSet
from bikecast.errors import InvalidInputError
from bikecast.progress import Progress, ignore_progress, part_of
from bikecast.training.backtest import Replayed, replay, until
from bikecast.training.demand.fit import fit
from bikecast.training.demand.train import prepared
from bikecast.training.scores import Errors
from bikecast.training.stock_backtest import failed_trips

Table = dict[str, dict[str, float]]
"""Figures by the label of their row."""

_LEAD_BAND_STARTS = (1, 2, 4, 7, 13, 25, 49, 97, 169, 337)
# Forecasts made at one time of day would confuse the lead with the hour, so the leads get origins that rotate.
_ROTATING_HOURS = 19


def evaluate(
    data: DataSet,
    days: int,
    hours: int = 24,
    start_hour: int = 0,
    with_weather: bool = True,
    seed: int = 0,
    progress: Progress = ignore_progress,
    effort: float = 1.0,
    vans: int = 0,
) -> dict[str, Any]:
    """Trains on all but the last `days`, forecasts `hours` from `start_hour` on each, and returns the figures."""
    data = prepared(data)
    progress, van_progress = (part_of(progress, 0, 0.5), part_of(progress, 0.5, 1)) if vans else (progress, progress)
    history, clock = data.history, data.system.clock
    spare_days = len(history.counts) // 24 - 1
    if spare_days < days:
        raise InvalidInputError(f"the counts leave {spare_days} days to test on after training; use a smaller --days")
    first = history.end_hour - 24 * days
    first += int(start_hour - clock.wall_hours(first, 1)[0]) % 24
    model = fit(prepared(until(data, first)), seed, effort, part_of(progress, 0, 0.7)).load()

    origins = range(first, history.end_hour, 24)
    daily = replay(model, data, origins, hours, with_weather, part_of(progress, 0.7, 0.85))
    errors = Errors(daily)
    if not errors.scores():
        raise InvalidInputError(f"the last {days} days hold no trips to score against")
    rotating_origins = range(first, history.end_hour, _ROTATING_HOURS)
    rotating = replay(model, data, rotating_origins, hours, with_weather, part_of(progress, 0.85, 1))

    overall = {"stations": errors.scores()} if data.stations else {}
    station_ids = [station.station_id for station in data.stations]
    figures = {
        "first": clock.iso(first),
        "forecasts": len(origins),
        "overall": _scored_rows(overall | {"system": errors.system.sum().figures()}),
        "by_lead": _by_lead(Errors(rotating), hours),
        "by_hour": _by_hour_of_day(errors, clock, origins, hours),
        "by_station": _scored_rows(dict(zip(station_ids, errors.by_station(), strict=True))),
        "failed_trips": _failed_trips(data, daily) if model.flows == FLOWS else {},
    }
    if vans:
        from bikecast.training.van_backtest import replay_vans  # compiles with Numba, which the rest does without

        figures["vans"] = replay_vans(model, data, first, vans, seed, van_progress, with_weather)
    return figures


def _scored_rows(table: Mapping[str, dict[str, float]]) -> Table:
    """Leaves out the rows that had no trips to score."""
    return {label: figures for label, figures in table.items() if figures}


def _by_lead(errors: Errors, hours: int) -> Table:
    table = {}
    for low, next_low in pairwise(_LEAD_BAND_STARTS):
        high = min(next_low - 1, hours)
        label = f"{low} to {high}" if high > low else str(low)
        table[label] = errors.scores(np.s_[:, low - 1 : high])
    return _scored_rows(table)


def _by_hour_of_day(errors: Errors, clock: Clock, origins: range, hours: int) -> Table:
    hour_of_day = np.array([clock.wall_hours(origin, hours) % 24 for origin in origins])
    return _scored_rows({f"{hour:02}:00": errors.scores(hour_of_day == hour) for hour in range(24)})


def _failed_trips(data: DataSet, replayed: Replayed) -> dict[str, int]:
    """Returns the failed trips under each way of setting stocks, at the stations whose capacity is known."""
    capacities = {series: station.capacity for series, station in enumerate(data.stations, 1) if station.capacity}
    if not capacities:
        return {}
    docked = np.s_[:, :, list(capacities)]
    return failed_trips(
        actual=replayed.actual[docked],
        mean=replayed.mean[docked],
        dispersion=replayed.dispersion[docked],
        weekly_mean=replayed.weekly_mean[docked],
        capacities=np.array(list(capacities.values())),
    )
