"""Reads trip files, adds those of earlier imports, and keeps each trip once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO

import numpy as np

from bikecast.clock import FIRST_YEAR, LAST_YEAR, Clock
from bikecast.data.ahead import ahead
from bikecast.data.arrays import Integers
from bikecast.data.history import FLOWS
from bikecast.data.local_times import running_hours
from bikecast.errors import InvalidInputError
from bikecast.importing.trips.columns import Export
from bikecast.importing.trips.grouping import SightedPlace
from bikecast.importing.trips.parsing import Parsed, Parser
from bikecast.importing.trips.repeats import Repeats
from bikecast.importing.trips.sightings import Sightings
from bikecast.importing.trips.spill import TRIP, Spill, Trips, read_trips, write_trips

_MOST_UNREAD_SHARE = 0.1
_UNREAD = f"is not a date and time in the years {FIRST_YEAR} to {LAST_YEAR}"


@dataclass
class Tally:
    """The totals of the distinct trips."""

    by_code: Integers
    """Sightings' codes x FLOWS."""
    by_hour: Counter[int] = field(default_factory=Counter)
    """Departures."""
    spans: dict[int, tuple[int, int]] = field(default_factory=dict)
    """Each export's first and last hour."""

    def add(self, trips: Trips, clock: Clock) -> None:
        """Adds one day's trips. The days come in order."""
        for flow, end in enumerate(("origin", "destination")):
            self.by_code[:, flow] += np.bincount(trips[end], minlength=len(self.by_code))
        hours = running_hours(trips["start"].astype(np.int64), clock)[0]
        hourly = np.bincount(hours - hours.min())
        self.by_hour.update({int(hours.min()) + hour: count for hour, count in enumerate(hourly.tolist()) if count})
        for export in np.flatnonzero(np.bincount(trips["export"])).tolist():
            own = hours[trips["export"] == export]
            first = self.spans[export][0] if export in self.spans else int(own.min())
            self.spans[export] = first, int(own.max())


class TripCollector:
    def __init__(self, clock: Clock, scratch: IO[bytes]) -> None:
        self.sightings = Sightings()
        self.exports: list[Export] = []
        self.rows_read = self.earlier_trips = 0
        self.dropped = Counter[str]()
        self._clock, self._spill, self._first_new = clock, Spill(scratch), 0

    def resume(self, exports: Sequence[Export], sightings: Path, trips: Path) -> None:
        """Starts from what earlier imports have kept."""
        self.exports, self._first_new = list(exports), len(exports)
        self.sightings.load(sightings)
        for batch in read_trips(trips):
            self._spill.add(batch)
            self.earlier_trips += len(batch)

    def read(self, parsers: Sequence[Parser], progress: Callable[[float], None]) -> None:
        examples, unread_in_all = [], 0
        self.exports += [parser.export for parser in parsers]
        # Splitting, parsing and keeping run side by side, and go on from one file to the next without a pause.
        split = ((n, rows) for n, parser in enumerate(parsers) for rows in parser.columns.table.batches(parser.headers))
        with closing(ahead((n, parsers[n].parse(rows)) for n, rows in ahead(split))) as parsed:
            for number, batches in groupby(parsed, itemgetter(0)):
                name = parsers[number].columns.table.name
                readable, unread, example = self._keep(map(itemgetter(1), batches), self._first_new + number, name)
                if unread > max(_MOST_UNREAD_SHARE * (readable + unread), 2):
                    raise InvalidInputError(f"{example} {_UNREAD}; nor are {unread - 1:,} more of its rows")
                self.rows_read += readable + unread
                unread_in_all += unread
                examples += [example] if unread else []
                progress((number + 1) / (len(parsers) + 1))
        if examples and unread_in_all == self.rows_read:
            raise InvalidInputError(f"{examples[0]} {_UNREAD}")
        if examples:
            self.dropped[f"no readable start time, as in {examples[0]}"] = unread_in_all

    def write_distinct(self, places: Sequence[SightedPlace], path: Path) -> Tally:
        """Writes each trip once, in order of days."""
        place_of = np.full(len(self.sightings), -1)
        for number, place in enumerate(places):
            place_of[place.codes] = number
        repeats = Repeats(self.exports, self._first_new)
        tally = Tally(np.zeros((len(self.sightings), len(FLOWS)), np.int64))

        def distinct_days() -> Iterator[Trips]:
            for trips in self._spill.days():
                repeated = repeats.among(trips, place_of[trips["origin"]], place_of[trips["destination"]])
                self.dropped["repeated"] += int(repeated.sum())
                distinct = trips[~repeated] if repeated.any() else trips
                tally.add(distinct, self._clock)
                yield distinct

        write_trips(ahead(distinct_days()), path)
        return tally

    def _keep(self, batches: Iterable[Parsed], export: int, name: str) -> tuple[int, int, str]:
        """Keeps an export's trips. Returns how many there are, how many rows have no readable start, and the first."""
        readable, unread, example = 0, 0, ""
        for batch in batches:
            readable += len(batch.start)
            unread += batch.unread
            example = example or batch.first_unread
            if len(batch.start):
                self._spill.add(self._records(batch, export, name))
        return readable, unread, example

    def _records(self, batch: Parsed, export: int, name: str) -> Trips:
        trips = np.zeros(len(batch.start), TRIP)
        trips["start"], trips["end"] = batch.start, np.nan_to_num(batch.end)
        trips["fingerprint"], trips["is_brief"], trips["export"] = batch.fingerprint, batch.is_brief, export
        trips["origin"] = self.sightings.add(batch.origins, batch.start, export, name)
        trips["destination"] = self.sightings.add(batch.destinations, batch.start, export, name)
        return trips
