"""The shape of a plan."""

from typing import Annotated, TypedDict

from pydantic import Field

from bikecast.dispatch.answer import Basis, Time


class PlannedStop(TypedDict):
    station_id: Annotated[str, Field(description="As the stock names it, or the depot's id.")]
    name: str | None
    latitude: float | None
    longitude: float | None
    arrive: Time
    depart: Time
    drive_minutes: float
    bikes: Annotated[int, Field(description="Working bikes to leave here; a negative number is taken.")]
    broken_bikes: Annotated[int, Field(description="Broken bikes to leave here; a negative number is taken.")]
    batteries: Annotated[int, Field(description="Flat batteries to swap.")]
    leave_behind: Annotated[int, Field(description="The working bikes that the place should hold afterwards.")]
    load: Annotated[int, Field(description="The working bikes that the van then holds.")]
    broken_load: int
    failures_avoided: Annotated[
        float, Field(description="At this place. A stop that only loads bikes for later ones may show less than 0.")
    ]
    model_station_id: Annotated[str | None, Field(description="The id that forecasts use; null at the depot.")]


class PlannedRoute(TypedDict):
    van: str
    stops: list[PlannedStop]
    drive_minutes: float
    failures_avoided: float
    warning: Annotated[str | None, Field(description="What was asked of this van and cannot be done.")]


class Plan(Basis):
    start: Time
    routes: Annotated[list[PlannedRoute], Field(description="One for each van, in the request's order.")]
    failures_avoided: float
    unrouted: Annotated[
        list[str], Field(description="Stations that no van is sent to, having neither a position nor travel times.")
    ]
