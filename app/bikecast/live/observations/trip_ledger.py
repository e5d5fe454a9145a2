"""Turns posted trips into hourly counts, so that each counts once however often and in whatever order it comes.

The ledger remembers what each recent trip added to the hours. When one is corrected, that is taken back out.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np
from sqlalchemy import ColumnElement, func, select

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.local_times import DAY_SECONDS, running_hours
from bikecast.errors import TooLargeError
from bikecast.live.observations.records import Revision, in_parts
from bikecast.live.observations.request import MAX_HOURS
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.tables import CLOSED_HOURS, TRIP_PROGRESS, TRIPS
from bikecast.live.observations.trip_batch import Trip, TripBatch, latest_state

KEPT_DAYS = 35
STRAY_DATE_DAYS = 35  # a trip that began this long before all others is not the first, but misdated
DEPARTURES, ARRIVALS = range(2)


@dataclass(frozen=True)
class Progress:
    """How far a model's trips have been delivered. Moments are Unix seconds."""

    stated_until: int | None = None
    """The latest `trips_until`."""
    counted_until: int = 0
    """Departures and arrivals before this are in the hours; later ones wait. It is `stated_until`, if there is one."""
    first_hour: int | None = None
    """The first trip's. From here up to `stated_until`, an hour without trips had none."""
    earliest_start: int = 0
    """Trips before this are not the first, because the hours from here on were deleted."""

    def complete_hours(self, clock: Clock) -> range:
        if self.first_hour is None or self.stated_until is None:
            return range(0)
        return range(self.first_hour, clock.hour_at(self.stated_until - 1) + 1)


