"""The shape of the advice."""

from typing import Annotated, Literal, TypedDict

from pydantic import Field

from bikecast.dispatch.stock import Reason
from bikecast.model.demand.doubts import DoubtedHour

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Failures(TypedDict):
    """Expected failed trips over the window."""

    pickups: float
    returns: float


class StationAdvice(TypedDict):
    station_id: str
    model_station_id: Annotated[str, Field(description="The id that forecasts and observations use.")]
    name: str | None
    latitude: float | None
    longitude: float | None
    status: Literal["active", "new", "quiet"]
    bikes: int
    broken_bikes: int
    flat_batteries: int
    usable_docks: Annotated[int | None, Field(description="Null where no return can fail.")]
    target: Annotated[int, Field(description="The best stock at `start`, whatever the station holds now.")]
    safe_range: Annotated[
        tuple[int, int] | None,
        Field(description="The lowest and highest stock that meet `service_level`, if any does."),
    ]
    failures_now: Annotated[Failures, Field(description="With no new move. Pending moves are counted.")]
    failures_at_target: Failures
    chance_empty: Annotated[list[float], Field(description="At the end of each hour of `times`, with no new move.")]
    chance_full: list[float]
    act_by: Annotated[Time | None, Field(description="The start of the hour in which expected failures pass one half.")]
    fails_first: Annotated[
        Literal["pickups", "returns"] | None, Field(description="Which make up most of the failures by then.")
    ]


MoveAdvice = TypedDict(
    "MoveAdvice",
    {
        "from": str,
        "to": str,
        "bikes": int,
        "by": Time,
        "distance_km": Annotated[float | None, Field(description="In a straight line; null without positions.")],
        "failures_avoided": Annotated[float, Field(description="On top of the moves before it.")],
    },
)


class SkippedStation(TypedDict):
    station_id: str
    model_station_id: Annotated[str | None, Field(description="Null if the model does not know it.")]
    reason: Reason
    detail: str


class Basis(TypedDict):
    """What advice or a plan rests on."""

    model: str
    version: str
    observed_until: Time | None
    doubted_hours: list[DoubtedHour]
    doubted_inputs: Annotated[list[str], Field(description="Weather of the request that cannot be in its unit.")]
    unfamiliar_inputs: Annotated[list[str], Field(description="Weather outside what any training saw.")]
    stock_as_of: Annotated[Time | None, Field(description="When the stations last reported; null for a list.")]
    system_shut: Annotated[bool, Field(description="Whether the whole system is not renting now, as at night.")]
    weather: list[Literal["given", "provider", "typical"]]
    skipped: list[SkippedStation]


class Advice(Basis):
    times: Annotated[list[Time], Field(description="`start`, then each hour that starts within the window.")]
    until: Time
    distance: Annotated[
        Literal["used", "partial", "ignored"], Field(description="Whether all, some or no places had positions.")
    ]
    stations: list[StationAdvice]
    moves: Annotated[list[MoveAdvice], Field(description="Best first.")]
