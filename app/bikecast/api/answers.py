"""How answers are written, and the shapes that several routes share.

The shapes describe answers in the OpenAPI document. Tests check answers against them; the server does not.
"""

from datetime import datetime
from typing import Annotated, Literal, NotRequired, TypedDict

import orjson
from fastapi import Response
from pydantic import ConfigDict, Field, with_config

from bikecast.model.demand.doubts import DoubtedHour

exact = with_config(ConfigDict(extra="forbid"))


class JsonResponse(Response):
    """A JSON document, which may hold numpy arrays."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


class ModelAnswer(TypedDict):
    model: str
    version: str


class WindowAnswer(ModelAnswer):
    observed_until: Annotated[datetime | None, Field(description="The end of the latest counts from before `start`.")]
    doubted_hours: Annotated[list[DoubtedHour], Field(description="Recent hours whose counts were left out.")]
    doubted_inputs: Annotated[
        list[str], Field(description="Weather fields that seem to be in another unit. They are used as given.")
    ]
    unfamiliar_inputs: Annotated[
        list[str],
        Field(description="Weather fields with a value outside what any training saw. Trust these hours less."),
    ]
    weather: Annotated[
        list[Literal["given", "provider", "typical"]], Field(description="Where each hour's weather came from.")
    ]


@exact
class FlowForecast(TypedDict):
    """Trips in each hour."""

    mean: list[Annotated[float, Field(ge=0)]]
    quantiles: dict[str, list[Annotated[int, Field(ge=0)]]]


@exact
class Flows(TypedDict):
    """A flow that the model was not trained on is absent."""

    departures: NotRequired[FlowForecast]
    arrivals: NotRequired[FlowForecast]


@exact
class StationForecast(Flows):
    station_id: str
    status: Annotated[
        Literal["active", "new", "quiet"],
        Field(description="A new station leans on its neighbours; a quiet one has had no trips of late."),
    ]


@exact
class ForecastAnswer(WindowAnswer):
    times: list[datetime]
    typical_inputs: Annotated[list[str], Field(description="Weather fields taken as typical in at least one hour.")]
    system: Flows
    stations: list[StationForecast]
