"""Which stations had a bike to rent, and a place to return one, at the moment of a GBFS status."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bikecast.clock import FIRST_YEAR
from bikecast.data import gbfs
from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.system import Station, System
from bikecast.dispatch.stock import free_docks, untrusted
from bikecast.dispatch.stock_checks import age_fault, match_status
from bikecast.errors import InvalidInputError

_CLOCK_SKEW_SECONDS = 15 * 60
_DAYTIME = range(7, 21)


@dataclass(frozen=True)
class Sample:
    """The stations' availability at one moment."""

    moment: float
    """In Unix seconds."""
    available: dict[str, tuple[bool, bool]]
    """By the model's station id: whether a rider could rent a bike there, and return one."""


def take_sample(
    status: SystemStatus, moment: float, system: System, known: Sequence[Station], returns_when_full: bool = False
) -> Sample:
    """Returns the availability of the model's stations `known`. Those whose counts cannot be trusted are left out."""
    columns = match_status(status, system, known)
    # A nightly closure is part of the usual day, so its hours without trips are true counts. One by day hides demand.
    by_day = datetime.fromtimestamp(moment, system.clock.zone).hour in _DAYTIME
    available: dict[str, tuple[bool, bool]] = {}
    for row in status.stations:
        if row.station_id not in columns:
            continue
        station = known[columns[row.station_id]]
        if untrusted(row, status, station):
            continue
        renting, returning = status.in_service(row)
        if by_day:
            renting, returning = renting and row.renting, returning and row.returning
        has_bike = row.valet or bool(row.bikes)
        has_room = row.valet or free_docks(row, station, returns_when_full) != 0
        available.setdefault(station.station_id, (renting and has_bike, returning and has_room))
    return Sample(moment, available)


def read_posted_sample(
    document: gbfs.Document,
    system: System,
    known: Sequence[Station],
    returns_when_full: bool = False,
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
    return take_sample(status, moment, system, known, returns_when_full)
