"""Recent counts, to show beside a forecast."""

from datetime import datetime
from typing import Annotated, Any, NotRequired

import numpy as np
from fastapi import Query, Response
from pydantic import Field

from bikecast.api.answers import ModelAnswer, exact
from bikecast.api.dependencies import DemandPredictor, TheService
from bikecast.api.routing import model_router
from bikecast.data.system import station_index
from bikecast.errors import InvalidInputError
from bikecast.live.scores.days import counted_until
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import MAX_HOURS

router = model_router()

Trips = Annotated[list[float | None], Field(description="For each hour; null is unknown.")]


@exact
class Counts(ModelAnswer):
    station_id: str | None
    times: list[datetime]
    departures: NotRequired[Trips]
    arrivals: NotRequired[Trips]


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
    counts = forecaster.counts(end - hours, end).counts
    if station is not None:
        if (position := station_index(forecaster.stations()).get(station)) is None:
            raise InvalidInputError(f"unknown station {station!r}", "station")
        counts = counts[:, position : position + 1]
    totals = np.where(np.isnan(counts).all(axis=1), np.nan, np.nansum(counts, axis=1))
    return {
        "model": model.name,
        "version": model.version,
        "station_id": station,
        "times": [clock.iso(hour) for hour in range(end - hours, end)],
        **{flow: totals[:, column].tolist() for flow, column in zip(model.flows, model.flow_positions, strict=True)},
    }
