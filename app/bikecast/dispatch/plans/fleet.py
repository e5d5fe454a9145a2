"""A system's own vans: where each last was, and the stops that it has still to make."""

from collections.abc import Collection, Sequence
from datetime import datetime, time, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema, model_validator

from bikecast.clock import Clock
from bikecast.data.system import Station, station_index
from bikecast.dispatch.answer import Time
from bikecast.dispatch.plans.answer import Plan, PlannedStop
from bikecast.dispatch.plans.request import MAX_VANS, Aboard, Pace, PlanRequest, StationRule, VanCosts, VanRequest
from bikecast.dispatch.stock_request import StockFields
from bikecast.errors import InvalidInputError
from bikecast.model.demand.request import MAX_STATIONS, WHOLE

_SERVED_HOURS = 18  # no older stock is accepted
_AS_IN_A_PLAN = {"id", "capacity", "bikes", "station_id"}


def _local(moment: time) -> time:
    if moment.tzinfo:
        raise ValueError("give the time on the system's clock, with no offset")
    return moment


# Not JSON Schema's format `time`, which demands an offset.
TimeOfDay = Annotated[time, AfterValidator(_local), WithJsonSchema({"type": "string", "examples": ["06:00"]})]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _VanBase(_Part):
    id: str = Field(min_length=1, max_length=100)
    capacity: Annotated[Aboard, Field(ge=1)]
    shift_from: TimeOfDay | None = Field(None, description="When its shift begins each day. Default: it always works.")
    shift_until: TimeOfDay | None = Field(None, description="If not after `shift_from`, it is on the next day.")

    @model_validator(mode="after")
    def _has_both_ends_or_neither(self) -> Self:
        if (self.shift_from is None) != (self.shift_until is None):
            raise ValueError(f"give the shift of van {self.id!r} both a start and an end, or neither")
        return self


class VanEntry(_VanBase):
    """A van as the dispatcher enters it."""

    station_id: str | None = Field(None, description="Where it is. Default: where it last reported.")
    bikes: Aboard | None = Field(None, description="On board. Default: as it last reported, or none.")


class FleetRequest(_Part):
    vans: tuple[VanEntry, ...] = Field(max_length=MAX_VANS)
    pace: Pace = Pace()


class StopReport(_Part):
    """A van has finished at a station, and now holds this many bikes."""

    van: str
    station_id: str = Field(description="The model's id: a planned stop's `model_station_id`.")
    bikes: Aboard


class StopsRequest(_Part):
    stops: tuple[StopReport, ...] = Field(max_length=10 * MAX_VANS, description="In the order they were made.")


class FleetPlanRequest(StockFields):
    """The fields of a plan's request that the stored fleet does not give."""

    start: datetime | None = Field(None, description="Default: now.")
    hours: Annotated[int, Field(ge=1, le=24, strict=True), WHOLE] = 4
    station_rules: tuple[StationRule, ...] = Field((), max_length=MAX_STATIONS)
    costs: VanCosts = VanCosts()


class FleetVan(_VanBase):
    """A van as it last reported."""

    station_id: str
    bikes: int
    reported_at: Time | None = Field(None, description="When it last finished a stop.")
    stops: list[PlannedStop] = Field([], description="Those still to make, the next first.")
    off_plan: bool = Field(False, description="Whether it has done something else than planned, so plan again.")

    def shift(self, now: datetime) -> tuple[datetime, datetime] | tuple[None, None]:
        """Returns the start and end of the shift that is running, or else of the next."""
        if self.shift_from is None or self.shift_until is None:
            return None, None
        overnight = timedelta(self.shift_until <= self.shift_from)
        last_day = now.date() + timedelta(now.time() >= self.shift_until)
        begin = datetime.combine(last_day - overnight, self.shift_from, now.tzinfo)
        return begin, datetime.combine(last_day, self.shift_until, now.tzinfo)

    def after(self, station_id: str, bikes: int, moment: str) -> FleetVan:
        """Returns the van after a stop. Its later stops are cut to what it can then give and hold."""
        done = next(iter(self.stops), None)
        if done and done["model_station_id"] == station_id:
            later, as_planned = self.stops[1:], bikes == done["load"]
        else:  # a report that came twice changes nothing
            later, as_planned = self.stops, (station_id, bikes) == (self.station_id, self.bikes)
        stops, load = [], bikes
        for stop in later:
            left = max(load - self.capacity, min(stop["bikes"], load))
            load -= left
            stops.append(stop.copy())
            stops[-1].update({"bikes": left, "load": load, "leave_behind": stop["leave_behind"] + left - stop["bikes"]})
        changes = {"station_id": station_id, "bikes": bikes, "reported_at": moment, "stops": stops}
        return self.model_copy(update=changes | {"off_plan": self.off_plan or not as_planned})

    def following(self, planned: FleetVan, stops: list[PlannedStop]) -> FleetVan:
        """Returns the van with stops that were planned for it as `planned`. It may have reported or changed since."""
        as_planned = {"stops": stops, "off_plan": False}
        van = planned.model_copy(update=as_planned)
        if self.reported_at and self.reported_at != planned.reported_at:
            van = van.after(self.station_id, self.bikes, self.reported_at)
        if van.model_dump(exclude=set(as_planned)) == self.model_dump(exclude=set(as_planned)):
            return van
        return self.model_copy(update={"off_plan": True})


