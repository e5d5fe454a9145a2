"""Recent counts, to show beside a forecast."""

from datetime import datetime
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import Field

from bikecast.api.answers import ModelAnswer, exact
from bikecast.api.call import Call, VersionQuery
from bikecast.api.router import Router
from bikecast.data.system import station_index
from bikecast.errors import InvalidInputError
from bikecast.live.monitoring import last_observed_hour
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import MAX_HOURS

router = Router()

Trips = Annotated[list[float | None], Field(description="For each hour; null is unknown.")]


class CountsQuery(VersionQuery):
    station: str | None = Field(None, description="An id or alias. Default: the sum over the stations with a count.")
    hours: int = Field(48, ge=1, le=MAX_HOURS)
    until: datetime | None = Field(None, description="The end of the last hour. Default: that of the latest counts.")


@exact
class Counts(ModelAnswer):
    station_id: str | None
    times: list[datetime]
    departures: NotRequired[Trips]
    arrivals: NotRequired[Trips]


@router.get("counts", answer=Counts, query=CountsQuery)
async def recent_counts(call: Call) -> bytes:
    """Read recent counts.

    They are the last weeks that the version was trained on, with what was observed written over them.
    """
    forecaster, query = await call.forecaster(), call.query(CountsQuery)
    return await call.answer_off_loop(lambda: _counts(forecaster, query), query.hours * len(forecaster.model.stations))


def _counts(forecaster: Forecaster, query: CountsQuery) -> dict[str, Any]:
    model, clock = forecaster.model, forecaster.model.system.clock
    if query.until:
        end = clock.hour(query.until, "until")
    else:
        now, observed = clock.current_hour(), last_observed_hour(forecaster)
        end = max(model.facts.counted_until(now) or 0, 0 if observed is None else observed + 1) or now
    counts = forecaster.counts(end - query.hours, end).counts
    if query.station is not None:
        if (position := station_index(forecaster.stations()).get(query.station)) is None:
            raise InvalidInputError(f"unknown station {query.station!r}", "station")
        counts = counts[:, position : position + 1]
    totals = np.where(np.isnan(counts).all(axis=1), np.nan, np.nansum(counts, axis=1))
    return {
        "model": model.name,
        "version": model.version,
        "station_id": query.station,
        "times": [clock.iso(hour) for hour in range(end - query.hours, end)],
        **{flow: totals[:, column].tolist() for flow, column in zip(model.flows, model.flow_positions, strict=True)},
    }
