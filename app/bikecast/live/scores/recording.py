"""Makes each day's forecast from what was known when the day began, and keeps it."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from bikecast.data.events import Event
from bikecast.data.history import History
from bikecast.data.system import Station
from bikecast.live.observations import Observations
from bikecast.live.observations.view import View
from bikecast.live.scores.archive import KEPT_DAYS, Archive, KeptForecast
from bikecast.live.scores.days import Day, has_observed_counts, is_live, last_observed_day
from bikecast.live.scores.expected_weather import LOOK_AHEAD_HOURS, ExpectedWeather, read_expected
from bikecast.model import scoring
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest

# After midnight, the last hour's counts and dispatch's first request of the day are still on their way.
GRACE_SECONDS = 1800


def days_to_record(forecaster: Forecaster) -> list[Day]:
    """Returns the days that should have a kept forecast by now, latest first: today, and those that have counts."""
    clock = forecaster.model.system.clock
    today = [Day.of(clock, clock.hour_at(time.time() - GRACE_SECONDS))] if is_live(forecaster) else []
    last = last_observed_day(forecaster)
    counted = [day for day in last.last_days(KEPT_DAYS) if has_observed_counts(forecaster, day)] if last else []
    return sorted({*today, *counted}, key=lambda day: day.date, reverse=True)


def unrecorded(observations: Observations, forecaster: Forecaster, days: Iterable[Day]) -> list[Day]:
    """Returns those of `days` that have no kept forecast, and that this version can still forecast fairly."""
    model = forecaster.model
    trained_until = model.metadata.counted_until(model.system.clock.current_hour() + 1) or 0
    unseen = [day for day in days if day.first >= trained_until]
    kept = Archive(observations, model).days() if unseen else []
    if len(kept) >= KEPT_DAYS:  # an older day has been dropped, or would be at once
        unseen = [day for day in unseen if day.date > kept[0]]
    return [day for day in unseen if day.date not in kept]


def record(observations: Observations, forecaster: Forecaster, days: Iterable[Day]) -> None:
    """Keeps a forecast for each of `days` that is `unrecorded`."""
    model = forecaster.model
    for day in unrecorded(observations, forecaster, days):
        observations.refresh()  # what is kept for good must not come from a view that has fallen behind
        weather = read_expected(observations, model, day.first, day.first + LOOK_AHEAD_HOURS)
        Archive(observations, model).add(_forecast(_as_at_midnight(observations, forecaster, day), day, weather))


def _as_at_midnight(observations: Observations, forecaster: Forecaster, day: Day) -> Forecaster:
    """Returns a forecaster without later stations and events. No forecast reads counts from its start on."""
    observed = observations.of(forecaster.model)
    before = _ObservedBefore(observed, day.first) if observed.stations() or observed.events() else observed
    is_same = (before.stations(), before.events()) == (observed.stations(), observed.events())
    # The serving one has the state of the latest day at hand. An older day's would push that out.
    if is_same and not has_observed_counts(forecaster, day.plus(1)):
        return forecaster
    return Forecaster(forecaster.model, before)


def _forecast(forecaster: Forecaster, day: Day, weather: ExpectedWeather) -> KeptForecast:
    model, hours = forecaster.model, day.end - day.first
    request = ForecastRequest(start=day.clock.time(day.first), hours=hours, weather=tuple(weather.given), quantiles=())
    forecast = forecaster.forecast(request, weather.provided)
    mean, dispersion = forecast.series
    past = forecaster.counts(day.first - scoring.WEEKLY_MEAN_HOURS, day.first)
    return KeptForecast(
        day=day.date,
        version=model.version,
        recorded_at=time.time(),
        weather=dict(Counter(forecast.weather)),
        flows=model.flows,
        station_ids=tuple(forecast.station_ids),
        mean=mean,
        dispersion=dispersion,
        weekly_mean=scoring.weekly_mean(past, hours, model.flow_positions),
    )


class _ObservedBefore:
    """Observations as far as one hour: no count, weather, station or event of that hour or later shows."""

    revision = 0

    def __init__(self, observed: View, end: int) -> None:
        self._observed, self._end = observed, end
        past = observed.history(end - scoring.WEEKLY_MEAN_HOURS, end)
        known = {past.station_ids[column] for column in np.flatnonzero(np.isfinite(past.counts).any(axis=(0, 2)))}
        known |= {station_id for station_id, hour in observed.announced_at().items() if hour <= end}
        self._stations = tuple(station for station in observed.stations() if station.station_id in known)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._observed, name)

    def stations(self) -> tuple[Station, ...]:
        return self._stations

    def events(self) -> tuple[Event, ...]:
        return tuple(event for event in self._observed.events() if event.known_from <= self._end)

    def latest_hour(self, before: int) -> int | None:
        return self._observed.latest_hour(min(before, self._end))

    def history(self, first: int, end: int) -> History:
        return self._observed.history(min(first, self._end), min(end, self._end))
