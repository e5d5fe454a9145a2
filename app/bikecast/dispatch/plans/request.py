"""What a caller may ask of a plan."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bikecast.clock import Clock
from bikecast.dispatch.request import Cost, DispatchRequest
from bikecast.dispatch.stock_request import Docked, Placed
from bikecast.dispatch.window import Window
from bikecast.model.demand.request import MAX_STATIONS, WHOLE, StationIds

MAX_VANS = 200
MAX_VAN_BIKES = 200
MAX_BREAKS = 4
DEFAULT_SHIFT_HOURS = 8
FORECAST_HOURS = 42  # past the longest routes, and through the next day's rush hours

Aboard = Annotated[int, Field(ge=0, le=MAX_VAN_BIKES, strict=True), WHOLE]
WorkMinutes = Annotated[float, Field(ge=0, le=60, strict=True)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True)


class Break(_Part):
    """A time in which the van neither drives nor works. It is taken wherever the van then stands."""

    from_: datetime = Field(alias="from")
    until: datetime


class VanRequest(_Part, Placed):
    """A van, where and when it can next act."""

    id: str = Field(min_length=1, max_length=100)
    capacity: Annotated[Aboard, Field(ge=1)] = Field(description="The bikes that it holds, working or broken.")
    bikes: Aboard = Field(0, description="Working bikes on board.")
    broken_bikes: Aboard = Field(0, description="Broken bikes on board, for the depot.")
    batteries: Annotated[int, Field(ge=0, le=10_000, strict=True), WHOLE] = Field(0, description="Charged spares.")
    station_id: str | None = Field(
        None, description="Where it is: a station or the depot's id. It wins over a position."
    )
    from_: datetime | None = Field(None, alias="from", description="When it can next act. Default: `start`.")
    until: datetime | None = Field(
        None, description=f"The end of its shift. Default: {DEFAULT_SHIFT_HOURS} hours after `from`."
    )
    breaks: tuple[Break, ...] = Field((), max_length=MAX_BREAKS)
    stations: StationIds | None = Field(None, description="The only stations that it may serve. Default: all.")
    end_at_depot: bool = Field(False, description="Whether it must be at the depot by `until`.")
    next_station_id: str | None = Field(
        None, description="Where the last plan sent it. It stays the first stop unless another is clearly better."
    )


class Pace(_Part):
    """How long driving and work take."""

    speed_kmh: float = Field(15, ge=1, le=200, strict=True, description="Along the straight line.")
    stop_minutes: WorkMinutes = Field(3, description="To park and set off again.")
    minutes_per_bike: WorkMinutes = 0.5
    minutes_per_battery: WorkMinutes = 1


class VanCosts(_Part):
    """What a van's work costs, counted in failed pickups. A stop is made only if the route gains more by it."""

    per_stop: Cost = 0.1
    per_minute: Cost = Field(0.01, description="Of driving or work.")


class StationRule(_Part):
    """What a contract says of a station."""

    station_id: str
    weight: float = Field(1, ge=0, le=1000, strict=True, description="What a failed trip counts for here.")
    min_bikes: Docked = 0
    max_bikes: Docked | None = None

    @model_validator(mode="after")
    def _leaves_a_range(self) -> Self:
        if self.max_bikes is not None and self.min_bikes > self.max_bikes:
            raise ValueError(f"min_bikes ({self.min_bikes}) is more than max_bikes ({self.max_bikes})")
        return self


class PlanRequest(DispatchRequest):
    hours: Annotated[int, Field(ge=1, le=24, strict=True), WHOLE] = Field(
        24, description="Routes end with their shifts, or after this many hours."
    )
    vans: tuple[VanRequest, ...] = Field(max_length=MAX_VANS)
    pace: Pace = Pace()
    station_rules: tuple[StationRule, ...] = Field((), max_length=MAX_STATIONS)
    costs: VanCosts = VanCosts()

    def window(self, clock: Clock) -> Window:
        return Window(clock, self, FORECAST_HOURS)
