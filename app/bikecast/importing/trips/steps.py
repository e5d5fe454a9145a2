"""The way from trip files, and the trips of earlier imports, to hourly counts."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bikecast.clock import Clock
from bikecast.data.ahead import ahead
from bikecast.data.arrays import Integers
from bikecast.data.history import WHOLE_SYSTEM, DataSet, History
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError
from bikecast.importing.earlier import SIGHTINGS_FILE, TRIPS_FILE, Earlier, unless_damaged
from bikecast.importing.report import ImportReport
from bikecast.importing.trips.collecting import TripCollector
from bikecast.importing.trips.columns import Export
from bikecast.importing.trips.counting import TripCounter
from bikecast.importing.trips.grouping import group_sightings
from bikecast.importing.trips.parsing import Parser
from bikecast.importing.trips.served import ServedStations, served_stations
from bikecast.importing.trips.sightings import Sightings
from bikecast.importing.trips.spill import read_trips, scratch_file


def count_trips(
    parsers: Sequence[Parser],
    earlier: Earlier | None,
    listed: Sequence[Station],
    clock: Clock,
    kept_in: Path,
    report: ImportReport,
    progress: Callable[[float], None],
) -> tuple[History, list[Station], list[Export]]:
    """Counts the files' trips together with the earlier ones, and keeps them all in `kept_in` for the next import."""
    name = parsers[0].columns.table.name if parsers else "the data set"
    base = earlier.base if earlier else None
    with scratch_file() as scratch:
        collector = TripCollector(clock, scratch)
        if earlier and earlier.record.exports:
            with unless_damaged(earlier.kept_in):
                collector.resume(earlier.record.exports, earlier.kept_in / SIGHTINGS_FILE, earlier.kept_in / TRIPS_FILE)
        base_codes = _base_codes(base, collector.sightings) if base else np.zeros(0, np.int64)
        collector.read(parsers, progress)
        places = group_sightings(collector.sightings.all())
        tally = collector.write_distinct(places, kept_in / TRIPS_FILE)
    collector.sightings.save(kept_in / SIGHTINGS_FILE)
    if not tally.by_hour:
        raise InvalidInputError(f"{name} has no trips")
    if base:
        tally.by_code[base_codes] += np.nansum(base.history.counts, axis=0).astype(np.int64)
    if places:
        served = served_stations(places, tally.by_code, collector.exports, listed, report)
    else:
        served = ServedStations([Station(station_id=WHOLE_SYSTEM)], np.zeros(1, np.int64))
        report.add("Stations", "none found, so the counts are the whole system's; see --column start_station_id")
    base_history = _by_station(base.history, served.positions[base_codes], served.stations) if base else None
    counter = TripCounter(served, tally, collector.exports, clock, base_history)
    counter.add(ahead(read_trips(kept_in / TRIPS_FILE)))

    dropped = collector.dropped + counter.dropped
    from_earlier = f" and {collector.earlier_trips:,} from earlier imports" if collector.earlier_trips else ""
    kept = collector.rows_read + collector.earlier_trips - dropped.total()
    report.add("Trips", f"{collector.rows_read:,} read{from_earlier}, {kept:,} kept")
    report.add_counts("Trips", "dropped", dropped)
    for what, count in (+counter.uncounted).items():
        report.add("Trips", f"{count:,} {what}")
    return *counter.history(name, report), collector.exports


def _base_codes(base: DataSet, sightings: Sightings) -> Integers:
    """Enters the base's stations among the sightings, so that they are matched as any others. Returns their codes."""
    history, clock = base.history, base.system.clock
    codes = []
    for position, station in enumerate(base.stations):
        trips = np.nansum(history.counts[:, position], axis=1)
        busy = history.first_hour + (np.flatnonzero(trips) if trips.any() else np.zeros(1, np.int64))
        first, last = clock.start(int(busy[0])), clock.start(int(busy[-1]))
        codes.append(sightings.add_station(station, first, last, int(trips.sum())))
    return np.array(codes or [0])


def _by_station(history: History, positions: Integers, stations: Sequence[Station]) -> History:
    """Moves each column of a history to its position among the stations. Two that prove to be one are added."""
    moved = History.unknown(history.first_hour, len(history.counts), tuple(one.station_id for one in stations))
    for column, position in enumerate(positions.tolist()):
        ours, theirs = moved.counts[:, position], history.counts[:, column]
        ours[:] = np.where(np.isnan(ours), theirs, ours + np.nan_to_num(theirs))
        moved.shares[:, position] = np.fmax(moved.shares[:, position], history.shares[:, column])
    return moved
