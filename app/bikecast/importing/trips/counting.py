"""Counts the distinct trips by hour and station, on top of any counts whose trips are no longer known."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bikecast.clock import Clock
from bikecast.data.ahead import ahead
from bikecast.data.arrays import Flags, Integers, Reals
from bikecast.data.history import FLOWS, WHOLE_SYSTEM, Floats, History, check_size
from bikecast.data.local_times import running_hours
from bikecast.data.system import Station
from bikecast.data.trips import add_trips, trip_faults
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.importing.report import ImportReport
from bikecast.importing.trips.collecting import Tally
from bikecast.importing.trips.columns import Export
from bikecast.importing.trips.coverage import blank_while_closed, covered_span
from bikecast.importing.trips.served import LEFT_OUT, ServedStations
from bikecast.importing.trips.spill import Trips

_DEPARTURES, _ARRIVALS = range(len(FLOWS))


class TripCounter:
    def __init__(
        self, served: ServedStations, tally: Tally, exports: Sequence[Export], clock: Clock, base: History | None
    ) -> None:
        """`base` holds earlier counts, with a column for each of the served stations."""
        self.dropped, self.uncounted = Counter[str](), Counter[str]()
        self._served, self._tally, self._clock, self._base = served, tally, clock, base
        self._has_arrivals = np.array([export.has_arrivals for export in exports])
        self._first, self._covered = covered_span(tally.by_hour, clock)
        if base is not None:
            self._widen_to(base)
        check_size(len(self._covered), len(served.stations))
        self._counts = np.zeros((len(self._covered), len(served.stations), len(FLOWS)), np.float32)
        # Trips that start in an hour that the base has counted may be the very trips that it counted.
        self._recounts = np.zeros(self._counts.shape, np.float32)

    def add(self, batches: Iterable[Trips]) -> None:
        for counts, seconds, stations in ahead(end for trips in batches for end in self._counted_ends(trips)):
            add_trips(counts, self._first, seconds, stations, self._clock)

    def history(self, name: str, report: ImportReport) -> tuple[History, list[Station]]:
        """Returns the counts, unknown where no export covers an hour or a station was not there."""
        counts, stations = self._counts, self._served.stations
        if self._base is not None:
            counts += self._recounts
            counts[self._base_rows] += np.fmax(self._base.counts - self._recounts[self._base_rows], 0)
        if not counts[..., _DEPARTURES].any():
            raise InvalidInputError(f"{name} has no trip that can be counted:\n{report}")
        is_used = counts.reshape(len(counts), -1).any(axis=0).reshape(-1, len(FLOWS)).any(axis=1)
        ids = tuple(station.station_id for station in stations)
        if ids != (WHOLE_SYSTEM,):
            changes = ("opened during the period", "closed before its end", "were away for a week or more")
            for change, changed in zip(changes, blank_while_closed(counts, self._covered), strict=True):
                report.add_list("Stations", change, (ids[position] for position in changed))
        counts[~self._covered] = np.nan
        counts[~self._arrivals_known(), :, _ARRIVALS] = np.nan
        shares = np.broadcast_to(np.float32(np.nan), counts.shape)
        if self._base is not None:
            shares = self._keep_base(self._base, counts)
            is_used |= ~np.isnan(self._base.counts).all(axis=(0, 2))
        if not is_used.all():
            counts = counts.compress(is_used, axis=1)
            shares = shares[:, : is_used.sum()] if self._base is None else shares.compress(is_used, axis=1)
            stations = [stations[position] for position in np.flatnonzero(is_used)]
        weather = np.full((len(counts), len(WEATHER_COLUMNS)), np.nan, np.float32)
        ids = tuple(station.station_id for station in stations)
        history = History(self._first, ids, counts, shares, weather, np.zeros(len(counts), np.float32))
        return history, [station for station in stations if station.station_id]

    def _counted_ends(self, trips: Trips) -> Iterator[tuple[Floats, Reals, Integers]]:
        """Yields the counts to add to, with a time and a station for each trip. One that does not count has -1."""
        start, end = trips["start"].astype(np.float64), np.where(trips["end"] > 0, trips["end"], np.nan)
        origin, destination = self._served.positions[trips["origin"]], self._served.positions[trips["destination"]]
        kept = np.ones(len(trips), bool)
        for reason, faulty in trip_faults(start, end, origin, destination, trips["is_brief"]).items():
            self.dropped[reason] += int(faulty.sum())
            kept &= ~faulty
        stray = {"a stray date": ~self._is_in(self._covered, trips["start"])}
        departs = self._sift(kept, "departures", origin, stray)
        is_outside = ~self._is_in(self._covered, np.maximum(trips["end"], trips["start"]))
        late = {"no end time": np.isnan(end), "after the period or in a gap": is_outside}
        arrives = self._sift(kept & self._has_arrivals[trips["export"]], "arrivals", destination, late)
        parts = [(self._counts, kept)]
        if self._base is not None:
            is_recount = self._is_in(self._in_base, trips["start"])
            parts = [(self._counts, ~is_recount), (self._recounts, is_recount)]
        for counts, rows in parts:
            yield counts[..., _DEPARTURES], start, np.where(rows & departs, origin, -1)
            yield counts[..., _ARRIVALS], end, np.where(rows & arrives, destination, -1)

    def _widen_to(self, base: History) -> None:
        """Judges the covered hours again, from the trips and the base together."""
        by_trips = np.flatnonzero(self._covered) + self._first
        base_hours = np.arange(base.first_hour, base.end_hour)
        totals = np.nansum(base.counts[..., _DEPARTURES], axis=1).astype(np.int64)
        both = self._tally.by_hour | Counter(dict(zip(base_hours.tolist(), totals.tolist(), strict=True)))
        first, covered = covered_span(both, self._clock)
        hours = np.arange(min(first, base.first_hour), max(first + len(covered), base.end_hour))
        self._first = int(hours[0])
        self._base_rows = slice(base.first_hour - self._first, base.end_hour - self._first)
        self._in_base = np.isin(hours, base_hours[~np.isnan(base.counts[..., _DEPARTURES]).all(axis=1)])
        self._by_trips = np.isin(hours, by_trips)
        self._covered = np.isin(hours, np.flatnonzero(covered) + first) | self._in_base

    def _keep_base(self, base: History, counts: Floats) -> Floats:
        """Lets the base's counts stand, and what it left unknown stay so unless trips cover it. Returns the shares."""
        own = counts[self._base_rows]
        np.copyto(own, base.counts, where=np.isnan(own))
        own[np.isnan(base.counts) & (own == 0) & ~self._by_trips[self._base_rows, None, None]] = np.nan
        shares = np.full(counts.shape, np.nan, np.float32)
        shares[self._base_rows] = base.shares
        return shares

    def _arrivals_known(self) -> Flags:
        known: Flags = self._covered & self._has_arrivals.any()
        for export, (first, last) in self._tally.spans.items():
            if not self._has_arrivals[export]:
                known[max(first - self._first, 0) : max(last + 1 - self._first, 0)] = False
        return known

    def _is_in(self, hours: Flags, seconds: Integers) -> Flags:
        """Says which moments lie in the marked hours."""
        rows = running_hours(seconds.astype(np.int64), self._clock)[0] - self._first
        return np.asarray(hours.take(rows, mode="clip") & (rows >= 0) & (rows < len(hours)))

    def _sift(self, kept: Flags, flow: str, stations: Integers, faults: dict[str, Flags]) -> Flags:
        """Returns the kept trips that count at one end, and notes why the others do not."""
        for reason, faulty in ({reason: stations == code for code, reason in LEFT_OUT.items()} | faults).items():
            self.uncounted[f"not counted as {flow}: {reason}"] += int(np.count_nonzero(kept & faulty))
            kept = kept & ~faulty
        return kept
