"""Scores the kept forecasts against the counts as they are now."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bikecast.clock import FIRST_YEAR, LAST_YEAR
from bikecast.data.history import FLOWS, WHOLE_SYSTEM, History
from bikecast.data.system import station_index
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.live.scores.answer import DayFigures, Figures, Scores, StationFigures, StockFigures
from bikecast.live.scores.archive import KEPT_DAYS, Archive, KeptForecast
from bikecast.live.scores.days import Day, has_observed_counts, last_observed_day
from bikecast.model import scoring
from bikecast.model.demand.doubts import Doubt, doubt_documents
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.scoring import ErrorSums

# Doubts reach a week back, and are lifted if a fall lasts for days. So each look judges three days by the next three.
_DOUBT_DAYS = 3


@dataclass(frozen=True)
class _Totals:
    """Errors and stock-outs, with one entry for each station and day."""

    station_ids: NDArray[np.str_]
    errors: ErrorSums
    has_baseline: NDArray[np.bool_]
    """False on a day with no counts in the weeks before it."""
    unavailable: NDArray[np.float64]
    """entries x 2: the hours empty and the hours full. NaN if that day has no shares."""

    @classmethod
    def concatenate(cls, parts: Sequence[_Totals]) -> _Totals:
        return cls(
            np.concatenate([part.station_ids for part in parts]),
            ErrorSums.concatenate([part.errors for part in parts]),
            np.concatenate([part.has_baseline for part in parts]),
            np.concatenate([part.unavailable for part in parts]),
        )

    def figures(self, entries: Any = slice(None)) -> StockFigures:
        """Returns the figures of the chosen entries together."""
        unavailable = self.unavailable[entries]
        empty, full = (None, None) if np.isnan(unavailable).all() else np.nansum(unavailable, 0).round(2).tolist()
        return {**_figures(self.errors[entries], self.has_baseline[entries]), "empty_hours": empty, "full_hours": full}


@dataclass(frozen=True)
class _ScoredDay:
    """A day's figures, and the sums that it adds to those of all days."""

    figures: DayFigures
    stations: _Totals
    system: ErrorSums


def scored_days(forecaster: Forecaster, days: int, last_day: date | None = None) -> list[Day]:
    """Returns the days that a request for scores covers. By default they end with that of the latest counts."""
    if not 1 <= days <= KEPT_DAYS:
        raise InvalidInputError(f"days must be from 1 to {KEPT_DAYS}, which is how many are kept", "days")
    if last_day and not FIRST_YEAR <= last_day.year <= LAST_YEAR:
        raise InvalidInputError(f"{last_day} is outside the years {FIRST_YEAR} to {LAST_YEAR}", "last_day")
    last = Day(forecaster.model.system.clock, last_day) if last_day else last_observed_day(forecaster)
    return last.last_days(days) if last else []


def read_scores(
    observations: Observations, forecaster: Forecaster, days: int = 7, last_day: date | None = None
) -> Scores:
    """Returns how the kept forecasts of some days compare with what was counted. It writes nothing."""
    model, window = forecaster.model, scored_days(forecaster, days, last_day)
    archive, doubts = Archive(observations, model), _doubts(forecaster, window)
    doubted = {doubt.hour for doubt in doubts}
    scored = []
    for day in window:
        if has_observed_counts(forecaster, day) and (kept := archive.read(day.date)):
            scored.append(_score_day(forecaster, day, kept, doubted))

    overall = cast(StockFigures, dict.fromkeys(StockFigures.__annotations__) | {"counted": 0, "forecast": 0})
    system = cast(Figures, {name: overall.get(name) for name in Figures.__annotations__})
    by_station = []
    if scored:
        stations = _Totals.concatenate([day.stations for day in scored])
        overall, by_station = stations.figures(), _by_station(stations)
        has_baseline = np.array([day.stations.has_baseline.any() for day in scored])
        system = _figures(ErrorSums.concatenate([day.system for day in scored]), has_baseline)
    return Scores(
        model=model.name,
        version=model.version,
        first_day=window[0].date.isoformat() if window else None,
        last_day=window[-1].date.isoformat() if window else None,
        overall=overall,
        system=system,
        by_day=[day.figures for day in scored],
        by_station=by_station,
        doubted_hours=doubt_documents(model.system.clock, doubts),
    )


