"""Reads every trip file, then counts departures and arrivals by hour and station."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import numpy as np

from bikecast.clock import FIRST_YEAR, LAST_YEAR, Clock
from bikecast.data.arrays import Flags, Integers
from bikecast.data.history import FLOWS, WHOLE_SYSTEM, Floats, History, check_size
from bikecast.data.local_times import running_hours
from bikecast.data.system import Station
from bikecast.data.trips import trip_faults
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.importing.report import Report
from bikecast.importing.trips.coverage import blank_while_closed, covered_hours
from bikecast.importing.trips.parsing import Parsed, Parser
from bikecast.importing.trips.repeats import Repeats
from bikecast.importing.trips.sightings import Sightings
from bikecast.importing.trips.spill import TRIP, Spill, Trips
from bikecast.importing.trips.stations import LEFT_OUT, Roster, identify

_THREADS = min(os.cpu_count() or 1, 4)
_MOST_UNREAD_SHARE = 0.1
_UNREAD = f"is not a date and time in the years {FIRST_YEAR} to {LAST_YEAR}"


class TripCounter:
    def __init__(self, parsers: Sequence[Parser], clock: Clock, scratch: IO[bytes]) -> None:
        self._parsers, self._clock = parsers, clock
        self._spill, self._sightings = Spill(scratch), Sightings()
        self._hourly = Counter[int]()
        self._repeats = Repeats([parser.time_step for parser in parsers])
        self._without_arrivals: list[tuple[int, int]] = []
        self._read = 0
        self._dropped, self._uncounted = Counter[str](), Counter[str]()

    def read(self, progress: Callable[[float], None]) -> None:
        rows, trips, unread = (Counter[int]() for _ in range(3))
        examples: dict[int, str] = {}
        for number, piece in self._parsed_pieces():
            columns = self._parsers[number].columns
            if piece.unread and number not in examples:
                row, value = next(iter(piece.unread.items()))
                where = f"{columns.table.name}, row {columns.table.first_row + rows[number] + row}"
                examples[number] = f"{where}, column {columns['start_time']!r}: {value[:60]!r}"
            rows[number] += piece.rows
            trips[number] += len(piece.start) + len(piece.unread)
            unread[number] += len(piece.unread)
            if len(piece.start):
                self._store(piece, number)
            progress(number / len(self._parsers))
        for number, example in examples.items():
            if unread[number] > max(_MOST_UNREAD_SHARE * trips[number], 2) or not self._hourly:
                raise InvalidInputError(f"{example} {_UNREAD}; nor are {unread[number] - 1:,} more of its rows")
        self._read = trips.total()
        if examples:
            self._dropped[f"no readable start time, as in {next(iter(examples.values()))}"] = unread.total()

    def count(self, listed: Sequence[Station], report: Report) -> tuple[History, list[Station]]:
        if sightings := self._sightings.all():
            roster = identify(sightings, listed, report)
        else:
            roster = Roster([Station(station_id=WHOLE_SYSTEM)], np.zeros(1, np.int64))
            report.add("Stations", "none found, so the counts are the whole system's; see --column start_station_id")
        first, covered = self._coverage()
        check_size(len(covered), len(roster.stations))
        counts = np.zeros((len(covered), len(roster.stations), len(FLOWS)), np.float32)
        has_arrivals = np.array([parser.columns.has_arrivals for parser in self._parsers])
        arrivals_known = covered & has_arrivals.any()
        for begin, last in self._without_arrivals:
            arrivals_known[max(begin - first, 0) : max(last + 1 - first, 0)] = False
        for trips in self._spill.days():
            stations = roster.positions[trips["origin"]], roster.positions[trips["destination"]]
            hours = [
                running_hours(np.maximum(trips[end], trips["start"]).astype(np.int64), self._clock)[0] - first
                for end in ("start", "end")
            ]
            kept = self._keep(trips, stations)
            inside = [covered.take(at, mode="clip") & (at >= 0) & (at < len(covered)) for at in hours]
            ends = has_arrivals[trips["table"]]
            departs = self._sift(kept, "departures", self._faults(stations[0]) | {"a stray date": ~inside[0]})
            faults = {"no end time": trips["end"] == 0, "after the period or in a gap": ~inside[1]}
            arrives = self._sift(kept & ends, "arrivals", self._faults(stations[1]) | faults)
            for flow, counted in enumerate((departs, arrives)):
                cells = (hours[flow][counted] * counts.shape[1] + stations[flow][counted]) * len(FLOWS) + flow
                np.add.at(counts.reshape(-1), cells, np.float32(1))
        self._describe(report)
        return self._history(first, counts, covered, arrivals_known, roster.stations, report)

    def _parsed_pieces(self) -> Iterator[tuple[int, Parsed]]:
        """In order, with only a few in memory."""
        waiting = deque[tuple[int, Future[Parsed]]]()
        with ThreadPoolExecutor(_THREADS) as pool:
            for number, parser in enumerate(self._parsers):
                for piece in parser.columns.table.pieces(parser.headers):
                    waiting.append((number, pool.submit(parser.parse, piece)))
                    if len(waiting) > _THREADS:
                        done, future = waiting.popleft()
                        yield done, future.result()
            yield from ((done, future.result()) for done, future in waiting)

    def _store(self, piece: Parsed, number: int) -> None:
        trips = np.zeros(len(piece.start), TRIP)
        trips["start"], trips["end"] = piece.start, np.nan_to_num(piece.end)
        trips["identity"], trips["is_brief"], trips["table"] = piece.identity, piece.is_brief, number
        name = self._parsers[number].columns.table.name
        for flow, field in enumerate(("origin", "destination")):
            trips[field] = self._sightings.add(piece.stops[flow], flow, piece.start, number, name)
        self._spill.add(trips)
        hours = running_hours(piece.start.astype(np.int64), self._clock)[0]
        if not self._parsers[number].columns.has_arrivals:
            self._without_arrivals.append((int(hours.min()), int(hours.max())))
        hourly = np.bincount(hours - hours.min())
        busy = np.flatnonzero(hourly)
        self._hourly.update(dict(zip((busy + hours.min()).tolist(), hourly[busy].tolist(), strict=True)))

    def _coverage(self) -> tuple[int, Flags]:
        """The first hour, and from there on the hours that the exports cover."""
        first = min(self._hourly)
        trips = np.bincount(np.array(list(self._hourly)) - first, list(self._hourly.values())).astype(np.int64)
        covered = covered_hours(trips, self._clock.wall_hours(first, len(trips)))
        begin, last = np.flatnonzero(covered)[[0, -1]].tolist()
        return first + begin, covered[begin : last + 1]

    def _keep(self, trips: Trips, stations: tuple[Integers, Integers]) -> Flags:
        origin, destination = stations
        end = np.where(trips["end"] > 0, trips["end"], np.nan)
        faults = {"repeated": self._repeats.among(trips, stations)}
        faults |= trip_faults(trips["start"], end, origin, destination, trips["is_brief"])
        kept = np.ones(len(trips), bool)
        for reason, faulty in faults.items():
            self._dropped[reason] += int((kept & faulty).sum())
            kept &= ~faulty
        return kept

    @staticmethod
    def _faults(stations: Integers) -> dict[str, Flags]:
        return {reason: stations == code for code, reason in LEFT_OUT.items()}

    def _sift(self, kept: Flags, flow: str, faults: dict[str, Flags]) -> Flags:
        for reason, faulty in faults.items():
            self._uncounted[f"not counted as {flow}: {reason}"] += int((kept & faulty).sum())
            kept = kept & ~faulty
        return kept

    def _describe(self, report: Report) -> None:
        report.add("Trips", f"{self._read:,} read, {self._read - self._dropped.total():,} kept")
        report.add_counts("Trips", "dropped", self._dropped)
        for what, count in self._uncounted.items():
            if count:
                report.add("Trips", f"{count:,} {what}")

    def _history(
        self, first: int, counts: Floats, covered: Flags, arrivals_known: Flags, stations: list[Station], report: Report
    ) -> tuple[History, list[Station]]:
        if not counts[..., 0].any():
            name = self._parsers[0].columns.table.name
            raise InvalidInputError(f"{name} has no trip that can be counted:\n{report}")
        is_used = counts.reshape(len(counts), -1).any(axis=0).reshape(-1, len(FLOWS)).any(axis=1)
        if not is_used.all():
            counts = counts.compress(is_used, axis=1)
            stations = [stations[position] for position in np.flatnonzero(is_used)]
        ids = tuple(station.station_id for station in stations)
        if ids != (WHOLE_SYSTEM,):
            changes = ("opened during the period", "closed before its end", "were away for a week or more")
            for change, changed in zip(changes, blank_while_closed(counts, covered), strict=True):
                report.add_list("Stations", change, (ids[position] for position in changed))
        counts[~covered] = np.nan
        counts[~arrivals_known, :, 1] = np.nan
        shares = np.broadcast_to(np.float32(np.nan), counts.shape)
        weather = np.full((len(counts), len(WEATHER_COLUMNS)), np.nan, np.float32)
        history = History(first, ids, counts, shares, weather, np.zeros(len(counts), np.float32))
        return history, [station for station in stations if station.station_id]
