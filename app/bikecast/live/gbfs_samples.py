"""What a GBFS status says of one moment: which stations had a bike and a place for one, and their stock."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from bikecast.clock import FIRST_YEAR, HOUR_SECONDS
from bikecast.data import gbfs
from bikecast.data.gbfs_status import StationStatus, SystemStatus
from bikecast.data.system import Station, System
from bikecast.dispatch.stock import free_docks, untrusted
from bikecast.dispatch.stock_checks import age_fault, match_status
from bikecast.errors import InvalidInputError
from bikecast.live.inference import StationStock
from bikecast.settings import Settings

_CLOCK_SKEW_SECONDS = 15 * 60
_DAYTIME = range(7, 21)
_OFFLINE_SECONDS = 75 * 60  # some feeds renew `last_reported` once an hour
_MOST_BIKES, _MANY_STATIONS = 10_000, 10


@dataclass(frozen=True)
class Sample:
    """The stations' availability and stock at one moment."""

    moment: float
    """In Unix seconds."""
    available: dict[str, tuple[bool, bool]]
    """By the model's station id: whether a rider could rent a bike there, and return one."""
    stock: dict[str, StationStock] = field(default_factory=dict)
    """Of those stations whose changes in stock can be taken for trips."""
    stock_moment: float | None = None
    """When the feed wrote the stock, if that was before `moment`."""


@dataclass(frozen=True)
class SampleRules:
    """What the settings say of one model's samples."""

    returns_when_full: bool = False
    infers_counts: bool = True

    @classmethod
    def of(cls, settings: Settings, name: str) -> Self:
        return cls(name in settings.returns_when_full, name not in settings.no_inference)


def take_sample(
    status: SystemStatus, moment: float, system: System, known: Sequence[Station], rules: SampleRules
) -> Sample:
    """Returns the availability of the model's stations `known`. Those whose counts cannot be trusted are left out."""
    columns = match_status(status, system, known)
    # A nightly closure is part of the usual day, so its hours without trips are true counts. One by day hides demand.
    by_day = datetime.fromtimestamp(moment, system.clock.zone).hour in _DAYTIME
    available: dict[str, tuple[bool, bool]] = {}
    stock: dict[str, StationStock] = {}
    for row in status.stations:
        if row.station_id not in columns:
            continue
        station = known[columns[row.station_id]]
        if fault := untrusted(row, status, station):
            if rules.infers_counts and fault[0] == "silent":  # feeds list stations long after they are gone
                stock.setdefault(station.station_id, StationStock(0, renting=False, returning=False))
            continue
        renting, returning = status.in_service(row)
        if by_day:
            renting, returning = renting and row.renting, returning and row.returning
        has_bike = row.valet or bool(row.bikes)
        has_room = row.valet or free_docks(row, station, rules.returns_when_full) != 0
        available.setdefault(station.station_id, (renting and has_bike, returning and has_room))
        if rules.infers_counts and _shows_trips(row, status, moment):
            stock.setdefault(
                station.station_id, StationStock(row.bikes or 0, row.broken + row.flat, row.renting, row.returning)
            )
    if len(stock) >= _MANY_STATIONS and not any(station.bikes for station in stock.values()):
        stock = {}  # a feed that has just been restarted, or a system that is away for the winter
    # A feed that is written every five minutes has one sample in five, however often it is read.
    written = status.updated.timestamp() if status.updated else moment
    return Sample(moment, available, stock, written if moment - HOUR_SECONDS < written < moment else None)


def _shows_trips(row: StationStatus, status: SystemStatus, moment: float) -> bool:
    """Whether a station's stock follows its riders. At a valet's it does not, nor where the station is out of touch."""
    docked = (row.bikes or 0) + row.broken + row.flat
    has_lost_its_docks = docked == 0 and row.free_docks == 0
    is_offline = status.reports_in_step and row.reported and moment - row.reported.timestamp() > _OFFLINE_SECONDS
    return row.installed and docked <= _MOST_BIKES and not (row.valet or has_lost_its_docks or is_offline)


def read_posted_sample(
    document: gbfs.Document,
    system: System,
    known: Sequence[Station],
    rules: SampleRules,
    information: gbfs.Document | None = None,
    vehicle_types: gbfs.Document | None = None,
) -> Sample:
    """Returns the sample that a posted station_status gives, as of its `last_updated`."""
    if not known:
        raise InvalidInputError("this model forecasts the whole system only, so it has no stations", "station_status")
    status = gbfs.read_status(document, information, vehicle_types)
    updated = status.updated or status.as_of
    if updated is None or updated.year < FIRST_YEAR:
        raise InvalidInputError("station_status has no valid last_updated, so its time is unknown", "station_status")
    moment = updated.timestamp()
    if moment > time.time() + _CLOCK_SKEW_SECONDS:
        message = f"the last_updated of station_status, {updated.isoformat()}, is in the future"
        raise InvalidInputError(message, "station_status")
    if fault := age_fault(status, moment):
        raise InvalidInputError(f"station_status is not as of its last_updated: {fault}", "station_status")
    return take_sample(status, moment, system, known, rules)
