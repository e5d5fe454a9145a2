"""The one way in and out of the observations database."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import Table

from bikecast.data.arrays import Integers
from bikecast.data.events import Event
from bikecast.data.history import WHOLE_SYSTEM, History
from bikecast.data.identity import Identity
from bikecast.data.system import Station
from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError, UnavailableError
from bikecast.live.gbfs_samples import Sample
from bikecast.live.observations.batch import HourlyBatch, check_station_count, weather_by_hour
from bikecast.live.observations.database import Database
from bikecast.live.observations.deletion import Deletion
from bikecast.live.observations.event_rows import closures_until_opening
from bikecast.live.observations.history import assemble, hour_arrays, unknown_stations
from bikecast.live.observations.records import Records, Revision, Scope
from bikecast.live.observations.request import DeletionReceipt, ObservationsRequest, Receipt
from bikecast.live.observations.snapshot import Snapshot, StoredHour
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.stock_ledger import StockLedger
from bikecast.live.observations.systems import SystemMatcher
from bikecast.live.observations.trip_batch import TripBatch
from bikecast.live.observations.trip_ledger import TripLedger
from bikecast.live.observations.view import View
from bikecast.model.demand.model import DemandModel

# Nothing is inferred for a system that is sent its counts, even if only once a night. A few corrections are not that.
_RECENT_HOURS, _HOURS_OF_A_REAL_FEED = 48, 12


class Observations:
    """Safe to share between threads. Nothing is created before the first write."""

    def __init__(self, url: str) -> None:
        self._database = Database(url)
        self._holder = uuid.uuid4().hex
        self._snapshots: dict[str, list[Snapshot]] = {}
        self._views = WeakKeyDictionary[DemandModel, View]()
        self._refreshing = threading.Lock()
        self._showing = threading.Lock()  # never held while the database is waited for

    def of(self, model: DemandModel) -> View:
        """Returns a version's view, which `refresh` keeps current. Without the database it has what was last read."""
        with self._showing:
            if model in self._views:
                return self._views[model]
            view = self._views[model] = View(SystemMatcher(model.name, model.identity), self._read_hours)
            view.show(self._snapshots.setdefault(model.name, []))
        self._try_to_refresh()
        return view

    def refresh(self) -> None:
        """Takes in what other workers and replicas wrote."""
        with self._refreshing:
            with self._database.reading() as records:
                for name, known in list(self._snapshots.items()):
                    self._snapshots[name] = records.snapshots(name, known) if records else []
            with self._showing:
                for view in list(self._views.values()):
                    view.show(self._snapshots[view.matcher.name])

    def add(self, model: DemandModel, request: ObservationsRequest, sample: Sample | None = None) -> Receipt:
        """Stores all of a request, with the sample in its `station_status`, or none of it.

        On return it is on disk, and in the model's view.
        """
        clock, view = model.system.clock, self.of(model)
        counts, trips = HourlyBatch(request, clock), TripBatch(request, clock)
        _check_has_stations(model, request, counts.sent_ids)
        model.check_weather(request.weather)
        with self._revising(model) as revision:
            announced = revision.before.directory.announced
            listed = self._listed(model, revision)
            if request.stations:
                announced = _with_announcements(announced, request.stations)
            ids = view.station_ids(announced)
            for number, hour in revision.edit(counts.hours, ids):
                counts.write(number, hour, ids)
            if request.trips or request.trips_until:
                TripLedger(revision, ids, clock).add(trips)
            if sample:
                _store_sample(revision, view, ids, sample)
            if request.stations:
                revision.announce(announced)
                revision.put_events(closures_until_opening(request.stations, ids, clock))
        sent = {*counts.sent_ids, *trips.origins, *(station.station_id for station in request.stations)}
        return Receipt(
            model=model.name,
            version=model.version,
            trips=len(request.trips),
            dropped_trips=+trips.dropped,
            counts=len(request.counts),
            weather=len(request.weather),
            complete_hours=len(request.complete_hours),
            stations=len(request.stations),
            new_stations=sorted(set(ids.own_ids(sent)) - listed - {WHOLE_SYSTEM}) if model.stations else [],
        )

    def delete(
        self,
        model: DemandModel,
        start: datetime | None = None,
        until: datetime | None = None,
        station: str | None = None,
    ) -> DeletionReceipt:
        """Removes what was observed from `start` up to `until`, at one station or everywhere."""
        deletion = Deletion(model.system.clock, start, until, station)
        with self._revising(model) as revision:
            hours, withdrawn = deletion.apply(revision, self._ids(model, revision), self._listed(model, revision))
        return DeletionReceipt(model=model.name, version=model.version, hours=hours, withdrawn_stations=withdrawn)

    def add_sample(self, model: DemandModel, sample: Sample) -> None:
        """Stores one minute's sample of a feed. Shares and counts that were posted win over what it gives."""
        with self._revising(model) as revision:
            _store_sample(revision, self.of(model), self._ids(model, revision), sample)

    def add_provided_weather(self, model: DemandModel, rows: Sequence[WeatherRow]) -> None:
        """Stores a provider's past weather. Posted weather wins over it field by field, whichever came first."""
        weather = weather_by_hour(model.system.clock, rows)
        with self._revising(model) as revision:
            for number, hour in revision.edit(sorted(weather), self._ids(model, revision)):
                hour.provided_weather |= weather[number]

    def claim(self, model: DemandModel) -> None:
        """Records that observations of format 1, which name no city, are of this version's. Otherwise does nothing."""
        matcher = self.of(model).matcher
        with self._database.reading() as records:
            snapshot = self._find(records, matcher) if records else None
        if snapshot and snapshot.revision and not snapshot.directory.label:
            with self._revising(model):
                pass  # every write labels its key

    def counted_hours(self, name: str, identity: Identity) -> Integers:
        """Returns, in order, the hours of a name's system that have counts."""
        with self._database.reading() as records:
            return (self._find(records, SystemMatcher(name, identity)) if records else Snapshot(name)).counted

    def finished(self, name: str, first: int, end: int, identity: Identity) -> tuple[tuple[Station, ...], History]:
        """Returns what training may learn from: the other stations, and these hours without their partial counts."""
        matcher = SystemMatcher(name, identity)
        with self._database.reading() as records:
            snapshot = self._find(records, matcher) if records else Snapshot(name)
            ids = StationIds(matcher.identity.stations, snapshot.directory.announced)
            stored = records.hours(snapshot, snapshot.hours_between(first, end)) if records else ()
            hours = {number: hour_arrays(hour.unpack(), ids, whole_hours_only=True) for number, hour in stored}
        unknown_ids = unknown_stations(hours.values())
        stations = (*ids.announced, *(Station(station_id=station_id) for station_id in unknown_ids))
        return stations, assemble(hours, ids.known, unknown_ids)

    def events(self, name: str, identity: Identity) -> tuple[Event, ...]:
        """Returns the events that are stored for a name's system."""
        with self._database.reading() as records:
            return self._find(records, SystemMatcher(name, identity)).directory.events if records else ()

    def put_event(self, model: DemandModel, event: Event) -> None:
        """Stores an event in place of any with its id."""
        with self._revising(model) as revision:
            revision.put_events([event])

    def delete_event(self, model: DemandModel, event_id: str) -> Event | None:
        """Removes an event and returns it, or None if there is none with this id."""
        with self._revising(model) as revision:
            event = next((event for event in revision.before.directory.events if event.id == event_id), None)
            if event:
                revision.delete_event(event_id)
        return event

    @contextmanager
    def writing(self, model: DemandModel, *tables: Table) -> Iterator[Scope]:
        """Opens a transaction on another module's tables, and creates them if need be."""
        with self._revising(model) as revision:
            for table in tables:
                table.create(revision.scope.connection, checkfirst=True)
            yield revision.scope

    @contextmanager
    def reading(self, model: DemandModel, *tables: Table) -> Iterator[Scope | None]:
        """Opens one moment's state of another module's tables. Yields None while one of them does not exist."""
        matcher = self.of(model).matcher
        with self._database.reading() as records:
            if records and all(map(records.has_table, tables)):
                yield Scope(records.connection, self._find(records, matcher).key)
            else:
                yield None

    def lease(self, job: str, seconds: float) -> bool:
        """Returns True for one of all who share the database, until it has not asked again for `seconds`."""
        with self._database.writing() as records:
            return records.take_lease(job, self._holder, seconds)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _revising(self, model: DemandModel) -> Iterator[Revision]:
        matcher = self.of(model).matcher
        with self._database.writing() as records:
            revision = Revision(records, self._find(records, matcher))
            if label := matcher.new_label(revision.before):
                revision.set_label(label)
            yield revision
            revision.finish()
        self._try_to_refresh()

    def _find(self, records: Records, matcher: SystemMatcher) -> Snapshot:
        return matcher.find(records.snapshots(matcher.name, self._snapshots.get(matcher.name, [])))

    def _ids(self, model: DemandModel, revision: Revision) -> StationIds:
        return self.of(model).station_ids(revision.before.directory.announced)

    def _listed(self, model: DemandModel, revision: Revision) -> set[str]:
        """Returns the id of every station that forecasts covered before the revision."""
        return {*self._ids(model, revision).known, *(station.station_id for station in self.of(model).stations())}

    def _try_to_refresh(self) -> None:
        with suppress(UnavailableError):
            self.refresh()

    def _read_hours(self, snapshot: Snapshot, numbers: Sequence[int]) -> Iterator[tuple[int, StoredHour]]:
        with self._database.reading() as records:
            yield from records.hours(snapshot, numbers) if records else ()


