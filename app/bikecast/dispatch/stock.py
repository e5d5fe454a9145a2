"""The stations' present stock, from a list or from GBFS, matched to the stations that a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple

from bikecast.data import gbfs
from bikecast.data.gbfs_status import Position, StationStatus, SystemStatus
from bikecast.data.system import Station, System, station_index
from bikecast.dispatch.stock_checks import (
    SAME_STATION_KM,
    Match,
    age_fault,
    check_ids,
    check_positions,
    match_status,
    position_of,
)
from bikecast.dispatch.stock_request import MAX_DOCKS, StationStock, StockFields
from bikecast.errors import InvalidInputError

Reason = Literal["unknown", "missing", "elsewhere", "duplicate", "closed", "valet", "silent", "no_docks", "unreadable"]

_UNLIMITED_ROOM = 60  # free places to follow at a station that has no limit: more than it is likely to gain
_FEWEST_PLACED = 3  # a list may move a station or two on purpose


@dataclass(frozen=True, slots=True)
class StationState:
    """What one station holds now."""

    station_id: str
    """As the caller or the feed names it."""
    column: int
    """Its place among the model's stations."""
    bikes: int
    """Those that can be ridden."""
    docks: int
    """Usable ones: `bikes` and the free docks. Each broken or flat bike fills a further dock."""
    position: Position | None = None
    name: str | None = None
    broken: int = 0
    flat: int = 0
    unlimited: bool = False
    """No return fails here, and `docks` is only a ceiling for calculations."""


class Skipped(NamedTuple):
    """A station that gets no advice."""

    station_id: str
    reason: Reason
    detail: str


@dataclass
class Stock:
    """The stations that get advice, and those that do not."""

    stations: list[StationState] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    """The place among the model's stations of each one given that the model knows, skipped or not."""
    as_of: datetime | None = None
    """When the stations last reported; None for a list."""
    shut: bool = False
    """Whether the whole system is not renting, as at night."""

    def add(self, known: Station, state: StationState) -> None:
        """Adds a station, with the model's name and position if it has none, or skips one that has no usable size."""
        if state.unlimited:
            ceiling = min(MAX_DOCKS, max(state.docks, state.bikes + _UNLIMITED_ROOM))
            state = replace(state, docks=max(ceiling, state.bikes))
        if not (state.docks or state.broken or state.flat):
            self.skip(state.station_id, "no_docks", "it has no usable dock")
        elif max(state.docks, state.broken, state.flat) > MAX_DOCKS:
            self.skip(state.station_id, "valet", f"it reports more than {MAX_DOCKS} docks")
        else:
            position, name = state.position or position_of(known), state.name or known.name
            self.stations.append(replace(state, position=position, name=name))

    def skip(self, station_id: str, reason: Reason, detail: str) -> None:
        self.skipped.append(Skipped(station_id, reason, detail))

    def skip_unknown(self, station_id: str) -> None:
        self.skip(station_id, "unknown", "the model has no station with this id or alias")


def read_stock(
    request: StockFields, system: System, known: Sequence[Station], start: float, feed: SystemStatus | None = None
) -> Stock:
    """Returns the stock that a request gives, or else the feed's, for the model's stations `known`.

    Another system's stock is refused, and so is one that cannot be the stock at `start`, in Unix seconds.
    """
    status = _posted_status(request) or feed
    returns_when_full = bool(request.returns_when_full)
    if request.stations is not None:
        _check_list(request.stations, system, known)
        stock = _from_list(request.stations, known, returns_when_full)
    elif status:
        stock = _from_gbfs(status, system, known, returns_when_full)
        if fault := age_fault(status, start):
            at_fault = "start" if status is feed else "station_status"
            raise InvalidInputError(f"this is not the stock at start: {fault}", at_fault)
    else:
        raise InvalidInputError("give the stock as stations or station_status; this model has no GBFS feed", "stations")
    given = set(stock.columns.values())
    for column, station in enumerate(known):
        if column not in given:
            stock.skip(station.station_id, "missing", "the model has this station, and the stock does not list it")
    return stock


def _posted_status(request: StockFields) -> SystemStatus | None:
    if request.station_status is None:
        for name in ("station_information", "vehicle_types", "vehicle_status"):
            if getattr(request, name) is not None:
                raise InvalidInputError(f"{name} goes with station_status, which is missing", name)
        return None
    if request.stations is not None:
        raise InvalidInputError("give the stock as stations or as station_status, not both", "stations")
    return gbfs.read_status(
        request.station_status, request.station_information, request.vehicle_types, request.vehicle_status
    )


