"""What a caller may ask of the rebalancing advice, and the fields that a plan shares with it."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bikecast.clock import Clock
from bikecast.dispatch.stock_request import Placed, StockFields
from bikecast.dispatch.window import Window
from bikecast.model.demand.request import MAX_STATIONS, WHOLE, WindowRequest

MAX_DEPOT_BIKES = 100_000

Bikes = Annotated[int, Field(ge=0, le=MAX_DEPOT_BIKES, strict=True), WHOLE]
Cost = Annotated[float, Field(ge=0, le=1000, strict=True)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True)


class Depot(Placed):
    """A store of spare bikes, where no trip can fail."""

    id: str = Field("depot", description="Its name in `from` and `to`.")
    bikes: Bikes = 0
    capacity: Bikes = Field(MAX_DEPOT_BIKES, description="The most bikes that it can hold.")

    @model_validator(mode="after")
    def _holds_its_bikes(self) -> Self:
        if self.bikes > self.capacity:
            raise ValueError(f"{self.bikes} bikes do not fit a capacity of {self.capacity}")
        return self


class PendingMove(_Part):
    """A move that is not yet in the stock. One from an earlier answer can be sent back as it is."""

    from_: str | None = Field(None, alias="from", description="Leave out once the bikes are on the van.")
    to: str | None = None
    bikes: Bikes
    by: datetime | None = Field(None, description="When the van is due. Default: at `start`.")
    distance_km: float | None = Field(None, description="Not used.")
    failures_avoided: float | None = Field(None, description="Not used.")


class Costs(_Part):
    """What moving bikes costs, counted in failed pickups. A move is made only if it avoids more than it costs."""

    per_move: Cost = 0.2
    per_km: Cost = 0.05
    per_bike: Cost = 0.01
    per_bike_km: Cost = 0.005


class DispatchRequest(StockFields, WindowRequest):
    """The fields that advice and plans share."""

    start: datetime | None = Field(None, description="Any minute; local time if it has no offset. Default: now.")
    depot: Depot | None = None
    failed_return_weight: float = Field(
        1.0, ge=0.01, le=100, strict=True, description="How many failed pickups one failed return is as bad as."
    )

    def window(self, clock: Clock) -> Window:
        """Returns the time for which the answer needs a forecast."""
        return Window(clock, self)


class RebalanceRequest(DispatchRequest):
    pending_moves: tuple[PendingMove, ...] = Field((), max_length=MAX_STATIONS)
    lead_minutes: Annotated[int, Field(ge=0, le=24 * 60, strict=True), WHOLE] = Field(
        0, description="No new move arrives sooner."
    )
    max_bikes_moved: Annotated[int, Field(ge=0, le=10**9, strict=True), WHOLE] | None = Field(
        None, description="Pending moves do not count."
    )
    service_level: float = Field(
        0.95,
        ge=0.5,
        le=0.999,
        strict=True,
        description="The share of pickups, and of returns, that a safe stock serves.",
    )
    costs: Costs = Costs()
