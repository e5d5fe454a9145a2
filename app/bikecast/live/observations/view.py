"""A version's observations as forecasts read them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bikecast.data.events import Event
from bikecast.data.history import History
from bikecast.data.system import Station
from bikecast.live.observations.history import HourArrays, assemble, hour_arrays, unknown_stations
from bikecast.live.observations.snapshot import Snapshot, StoredHour
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.systems import SystemMatcher

ReadOlder = Callable[[Snapshot, Sequence[int]], Iterable[tuple[int, StoredHour]]]


@dataclass(frozen=True)
class _State:
    """A snapshot in one version's terms. It is replaced as a whole, so readers need no lock."""

    snapshot: Snapshot
    ids: StationIds
    hours: Mapping[int, HourArrays] = field(default_factory=dict)
    unknown_ids: tuple[str, ...] = ()
    stations: tuple[Station, ...] = ()


class View:
    """An `Observed`. Only hours older than those in memory are read from the database."""

    def __init__(self, matcher: SystemMatcher, read_older: ReadOlder) -> None:
        self.matcher, self._read_older = matcher, read_older
        self.revision = 0
        self._state = _State(Snapshot(matcher.name), StationIds(matcher.identity.stations))

    def stations(self) -> tuple[Station, ...]:
        """Returns the announced stations, then those that are known only from recent counts."""
        return self._state.stations

    def announced_at(self) -> Mapping[str, int]:
        """Returns, for each announced station, where the counts ended after the request that first announced it."""
        state = self._state
        directory = state.snapshot.directory
        return {
            restored.station_id: directory.announced_at[sent.station_id]
            for sent, restored in zip(directory.announced, state.ids.announced, strict=False)
        }

    def events(self) -> tuple[Event, ...]:
        """Returns the stored events, in the order of their start."""
        return self._state.snapshot.directory.events

    def latest_hour(self, before: int) -> int | None:
        """Returns the last hour earlier than `before` that has a count or is complete."""
        return self._state.snapshot.latest_counted(before)

    def really_counted_hours(self, first: int, end: int) -> int:
        """Returns how many of these recent hours have counts that were not inferred."""
        hours = self._state.hours
        return sum(number in hours and hours[number].has_real_counts for number in range(first, end))

    def last_change(self, first: int, end: int) -> int:
        """Returns a number that changes when, and only when, something in these hours is written or deleted."""
        return self._state.snapshot.last_change(first, end)

    def history(self, first: int, end: int) -> History:
        """Returns what is known of these hours, for the version's own stations and then the others."""
        state = self._state
        numbers = state.snapshot.hours_between(first, end)
        hours = {number: state.hours[number] for number in numbers if number in state.hours}
        if older := [number for number in numbers if number not in hours]:
            for number, stored in self._read_older(state.snapshot, older):
                hours[number] = hour_arrays(stored.unpack(), state.ids)
        return assemble(hours, state.ids.known, state.unknown_ids)

    def station_ids(self, announced: tuple[Station, ...]) -> StationIds:
        """Returns the version's ids together with those of these announced stations."""
        state = self._state
        if announced == state.snapshot.directory.announced:
            return state.ids
        return StationIds(self.matcher.identity.stations, announced)

    def show(self, snapshots: Sequence[Snapshot]) -> None:
        """Moves on to the latest of the name's snapshots. Only hours that have changed are unpacked."""
        old, snapshot = self._state, self.matcher.find(snapshots)
        if (snapshot.key, snapshot.revision) == (old.snapshot.key, old.snapshot.revision):
            return
        ids = self.station_ids(snapshot.directory.announced)
        reusable = old.snapshot.kept if ids is old.ids or ids.means_the_same_as(old.ids) else {}
        hours = {
            number: old.hours[number] if reusable.get(number) is stored else hour_arrays(stored.unpack(), ids)
            for number, stored in snapshot.kept.items()
        }
        unknown_ids = old.unknown_ids
        if _active_unknown_ids(hours) != _active_unknown_ids(old.hours):
            unknown_ids = unknown_stations(hours[number] for number in sorted(hours))
        stations = old.stations
        if (ids.announced, unknown_ids) != (old.ids.announced, old.unknown_ids):
            stations = (*ids.announced, *(Station(station_id=station_id) for station_id in unknown_ids))
        # In this order, nothing old is ever cached under the new revision.
        self._state = _State(snapshot, ids, hours, unknown_ids, stations)
        self.revision += 1


def _active_unknown_ids(hours: Mapping[int, HourArrays]) -> dict[int, tuple[str, ...]]:
    return {number: hour.active_unknown_ids for number, hour in hours.items() if hour.active_unknown_ids}
