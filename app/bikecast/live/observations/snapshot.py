"""What a worker holds in memory of the database, so that forecasts go on while the database is away."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bikecast.data.events import Event
from bikecast.data.system import Station
from bikecast.live.observations.hour import PACKED_PREFIX, Hour
from bikecast.live.observations.migration import unpack_format_1
from bikecast.live.observations.system_label import SystemLabel

KEPT_HOURS = 10 * 168  # a forecast reads eight weeks; the rest lets it start in the recent past

Integers = NDArray[np.int64]


class StoredHour(NamedTuple):
    """An hour as its row holds it."""

    revision: int
    cells: bytes
    weather: dict[str, float]
    complete: float
    format_1_ids: Sequence[str]

    def unpack(self) -> Hour:
        if self.cells.startswith(PACKED_PREFIX):
            return Hour.unpack(self.cells, self.weather, self.complete)
        return unpack_format_1(self.cells, self.weather, self.complete, self.format_1_ids)


ReadHours = Callable[[Sequence[int]], Iterable[tuple[int, StoredHour]]]


@dataclass(frozen=True)
class Directory:
    """What is stored under a key apart from its hours. It seldom changes."""

    revision: int = 0
    label: SystemLabel | None = None
    announced: tuple[Station, ...] = ()
    announced_at: Mapping[str, int] = field(default_factory=dict)
    format_1_ids: Sequence[str] = ()
    events: tuple[Event, ...] = ()


def _no_hours() -> Integers:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One revision of what is stored under a key. It never changes, so readers need no lock."""

    key: str
    revision: int = 0
    directory: Directory = field(default_factory=Directory)
    hours: Integers = field(default_factory=_no_hours)
    """Every hour in the database, in order."""
    hour_revisions: Integers = field(default_factory=_no_hours)
    counted: Integers = field(default_factory=_no_hours)
    """Those of `hours` that have counts."""
    kept: Mapping[int, StoredHour] = field(default_factory=dict)

    def hours_between(self, first: int, end: int) -> list[int]:
        return list(self.hours[self._between(first, end)].tolist())

    def last_change(self, first: int, end: int) -> int:
        # A sum, because the latest revision would stay when another hour is deleted.
        return int(self.hour_revisions[self._between(first, end)].sum())

    def latest_counted(self, before: int) -> int | None:
        position = np.searchsorted(self.counted, before)
        return int(self.counted[position - 1]) if position else None

    def without_hours(self) -> Snapshot:
        """Returns a start for listing all hours anew. Those in memory are used again if they prove unchanged."""
        return Snapshot(self.key, directory=self.directory, kept=self.kept)

    def with_changes(self, changes: Sequence[Sequence[int]], read: ReadHours) -> Snapshot:
        """Returns a snapshot with these rows of (hour, revision, whether it has counts) in place of their old ones."""
        changed, revisions, is_counted = np.array(changes, np.int64).reshape(-1, 3).T
        unchanged = ~np.isin(self.hours, changed)
        hours = np.append(self.hours[unchanged], changed)
        order = np.argsort(hours, kind="stable")
        hours, revisions = hours[order], np.append(self.hour_revisions[unchanged], revisions)[order]
        counted = np.sort(np.append(self.counted[~np.isin(self.counted, changed)], changed[is_counted == 1]))

        # Weather and sampled shares go on when counts stall, and must not push the last counts out.
        after_counts = int(np.searchsorted(hours, counted[-1])) + 1 if len(counted) else 0
        positions = np.arange(len(hours))
        wanted = np.append(positions[:after_counts][-KEPT_HOURS:], positions[after_counts:][-KEPT_HOURS:])
        kept, missing = {}, []
        for hour, revision in zip(hours[wanted].tolist(), revisions[wanted].tolist(), strict=True):
            if (stored := self.kept.get(hour)) and stored.revision == revision:
                kept[hour] = stored
            else:
                missing.append(hour)
        kept.update(read(missing))
        return replace(self, hours=hours, hour_revisions=revisions, counted=counted, kept=kept)

    def _between(self, first: int, end: int) -> slice:
        return slice(*np.searchsorted(self.hours, [first, end]))