def _check_has_stations(model: DemandModel, request: ObservationsRequest, sent_ids: list[str]) -> None:
    """Raises unless the request has stations exactly if the model has."""
    if model.stations:
        if WHOLE_SYSTEM in sent_ids:
            field = f"counts.{sent_ids.index(WHOLE_SYSTEM)}.station_id"
            raise InvalidInputError(f"{model.name} forecasts stations, so each count needs one", field)
    elif request.stations or any(sent_ids):
        fields = (f"counts.{row}.station_id" for row, station_id in enumerate(sent_ids) if station_id)
        message = f"{model.name} forecasts the whole system and has no stations"
        raise InvalidInputError(message, next(fields, "stations"))


def _with_announcements(announced: Sequence[Station], rows: Sequence[Station]) -> tuple[Station, ...]:
    """Returns the announced stations by id, after each row has overwritten the fields that it names."""
    by_id = {station.station_id: station for station in announced}
    for row in rows:
        before = by_id.get(row.station_id, Station(station_id=row.station_id))
        by_id[row.station_id] = before.model_copy(update=row.model_dump(exclude_unset=True, exclude_none=True))
    check_station_count(by_id, "stations")
    return tuple(by_id[station_id] for station_id in sorted(by_id))


def _store_sample(revision: Revision, view: View, ids: StationIds, sample: Sample) -> None:
    if not sample.available:
        return
    clock = view.matcher.identity.system.clock
    running = clock.hour_at(sample.moment)
    minute = int(sample.moment - clock.start(running)) // 60
    available = np.array(list(sample.available.values()), np.bool_)
    for _, hour in revision.edit([running], ids):
        hour.add_sample(hour.rows_of(ids.own_ids(sample.available)), available, minute)
    is_sent_counts = view.really_counted_hours(running - _RECENT_HOURS, running + 1) >= _HOURS_OF_A_REAL_FEED
    if sample.stock and not is_sent_counts:
        StockLedger(revision, ids, clock).add(sample.stock_moment or sample.moment, sample.stock)