def _check_list(rows: Sequence[StationStock], system: System, known: Sequence[Station]) -> None:
    by_name = {name: known[column] for name, column in station_index(known).items()}
    matches = [Match(row.station_id, position_of(row), by_name.get(row.station_id)) for row in rows]
    if sum(match.position is not None for match in matches) >= _FEWEST_PLACED:
        check_positions(matches, system, "stations")
    check_ids(matches, known, "stations")


def _from_list(rows: Sequence[StationStock], known: Sequence[Station], returns_when_full: bool) -> Stock:
    """Returns the stock of a posted list."""
    index, stock = station_index(known), Stock()
    first_rows: dict[int, int] = {}
    for number, row in enumerate(rows):
        if (column := index.get(row.station_id)) is None:
            stock.skip_unknown(row.station_id)
            continue
        if first_rows.setdefault(column, number) != number:
            message = f"station {row.station_id!r} is already given as stations[{first_rows[column]}]"
            raise InvalidInputError(message, f"stations[{number}].station_id")
        stock.columns[row.station_id] = column
        capacity, filled = row.capacity, row.bikes + row.unusable_bikes
        if returns_when_full:
            capacity = max(capacity or 0, filled)
        elif capacity is None and (recorded := known[column].capacity) is not None:
            capacity = max(recorded, filled)  # docks may have been added since
        if capacity is None:
            stock.skip(row.station_id, "no_docks", "no capacity was given, and the model knows none")
            continue
        if filled > capacity:
            message = (
                f"station {row.station_id!r} holds {filled} bikes, usable or not, in a capacity of {capacity};"
                " set returns_when_full if bikes can be left beside a full rack"
            )
            raise InvalidInputError(message, f"stations[{number}].bikes")
        state = StationState(
            station_id=row.station_id,
            column=column,
            bikes=row.bikes,
            docks=capacity - row.unusable_bikes,
            position=position_of(row),
            broken=row.unusable_bikes - row.flat_batteries,
            flat=row.flat_batteries,
            unlimited=returns_when_full,
        )
        stock.add(known[column], state)
    return stock


def _from_gbfs(status: SystemStatus, system: System, known: Sequence[Station], returns_when_full: bool) -> Stock:
    """Returns the stock of a GBFS status."""
    stock = Stock(columns=match_status(status, system, known), as_of=status.as_of, shut=status.shut)
    for place in status.unreadable:
        stock.skip(place, "unreadable", "this entry has no station_id")
    first_rows: dict[int, StationStatus] = {}
    for row in status.stations:
        if (column := stock.columns.get(row.station_id)) is None:
            stock.skip_unknown(row.station_id)
        elif (first := first_rows.setdefault(column, row)) is not row:
            stock.skip(row.station_id, "duplicate", f"it is already listed as {first.station_id!r}")
        elif fault := _out_of_service(row, status) or untrusted(row, status, known[column]):
            stock.skip(row.station_id, *fault)
        else:
            bikes, free = row.bikes or 0, free_docks(row, known[column], returns_when_full)
            state = StationState(
                station_id=row.station_id,
                column=column,
                bikes=bikes,
                docks=bikes + (free or 0),
                position=row.position,
                name=row.name,
                broken=row.broken,
                flat=row.flat,
                unlimited=free is None,
            )
            stock.add(known[column], state)
    return stock


def free_docks(row: StationStatus, known: Station, returns_when_full: bool) -> int | None:
    """Returns how many more bikes a station takes, or None if it has no limit."""
    if returns_when_full or (row.virtual and (row.free_docks is None or row.free_docks > MAX_DOCKS)):
        return None
    if row.free_docks is None and known.capacity:
        return max(0, known.capacity - (row.bikes or 0) - row.broken - row.flat)
    return row.free_docks


def untrusted(row: StationStatus, status: SystemStatus, known: Station) -> tuple[Reason, str] | None:
    """Says why a station's counts cannot be taken for those of the model's station now; None if they can."""
    if (km := Match(row.station_id, row.position, known).km_apart) and km > SAME_STATION_KM:
        return "elsewhere", f"it lies {km:,.0f} km from the model's station {known.station_id!r}"
    if status.is_silent(row):
        return "silent", f"it last reported on {row.reported:%Y-%m-%d}"
    if row.bikes is None:
        return "unreadable", "it has no valid count of bikes"
    return None


def _out_of_service(row: StationStatus, status: SystemStatus) -> tuple[Reason, str] | None:
    if row.valet:
        return "valet", "staff take and hand out bikes here, so its docks are no limit"
    renting, returning = status.in_service(row)
    if renting and returning:
        return None
    stopped = "taking returns" if renting else "renting" if returning else "in service"
    return "closed", f"it is not {stopped}"