def _doubts(forecaster: Forecaster, window: Sequence[Day]) -> list[Doubt]:
    """Returns the doubted hours of these days, each judged with the days after it in view."""
    judge = Forecaster(forecaster.model, forecaster.observed)  # old days must not push out what serving has cached
    doubts: list[Doubt] = []
    for position in range(0, len(window), _DOUBT_DAYS):
        days = window[position : position + _DOUBT_DAYS]
        if any(has_observed_counts(forecaster, day) for day in days):
            found = judge.doubted_hours(days[-1].plus(_DOUBT_DAYS).end)
            doubts += (doubt for doubt in found if days[0].first <= doubt.hour < days[-1].end)
    return doubts


def _score_day(forecaster: Forecaster, day: Day, kept: KeptForecast, doubted: Collection[int]) -> _ScoredDay:
    counted = _counts_of(forecaster, day, kept.station_ids)
    is_doubted = np.isin(np.arange(day.first, day.end), list(doubted))
    counted.counts[is_doubted] = np.nan
    flows = [FLOWS.index(flow) for flow in kept.flows]
    errors = ErrorSums.of(scoring.compare(counted, flows, kept.mean, kept.dispersion, kept.weekly_mean))
    by_series = errors.sum(axis=(0, 2))
    stations = _Totals(
        station_ids=np.array(counted.station_ids),
        errors=by_series[-len(counted.station_ids) :],
        has_baseline=np.full(len(counted.station_ids), kept.weekly_mean.any()),
        unavailable=_unavailable_hours(forecaster, counted),
    )
    figures: DayFigures = {
        "date": day.date.isoformat(),
        "hours": int(errors.counts.any(axis=(1, 2)).sum()),
        "version": kept.version,
        "recorded_at": datetime.fromtimestamp(kept.recorded_at, day.clock.zone).isoformat(timespec="seconds"),
        "weather": kept.weather,
        **stations.figures(),
    }
    return _ScoredDay(figures, stations, by_series[:1])


def _counts_of(forecaster: Forecaster, day: Day, station_ids: Sequence[str]) -> History:
    """Returns a day's counts for the stations of a kept forecast, under the ids that they have now."""
    counted = forecaster.counts(day.first, day.end)
    stations = forecaster.stations()
    main_id = {name: stations[position].station_id for name, position in station_index(stations).items()}
    ids = tuple(main_id.get(name, name) for name in station_ids or (WHOLE_SYSTEM,))
    column_of = {name: column for column, name in enumerate(counted.station_ids)}
    chosen = History.unknown(day.first, day.end - day.first, ids)
    for position, name in enumerate(ids):
        if (column := column_of.pop(name, None)) is not None:
            chosen.counts[:, position], chosen.shares[:, position] = (
                counted.counts[:, column],
                counted.shares[:, column],
            )
    return chosen


def _unavailable_hours(forecaster: Forecaster, counted: History) -> NDArray[np.float64]:
    """Returns stations x 2: the hours without a bike, and those without a free dock. NaN if no share was observed."""
    observed = forecaster.observed.history(counted.first_hour, counted.end_hour) if forecaster.observed else None
    if observed is None or np.isnan(observed.shares).all():
        return np.full((len(counted.station_ids), len(FLOWS)), np.nan)
    shares = np.nan_to_num(counted.shares, nan=1)
    # A station that lacks bikes and docks alike was closed, or its hour was counted only in part.
    is_stock_out = shares[..., 0] != shares[..., 1]
    is_over = np.arange(counted.first_hour, counted.end_hour) < forecaster.model.system.clock.current_hour()
    hours: NDArray[np.float64] = ((1 - shares) * is_stock_out[..., None])[is_over].sum(axis=0, dtype=np.float64)
    return hours


def _by_station(totals: _Totals) -> list[StationFigures]:
    entries: dict[str, list[int]] = {}
    for entry, station_id in enumerate(totals.station_ids.tolist()):
        entries.setdefault(station_id, []).append(entry)
    entries.pop(WHOLE_SYSTEM, None)
    return [{"station_id": station_id, **totals.figures(own)} for station_id, own in entries.items()]


def _figures(errors: ErrorSums, has_baseline: NDArray[np.bool_]) -> Figures:
    """Returns the figures of some entries together. The weekly mean is judged only on days when there was one."""
    sums, compared = errors.sum(), errors[has_baseline].sum()
    own = {"counted": round(float(sums.trips), 1), "forecast": round(float(sums.forecast_trips), 1)}
    own |= sums.figures() | sums.calibration()
    baseline = compared.figures() | compared.calibration()
    figures = {}
    for name in Figures.__annotations__:
        needs_baseline = name == "gain" or name.startswith("weekly_mean")
        figures[name] = (baseline if needs_baseline else own).get(name)
    return cast(Figures, figures)
