"""The stations' present stock, from a list or from GBFS, matched to the stations that a model knows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from bikecast.data import gbfs
from bikecast.data.system import Station, station_index
from bikecast.dispatch.request import StationStock
from bikecast.dispatch.risk import MAX_DOCKS
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.demand.request import MAX_STATIONS

Reason = Literal["unknown", "duplicate", "closed", "valet", "silent", "no_docks", "unreadable"]
Position = tuple[float, float] | None

LONG_SILENCE = timedelta(hours=24)


class Held(NamedTuple):
    station_id: str
    """As the caller or the feed names it."""
    column: int
    """Its place among the model's stations."""
    bikes: int
    docks: int
    """Usable ones: the bikes and the free docks."""
    position: Position
    name: str | None


class Skipped(NamedTuple):
    station_id: str
    reason: Reason
    detail: str


@dataclass
class Stock:
    held: list[Held] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    """Every station that the model knows, skipped or not."""
    as_of: datetime | None = None

    def add(self, known: Station, held: Held) -> None:
        if not held.docks:
            self.skipped.append(Skipped(held.station_id, "no_docks", "it has no usable dock"))
        elif held.docks > MAX_DOCKS:
            self.skipped.append(Skipped(held.station_id, "valet", f"it reports more than {MAX_DOCKS} docks"))
        else:
            self.held.append(Held(*held[:4], held.position or _position(known), held.name or known.name))

    def add_unknown(self, station_id: str) -> None:
        self.skipped.append(Skipped(station_id, "unknown", "the model has no station with this id or alias"))


def from_list(rows: Sequence[StationStock], known: Sequence[Station]) -> Stock:
    index, stock, first_rows = station_index(known), Stock(), dict[int, int]()
    for number, row in enumerate(rows):
        if (column := index.get(row.station_id)) is None:
            stock.add_unknown(row.station_id)
            continue
        if first_rows.setdefault(column, number) != number:
            message = f"station {row.station_id!r} is already given as stations[{first_rows[column]}]"
            raise InvalidInputError(message, f"stations[{number}].station_id")
        stock.columns[row.station_id] = column
        capacity, filled = row.capacity, row.bikes + row.unusable_bikes
        if capacity is None and (recorded := known[column].capacity) is not None:
            capacity = max(recorded, filled)  # docks may have been added since
        if capacity is None:
            stock.skipped.append(Skipped(row.station_id, "no_docks", "no capacity was given, and the model knows none"))
        elif filled > capacity:
            message = f"station {row.station_id!r} holds {filled} bikes, usable or not, in a capacity of {capacity}"
            raise InvalidInputError(message, f"stations[{number}].bikes")
        else:
            docks = capacity - row.unusable_bikes
            stock.add(known[column], Held(row.station_id, column, row.bikes, docks, _position(row), None))
    return stock


def from_gbfs(snapshot: gbfs.Snapshot, known: Sequence[Station]) -> Stock:
    if len(snapshot.reports) + len(snapshot.unreadable) > MAX_STATIONS:
        raise TooLargeError(f"station_status lists more than {MAX_STATIONS:,} stations", "station_status")
    stock = Stock(columns=match(snapshot.reports, station_index(known)), as_of=snapshot.updated)
    stock.skipped += [Skipped(place, "unreadable", "this entry has no station_id") for place in snapshot.unreadable]
    first_reports: dict[int, gbfs.Report] = {}
    for report in snapshot.reports:
        name, column = report.station_id, stock.columns.get(report.station_id)
        if column is None:
            stock.add_unknown(name)
        elif (first := first_reports.setdefault(column, report)) is not report:
            stock.skipped.append(Skipped(name, "duplicate", f"it is already listed as {first.station_id!r}"))
        elif fault := _fault(report, snapshot.updated):
            stock.skipped.append(Skipped(name, *fault))
        else:
            bikes, free = report.bikes or 0, report.free_docks or 0
            stock.add(known[column], Held(name, column, bikes, bikes + free, report.position, report.name))
    return stock


def match(reports: Sequence[gbfs.Report], index: Mapping[str, int]) -> dict[str, int]:
    """GBFS ids to columns. The kind of id that matches most goes first: another may match by coincidence."""
    matches = Counter(kind for report in reports for kind, name in report.ids.items() if name in index)
    columns: dict[str, int] = {}
    for kind, _ in matches.most_common():
        taken = set(columns.values())
        for report in reports:
            if (column := index.get(report.ids.get(kind, ""))) is not None and column not in taken:
                columns.setdefault(report.station_id, column)
    return columns


def is_silent(report: gbfs.Report, updated: datetime | None) -> bool:
    return bool(updated and report.reported and updated - report.reported > LONG_SILENCE)


def _fault(report: gbfs.Report, updated: datetime | None) -> tuple[Reason, str] | None:
    if report.valet:
        return "valet", "staff take and hand out bikes here, so its docks are no limit"
    if not (report.renting and report.returning):
        stopped = "taking returns" if report.renting else "renting" if report.returning else "in service"
        return "closed", f"it is not {stopped}"
    if is_silent(report, updated):
        return "silent", f"it last reported on {report.reported:%Y-%m-%d}"
    if report.bikes is None:
        return "unreadable", "it has no valid count of bikes"
    if report.free_docks is None:
        return "no_docks", "it has no count of docks, as at a valet or virtual station"
    return None


def _position(place: Station | StationStock) -> Position:
    return None if place.latitude is None or place.longitude is None else (place.latitude, place.longitude)
