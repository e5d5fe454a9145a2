"""A model's observations as forecasts read them: from memory, so that they go on while the database is away."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from bikecast.data.history import History
from bikecast.data.system import Station
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.live.observations.directory import Directory
from bikecast.live.observations.hour import Hour, Known

KEPT_HOURS = 10 * 168  # a forecast reads eight weeks; the rest lets it start in the recent past

ReadHours = Callable[[Sequence[int]], Iterable[tuple[int, Hour]]]


@dataclass(frozen=True)
class Snapshot:
    """One revision of the database. It never changes, so readers need no lock."""

    revision: int = 0
    directory_revision: int = 0
    directory: Directory = field(default_factory=Directory)
    stored: Sequence[int] = ()
    """Every hour in the database, in order."""
    counted: Sequence[int] = ()
    kept: Mapping[int, Known] = field(default_factory=dict)

    def stored_between(self, first: int, end: int) -> Sequence[int]:
        return self.stored[bisect_left(self.stored, first) : bisect_left(self.stored, end)]

    def advance(
        self, revision: int, directory_revision: int, directory: Directory, changed: Mapping[int, bool], read: ReadHours
    ) -> "Snapshot":
        """`changed` has each hour that was written since this revision, and whether it has counts."""
        stored = sorted({*self.stored, *changed})
        counted = sorted({*self.counted, *filter(changed.get, changed)})
        # Weather and sampled shares go on when counts stall, and must not push the last counts out.
        after_counts = bisect_right(stored, counted[-1]) if counted else 0
        wanted = stored[:after_counts][-KEPT_HOURS:] + stored[after_counts:][-KEPT_HOURS:]
        kept = {hour: self.kept[hour] for hour in wanted if hour in self.kept and hour not in changed}
        kept |= {number: hour.known() for number, hour in read([hour for hour in wanted if hour not in kept])}
        return Snapshot(revision, directory_revision, directory, stored, counted, kept)


class View:
    """An `Observed`. Only hours older than those in memory are read from the database."""

    def __init__(self, read_older: ReadHours) -> None:
        self.snapshot, self.revision = Snapshot(), 0
        self._read_older = read_older

    def show(self, snapshot: Snapshot) -> None:
        if snapshot is not self.snapshot:
            # In this order, nothing old is ever cached under the new revision.
            self.snapshot = snapshot
            self.revision += 1

    def stations(self) -> tuple[Station, ...]:
        return self.snapshot.directory.stations

    def latest_hour(self, before: int) -> int | None:
        counted = self.snapshot.counted
        return counted[position - 1] if (position := bisect_left(counted, before)) else None

    def history(self, first: int, end: int) -> History:
        snapshot = self.snapshot
        hours, kept = snapshot.stored_between(first, end), snapshot.kept
        older = [hour for hour in hours if hour not in kept]
        read = ((number, hour.known()) for number, hour in (self._read_older(older) if older else ()))
        in_memory = ((hour, kept[hour]) for hour in hours if hour in kept)
        return assemble(hours, snapshot.directory.series, chain(in_memory, read))


def assemble(hours: Sequence[int], series: tuple[str, ...], contents: Iterable[tuple[int, Known]]) -> History:
    """A history from the first of `hours` to the last."""
    history = History.unknown(hours[0], hours[-1] + 1 - hours[0], series) if hours else History.unknown(0, 0, series)
    for number, known in contents:
        row, width = number - history.first_hour, min(len(known.counts), len(series))
        history.counts[row, :width], history.shares[row, :width] = known.counts[:width], known.shares[:width]
        history.weather[row] = [known.weather.get(column, np.nan) for column in WEATHER_COLUMNS]
        history.complete[row] = known.complete
    return history
