"""The weather that was expected for days that have no kept forecast yet: the provider's, or what callers gave.

Observed weather is never used for the day itself. It is hindsight, and would flatter the score.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

from sqlalchemy import JSON, Column, Integer, MetaData, Table, Text, select

from bikecast.clock import Clock
from bikecast.data.weather import WeatherRow
from bikecast.live.observations import Observations
from bikecast.live.scores.days import Day, counted_until, is_live, observed_until
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import WindowRequest

Source = Literal["given", "provider"]
WeatherByHour = Mapping[int, dict[str, Any]]

LOOK_AHEAD_HOURS = 72
_KEPT_HOURS = 2_400
_NEAR_HOURS = 48
_STEADY_HOURS = 6

EXPECTED_WEATHER = Table(
    "bikecast_expected_weather",
    MetaData(),
    Column("model", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    Column("source", Text, nullable=False),
    Column("issued", Integer, nullable=False),  # the hour of the provider's answer, or the request's start
    Column("weather", JSON, nullable=False),
)


class ExpectedWeather(NamedTuple):
    given: list[WeatherRow]
    provided: list[WeatherRow]


def read_expected(observations: Observations, model: DemandModel, first: int, end: int) -> ExpectedWeather:
    """Returns the rows for these hours, by their source."""
    rows: dict[str, list[WeatherRow]] = {"given": [], "provider": []}
    with observations.reading(model, EXPECTED_WEATHER) as scope:
        if scope:
            query = select(EXPECTED_WEATHER).filter_by(model=scope.key)
            for row in scope.connection.execute(query.where(EXPECTED_WEATHER.c.hour.between(first, end - 1))):
                rows[row.source].append(cast(WeatherRow, {"time": model.system.clock.time(row.hour), **row.weather}))
    return ExpectedWeather(given=rows["given"], provided=rows["provider"])


def note_provided(observations: Observations, model: DemandModel, rows: Sequence[WeatherRow]) -> None:
    """Stores the provider's forecast for the hours that are not over."""
    clock = model.system.clock
    now = clock.current_hour()
    _store(observations, model, "provider", now, _by_hour(clock, rows, now, now + LOOK_AHEAD_HOURS))


def note_given(observations: Observations, forecaster: Forecaster, request: WindowRequest) -> None:
    """Stores a request's weather for the days that lay wholly ahead of it. The request is no what-if."""
    model, clock = forecaster.model, forecaster.model.system.clock
    start = clock.current_hour() if request.start is None else clock.hour(request.start, "start")
    if not _is_at_the_end_of_the_counts(forecaster, start):
        return
    next_midnight = Day.of(clock, start - 1).end
    end = start + min(request.hours, LOOK_AHEAD_HOURS)
    _store(observations, model, "given", start, _by_hour(clock, request.weather, next_midnight, end))


def is_what_if(request: WindowRequest) -> bool:
    """Returns True for a request with closures, or with weather so steady that somebody made it up.

    That is the same weather, the same temperature, or the same rain in every hour, as the dashboard's controls send.
    """
    rows = request.weather

    def steady_value(field: str) -> object:
        values = {row.get(field) for row in rows}
        return values.pop() if len(values) == 1 else None

    if request.closures:
        return True
    if len(rows) >= _STEADY_HOURS and (
        steady_value("temperature_c") is not None
        or steady_value("precipitation_mm")
        or steady_value("condition") in ("light_rain", "heavy_rain")
    ):
        return True
    return all(row | {"time": None} == rows[0] | {"time": None} for row in rows)


def _is_at_the_end_of_the_counts(forecaster: Forecaster, start: int) -> bool:
    """Returns True if a forecast from `start` is what dispatch would ask now, in a live system or in a replay."""
    now = forecaster.model.system.clock.current_hour()
    if forecaster.model.name.startswith("starter-") and observed_until(forecaster, now + 1) is None:
        return False  # trying out a starter leaves no file behind
    end = counted_until(forecaster, now + 1)
    if end is None or end > Day.of(forecaster.model.system.clock, start - 1).end:
        return False  # whoever has a day's counts may know its weather too
    return start - end <= _NEAR_HOURS or (abs(start - now) <= _NEAR_HOURS and is_live(forecaster))


def _by_hour(clock: Clock, rows: Sequence[WeatherRow], first: int, end: int) -> WeatherByHour:
    """Returns the known fields of the rows from `first` up to `end`."""
    by_hour: dict[int, dict[str, Any]] = {}
    for row in rows:
        hour = clock.hour(row["time"])
        known = {field: value for field, value in row.items() if field != "time" and value is not None}
        if known and first <= hour < end:
            by_hour.setdefault(hour, {}).update(known)
    return by_hour


def _store(observations: Observations, model: DemandModel, source: Source, issued: int, hours: WeatherByHour) -> None:
    """Replaces each hour's weather with a better one: the provider's over a caller's, and else the later issued.

    Of requests with the same start the first stays, because what-ifs follow the forecast that they vary.
    """
    if not hours:
        return
    with observations.writing(model, EXPECTED_WEATHER) as scope:
        query = select(*EXPECTED_WEATHER.c["hour", "source", "issued"]).filter_by(model=scope.key)
        ranks = {row.hour: (row.source == "provider", row.issued) for row in scope.connection.execute(query)}
        better = [
            {"hour": hour, "source": source, "issued": issued, "weather": weather}
            for hour, weather in hours.items()
            if hour not in ranks or ranks[hour] < (source == "provider", issued)
        ]
        scope.replace(EXPECTED_WEATHER, "hour", better)
        scope.delete(EXPECTED_WEATHER, "hour", sorted({*ranks, *hours})[:-_KEPT_HOURS])