class Fleet(_Part):
    vans: list[FleetVan] = []
    pace: Pace = Pace()
    planned_at: Time | None = Field(None, description="The `start` of the plan that the stops are from.")
    served: dict[str, Time] = Field({}, description="When a van last finished at each station, of late.")

    def entered(self, request: FleetRequest, stations: Sequence[Station]) -> Fleet:
        """Returns the fleet with these vans. One that is as it was keeps its stops."""
        known, before, vans = _model_ids(stations), {van.id: van for van in self.vans}, dict[str, FleetVan]()
        for number, entry in enumerate(request.vans):
            field, old = f"vans[{number}]", before.get(entry.id)
            if entry.id in vans:
                raise InvalidInputError(f"two vans are called {entry.id!r}", f"{field}.id")
            place = entry.station_id or (old.station_id if old else None)
            if place is None:
                raise InvalidInputError(f"say at which station van {entry.id!r} is", f"{field}.station_id")
            bikes = (old.bikes if old else 0) if entry.bikes is None else entry.bikes
            _check_load(entry, bikes, field)
            settings = dict(entry) | {"station_id": _model_id(known, place, field), "bikes": bikes}
            vans[entry.id] = old if old and settings.items() <= dict(old).items() else FleetVan(**settings)
        are_planned = all(van is before.get(van.id) for van in vans.values())
        planned_at = self.planned_at if are_planned else None
        return Fleet(vans=list(vans.values()), pace=request.pace, planned_at=planned_at, served=self.served)

    def reported(self, stops: Sequence[StopReport], stations: Sequence[Station], now: datetime) -> Fleet:
        """Returns the fleet after these stops. Those of vans that it does not have are left out."""
        known, vans, moment = _model_ids(stations), {van.id: van for van in self.vans}, now.isoformat("T", "seconds")
        served = {name: self.served[name] for name in self.served_after(now - timedelta(hours=_SERVED_HOURS))}
        for number, stop in enumerate(stops):
            if van := vans.get(stop.van):
                station_id = _model_id(known, stop.station_id, f"stops[{number}]")
                _check_load(van, stop.bikes, f"stops[{number}]")
                vans[van.id], served[station_id] = van.after(station_id, stop.bikes, moment), moment
        return self.model_copy(update={"vans": list(vans.values()), "served": served})

    def served_after(self, moment: datetime) -> set[str]:
        """Returns the stations at which a van has finished since a moment."""
        return {name for name, served in self.served.items() if datetime.fromisoformat(served) > moment}

    def plan_request(self, request: FleetPlanRequest, clock: Clock, only: Collection[str] | None = None) -> PlanRequest:
        """Returns the request that plans for these vans from where they last were, at `only` some stations or all."""
        now = datetime.now(clock.zone)
        if request.start:
            now = datetime.fromtimestamp(clock.seconds(request.start, "start"), clock.zone)
        vans = []
        for van in self.vans:
            begin, end = van.shift(now)
            heading = van.stops[0]["model_station_id"] if van.stops else None
            fields = {"from": begin, "until": end, "stations": only, "next_station_id": heading}
            vans.append(VanRequest.model_validate(van.model_dump(include=_AS_IN_A_PLAN) | fields))
        return PlanRequest(**dict(request), vans=tuple(vans), pace=self.pace)

    def following(self, plan: Plan, planned: Fleet) -> Fleet:
        """Returns the fleet with the routes of a plan, which was made while it was as `planned`."""
        routes = {van.id: (van, route["stops"]) for van, route in zip(planned.vans, plan["routes"], strict=True)}
        vans = [van.following(*routes[van.id]) if van.id in routes else van for van in self.vans]
        return self.model_copy(update={"vans": vans, "planned_at": plan["start"]})


def _model_ids(stations: Sequence[Station]) -> dict[str, str]:
    return {name: stations[column].station_id for name, column in station_index(stations).items()}


def _model_id(known: dict[str, str], name: str, field: str) -> str:
    if name not in known:
        raise InvalidInputError(f"{name!r} is not a station of the model", f"{field}.station_id")
    return known[name]


def _check_load(van: _VanBase, bikes: int, field: str) -> None:
    if bikes > van.capacity:
        raise InvalidInputError(f"van {van.id!r} cannot hold {bikes} bikes, only {van.capacity}", f"{field}.bikes")
