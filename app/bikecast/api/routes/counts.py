"""Recent counts, to show beside a forecast."""

from collections.abc import Sequence
from datetime import datetime
from math import isnan
from typing import Annotated, Any, NotRequired

import numpy as np
from fastapi import Query, Response
from numpy.typing import NDArray
from pydantic import Field

from bikecast.api.answers import ModelAnswer, exact
from bikecast.api.dependencies import DemandPredictor, TheService
from bikecast.api.routing import model_router
from bikecast.data.history import History
from bikecast.data.system import station_index
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.live.observations.history import with_inferred_marked
from bikecast.live.scores.days import counted_until
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import MAX_HOURS

router = model_router()

_WEEK = 168

Trips = Annotated[list[float | None], Field(description="For each hour; null is unknown.")]


@exact
class Counts(ModelAnswer):
    station_id: str | None
    times: list[datetime]
    departures: NotRequired[Trips]
    arrivals: NotRequired[Trips]
    inferred: Annotated[
        list[bool], Field(description="For each hour, whether any of its trips were inferred from changes in stock.")
    ]
    coverage: Annotated[
        dict[str, list[float]],
        Field(description="By flow, the part of each hour's usual trips that its count could include, from 0 to 1."),
    ]
    weather: Annotated[list[WeatherRow], Field(description="What was recorded in these hours, as forecast takes it.")]
    kept_from: Annotated[
        datetime | None, Field(description="The first hour of training counts that the version keeps, if it keeps any.")
    ]


@router.get("/counts", response_model=Counts)
async def recent_counts(
    predictor: DemandPredictor,
    service: TheService,
    station: Annotated[
        str | None, Query(description="An id or alias. Default: the sum over the stations with a count.")
    ] = None,
    hours: Annotated[int, Query(ge=1, le=MAX_HOURS)] = 48,
    until: Annotated[
        datetime | None, Query(description="The end of the last hour. Default: that of the latest counts.")
    ] = None,
) -> Response:
    """Read recent counts.

    They are the last weeks that the version was trained on, with what was observed written over them.
    """
    forecaster = predictor.forecaster
    cells = hours * len(forecaster.model.stations)
    return await service.answer(lambda: _counts(forecaster, station, hours, until), cells)


def _counts(forecaster: Forecaster, station: str | None, hours: int, until: datetime | None) -> dict[str, Any]:
    model, clock = forecaster.model, forecaster.model.system.clock
    if until:
        end = clock.hour(until, "until")
    else:
        now = clock.current_hour()
        end = counted_until(forecaster, now + 1) or now
    history, columns = forecaster.counts(end - hours, end), slice(None)
    if forecaster.observed:
        observed, column_of = forecaster.observed.history(end - hours, end), forecaster.forecast_stations().column_of
        history = with_inferred_marked(history, model.metadata.recent, observed, column_of)
    if station is not None:
        if (position := station_index(forecaster.stations()).get(station)) is None:
            raise InvalidInputError(f"unknown station {station!r}", "station")
        columns = slice(position, position + 1)
    counts, kept = history.counts[:, columns], model.metadata.recent
    counted = np.nan_to_num(history.shares[:, columns], nan=1) * ~np.isnan(counts)
    coverage = np.average(counted, axis=1, weights=_usual_trips(model, len(history.station_ids))[columns]).round(3)
    flows = dict(zip(model.flows, model.flow_positions, strict=True))
    totals = np.where(np.isnan(counts).all(axis=1), np.nan, np.nansum(counts, axis=1, dtype=np.float64).round(2))
    is_inferred = np.isnan(history.real_counts()[:, columns]) & ~np.isnan(counts)
    times = [clock.iso(hour) for hour in range(end - hours, end)]
    return {
        "model": model.name,
        "version": model.version,
        "station_id": station,
        "times": times,
        **{flow: totals[:, column].tolist() for flow, column in flows.items()},
        "inferred": is_inferred.any(axis=(1, 2)).tolist(),
        "coverage": {flow: coverage[:, column].tolist() for flow, column in flows.items()},
        "weather": _weather_rows(history, times),
        "kept_from": clock.iso(kept.first_hour) if kept else None,
    }


def _usual_trips(model: DemandModel, stations: int) -> NDArray[np.float64]:
    """Returns each station's trips in the last week that the version keeps. A newer station gets their mean."""
    if not (kept := model.metadata.recent):
        return np.ones(stations)
    trips = np.nansum(kept.counts[-_WEEK:], axis=(0, 2), dtype=float) + 0.01  # so that a quiet station has a weight
    return np.append(trips, np.full(stations - len(trips), trips.mean()))


def _weather_rows(history: History, times: Sequence[str]) -> list[dict[str, Any]]:
    """Returns a row for each hour of which any weather is known."""
    rows = []
    for time, values in zip(times, history.weather.tolist(), strict=True):
        known = {
            field: round(value, 2) for field, value in zip(WEATHER_COLUMNS, values, strict=True) if not isnan(value)
        }
        if "condition" in known:
            known["condition"] = CONDITIONS[int(known["condition"])]
        rows += [{"time": time, **known}] if known else []
    return rows