class TripLedger:
    """One model's trips, within one transaction."""

    def __init__(self, revision: Revision, ids: StationIds, clock: Clock) -> None:
        self._revision, self._ids, self._clock = revision, ids, clock
        self._scope, self._execute = revision.scope, revision.scope.connection.execute
        self._is_own = TRIPS.c.model == self._scope.key
        stored = self._execute(select(TRIP_PROGRESS.c.progress).filter_by(model=self._scope.key)).scalar()
        self.progress = Progress(**stored or {})

    def add(self, batch: TripBatch) -> None:
        """Stores a request's trips and brings the hours up to date."""
        before = self.progress
        self._forget_old_trips()
        sent = batch.cleaned(self._ids)
        old = {key: trip for keys in in_parts(list(sent)) for key, trip in self._read(TRIPS.c.trip.in_(keys)).items()}
        too_old = self._in_closed_hours({key: trip for key, trip in sent.items() if key not in old})
        batch.dropped[f"its hour's trips were counted over {KEPT_DAYS} days ago"] = len(too_old)
        new = {key: latest_state(old.get(key), trip) for key, trip in sent.items() if key not in too_old}
        after = _advanced(before, batch.until, new.values())
        if after.counted_until > before.counted_until:  # trips that were sent ahead of trips_until now count
            waiting = self._read(TRIPS.c.last_moment >= before.counted_until, TRIPS.c.started < after.counted_until)
            old, new = waiting | old, waiting | new
        self._store({key: trip for key, trip in new.items() if trip != old.get(key)}, replacing=old)
        self._set_progress(replace(after, first_hour=self._first_hour(after, new.values())))

        changes = self._count(new.values(), after.counted_until)
        changes.subtract(self._count(old.values(), before.counted_until))
        self._write_hours(changes, before)

    def delete(self, first: int, end: int, station_id: str | None) -> None:
        """Forgets the departures and arrivals in these hours, so that they count anew if they are sent again."""
        start, stop = self._clock.start(first), self._clock.start(end)
        is_inside = {}
        for moment, station in ((TRIPS.c.started, TRIPS.c.origin), (TRIPS.c.ended, TRIPS.c.destination)):
            is_inside[moment] = (moment >= start) & (moment < stop)
            chosen = [self._is_own, is_inside[moment]]
            if station_id is not None:
                stored = self._execute(select(station).distinct().where(*chosen, station.is_not(None))).scalars().all()
                chosen.append(station.in_(self._ids.spellings_of(station_id, stored)))
            self._execute(TRIPS.update().where(*chosen).values({station: None}))
        is_uncounted = TRIPS.c.origin.is_(None) & TRIPS.c.destination.is_(None)
        is_touched = is_inside[TRIPS.c.started] | is_inside[TRIPS.c.ended]
        self._execute(TRIPS.delete().where(self._is_own, is_uncounted, is_touched))
        if station_id is None:
            closed = CLOSED_HOURS.c.hour
            self._execute(CLOSED_HOURS.delete().filter_by(model=self._scope.key).where(closed >= first, closed < end))
            self._set_progress(self._progress_without(first, end))

    def _progress_without(self, first: int, end: int) -> Progress:
        progress, start = self.progress, self._clock.start(first)
        if start < progress.counted_until <= self._clock.start(end):
            # The latest hours are gone. They are complete again only from the next trip that is sent.
            has_earlier_trips = progress.first_hour is not None and progress.first_hour < first
            stated_until = min(progress.stated_until or start, start) if has_earlier_trips else None
            return Progress(stated_until, counted_until=start, earliest_start=start)
        if progress.first_hour is not None and first <= progress.first_hour < end:
            return replace(progress, first_hour=end)
        return progress

    def _read(self, *conditions: ColumnElement[bool]) -> dict[int, Trip]:
        query = select(TRIPS.c.trip, *(TRIPS.c[field] for field in Trip._fields)).where(self._is_own, *conditions)
        return {key: Trip(*fields) for key, *fields in self._execute(query)}

    def _store(self, trips: Mapping[int, Trip], replacing: Collection[int]) -> None:
        self._scope.delete(TRIPS, "trip", [key for key in trips if key in replacing])
        model, now = self._scope.key, int(time.time())
        rows = [(model, key, *trip, max(trip.started, trip.ended or 0), now) for key, trip in sorted(trips.items())]
        self._scope.insert_many(TRIPS, ("model", "trip", *Trip._fields, "last_moment", "received"), rows)

    def _set_progress(self, progress: Progress) -> None:
        if progress != self.progress:
            self._scope.replace(TRIP_PROGRESS, "model", [{"model": self._scope.key, "progress": asdict(progress)}])
            self.progress = progress

    def _forget_old_trips(self) -> None:
        """Removes trips that have not changed for KEPT_DAYS. Their counts stay, and their hours take no more trips."""
        cutoff = int(time.time()) - KEPT_DAYS * DAY_SECONDS
        is_old = self._is_own, TRIPS.c.last_moment < min(cutoff, self.progress.counted_until), TRIPS.c.received < cutoff
        if starts := self._execute(select(TRIPS.c.started).where(*is_old)).scalars().all():
            self._scope.replace(CLOSED_HOURS, "hour", [{"hour": hour} for hour in set(self._hours_of(starts))])
            self._execute(TRIPS.delete().where(*is_old))

    def _in_closed_hours(self, trips: Mapping[int, Trip]) -> set[int]:
        if not (hours := self._hours_of([trip.started for trip in trips.values()])):
            return set()
        query = select(CLOSED_HOURS.c.hour).filter_by(model=self._scope.key)
        closed = set(self._execute(query.where(CLOSED_HOURS.c.hour.between(min(hours), max(hours)))).scalars())
        return {key for key, hour in zip(trips, hours, strict=True) if hour in closed}

    def _first_hour(self, progress: Progress, sent: Iterable[Trip]) -> int | None:
        """Returns the hour of the first stored trip, once `trips_until` has been stated."""
        first = None if progress.first_hour is None else self._clock.start(progress.first_hour)
        if progress.stated_until is None or (first and all(trip.started >= first for trip in sent)):
            return progress.first_hour
        query = select(func.min(TRIPS.c.started)).where(self._is_own, TRIPS.c.origin.is_not(None))
        query = query.where(TRIPS.c.started >= progress.earliest_start).group_by(TRIPS.c.started // DAY_SECONDS)
        for started in sorted(self._execute(query).scalars(), reverse=True):
            if first is None or first - STRAY_DATE_DAYS * DAY_SECONDS < started < first:
                first = started
        return None if first is None else self._clock.hour_at(first)

    def _count(self, trips: Collection[Trip], until: int) -> Counter[tuple[int, str, int]]:
        """Returns what these trips did before a moment, by hour, station and flow."""
        counts = Counter[tuple[int, str, int]]()
        departures = [(trip.started, trip.origin) for trip in trips]
        arrivals = [(trip.ended or 0, trip.destination) for trip in trips]
        for flow, ends in ((DEPARTURES, departures), (ARRIVALS, arrivals)):
            counted = [(moment, station) for moment, station in ends if station is not None and moment < until]
            hours = self._hours_of([moment for moment, _ in counted])
            stations = self._ids.own_ids([station for _, station in counted])
            counts.update((hour, station, flow) for hour, station in zip(hours, stations, strict=True))
        return counts

    def _write_hours(self, changes: Mapping[tuple[int, str, int], int], before: Progress) -> None:
        """Applies changes of the counts, and records how much of each hour has been delivered."""
        by_hour = defaultdict[int, defaultdict[str, list[int]]](lambda: defaultdict(lambda: [0, 0]))
        delivered = self._newly_complete(before)
        for (number, station_id, flow), change in changes.items():
            if change:
                by_hour[number][station_id][flow] = change
            if change > 0 and flow == DEPARTURES:
                delivered.add(number)
        was_running = self._clock.hour_at(max(before.counted_until - 1, 0))
        if len(numbers := sorted({*by_hour, *delivered, was_running})) > MAX_HOURS:
            message = f"this would count {len(numbers):,} hours; send up to {MAX_HOURS:,} at a time"
            raise TooLargeError(message, "trips_until")
        for number, hour in self._revision.edit(numbers, self._ids):
            if stations := by_hour.get(number):
                hour.add_trips(hour.rows_of(list(stations)), np.array(list(stations.values())))
            if number in delivered or hour.trips_part:
                hour.trips_part = min((self.progress.counted_until - self._clock.start(number)) / HOUR_SECONDS, 1.0)

    def _newly_complete(self, before: Progress) -> set[int]:
        return set(self.progress.complete_hours(self._clock)).difference(before.complete_hours(self._clock))

    def _hours_of(self, moments: Collection[int]) -> list[int]:
        hours, _ = running_hours(np.array(moments, np.int64), self._clock)
        return list(hours.tolist())


def _advanced(progress: Progress, until: int | None, trips: Iterable[Trip]) -> Progress:
    """Returns the progress after a request. It never goes back, so requests may overtake each other."""
    stated_until = max(filter(None, (progress.stated_until, until)), default=None)
    reached = stated_until or max((trip.started + 1 for trip in trips), default=0)
    return replace(progress, stated_until=stated_until, counted_until=max(progress.counted_until, reached))
