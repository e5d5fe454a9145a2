"""Reading and writing the tables, within one transaction."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Table, inspect, select

from bikecast.data.events import Event
from bikecast.data.system import Station
from bikecast.live.observations.event_rows import EVENTS, check_limits, event_row, read_events
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.migration import format_1_ids
from bikecast.live.observations.snapshot import Directory, Snapshot, StoredHour
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.system_label import SystemLabel
from bikecast.live.observations.systems import keys_of
from bikecast.live.observations.tables import HOURS, LEASES, MODELS, STATIONS, SYSTEMS

_HOURS_A_QUERY = 100
_KEYS_A_QUERY = 10_000  # SQLite takes 32,766 parameters
_REVISIONS_LISTED = 100


@dataclass(frozen=True)
class Scope:
    """A transaction, and the key that one model's rows have in the `model` column of every table."""

    connection: Connection
    key: str

    def replace(self, table: Table, column: str, rows: Sequence[dict[str, Any]]) -> None:
        """Inserts rows under the key, in place of those with the same value in `column`."""
        self.delete(table, column, [row[column] for row in rows])
        if rows:
            self.connection.execute(table.insert(), [row | {"model": self.key} for row in rows])

    def insert_many(self, table: Table, columns: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> None:
        """Inserts very many rows of numbers and text, past SQLAlchemy's work on each."""
        if not rows:
            return
        names = ", ".join(columns)
        if self.connection.dialect.name == "sqlite":
            values = ", ".join("?" * len(columns))
            self.connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({values})", list(rows))
        else:  # as one statement, because a server may be far away
            source = f"SELECT {names} FROM json_populate_recordset(NULL::{table.name}, %s::json)"
            document = orjson.dumps([dict(zip(columns, row, strict=True)) for row in rows]).decode()
            self.connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) {source}", (document,))

    def delete(self, table: Table, column: str, values: Sequence[Any]) -> None:
        for some in in_parts(values):
            self.connection.execute(table.delete().filter_by(model=self.key).where(table.c[column].in_(some)))


class _Head(NamedTuple):
    revisions: Sequence[int] = ()
    directory_revision: int = 0


class Records:
    """The whole database. Writers take turns, so a delete and an insert are a safe upsert in SQL that all share."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @cached_property
    def heads(self) -> dict[str, _Head]:
        rows = self.connection.execute(select(MODELS))
        return {row.model: _Head(row.revisions, row.directory_revision) for row in rows}

    def has_table(self, table: Table) -> bool:
        return inspect(self.connection).has_table(table.name)

    def snapshots(self, name: str, known: Sequence[Snapshot]) -> list[Snapshot]:
        """Returns the present state of each system of a name. Of what `known` holds, only the changes are read."""
        known_by_key = {snapshot.key: snapshot for snapshot in known}
        return [self._snapshot(known_by_key.get(key) or Snapshot(key)) for key in keys_of(name, sorted(self.heads))]

    def hours(self, snapshot: Snapshot, numbers: Sequence[int]) -> Iterator[tuple[int, StoredHour]]:
        """Yields those of the hours that are stored under the snapshot's key."""
        old_ids = snapshot.directory.format_1_ids
        for some in in_parts(numbers, _HOURS_A_QUERY):
            query = select(HOURS).filter_by(model=snapshot.key).where(HOURS.c.hour.in_(some))
            for row in self.connection.execute(query).all():
                yield row.hour, StoredHour(row.revision, row.cells, row.weather, row.complete, old_ids)

    def take_lease(self, job: str, holder: str, seconds: float) -> bool:
        now = time.time()
        lease = self.connection.execute(select(LEASES).filter_by(job=job)).first()
        if lease and lease.holder != holder and lease.until > now:
            return False
        self.connection.execute(LEASES.delete().filter_by(job=job))
        self.connection.execute(LEASES.insert().values(job=job, holder=holder, until=now + seconds))
        return True

    def _snapshot(self, known: Snapshot) -> Snapshot:
        head = self.heads[known.key]
        if known.revision == head.revisions[-1]:
            return known
        if known.revision not in head.revisions:  # long ago, before a deletion, or undone by a restore
            known = known.without_hours()
        query = select(HOURS.c.hour, HOURS.c.revision, HOURS.c.counted).filter_by(model=known.key)
        changes = [tuple(row) for row in self.connection.execute(query.where(HOURS.c.revision > known.revision))]
        directory = known.directory
        if not known.revision or directory.revision != head.directory_revision:
            directory = self._directory(known.key, head.directory_revision)
        snapshot = replace(known, revision=head.revisions[-1], directory=directory)
        return snapshot.with_changes(changes, lambda numbers: self.hours(snapshot, numbers))

    def _directory(self, key: str, revision: int) -> Directory:
        label = None
        if self.has_table(SYSTEMS) and (
            stored := self.connection.scalar(select(SYSTEMS.c.system).filter_by(model=key))
        ):
            label = SystemLabel.model_validate(stored)
        documents = self.connection.scalars(select(STATIONS.c.station).filter_by(model=key)).all()
        announced_at = {document["station_id"]: document.pop("announced_at", 0) for document in documents}
        announced = sorted(map(Station.model_validate, documents), key=lambda station: station.station_id)
        old_ids, events = format_1_ids(self.connection, key), read_events(self.connection, key)
        return Directory(revision, label, tuple(announced), announced_at, old_ids, events)


class Revision:
    """The writes that lead from a snapshot to the next. `finish` makes them known to readers."""

    def __init__(self, records: Records, before: Snapshot) -> None:
        self.before, self.scope = before, Scope(records.connection, before.key)
        self._records = records
        self._head = records.heads.get(before.key, _Head())
        # From the clock, so that no number is used again after the database is restored from a backup.
        self._number = max(before.revision + 1, time.time_ns() // 1000)
        self._has_changes = False

    def set_label(self, label: SystemLabel) -> None:
        self.scope.replace(SYSTEMS, "model", [{"model": self.scope.key, "system": label.model_dump(mode="json")}])
        self._note_directory_change()

    def announce(self, stations: Iterable[Station]) -> None:
        """Stores these stations in place of their earlier announcements. Call it after the hours are written."""
        directory, counted_until = self.before.directory, self._counted_until()
        rows = []
        for station in set(stations) - set(directory.announced):
            announced_at = directory.announced_at.get(station.station_id, counted_until)
            document = station.model_dump() | {"announced_at": announced_at}
            rows.append({"station_id": station.station_id, "station": document})
        if rows:
            self.scope.replace(STATIONS, "station_id", rows)
            self._note_directory_change()

    def withdraw(self, station_ids: Sequence[str]) -> None:
        """Removes the announcements of these stations."""
        if station_ids:
            self.scope.delete(STATIONS, "station_id", station_ids)
            self._note_directory_change()

    def put_events(self, events: Iterable[Event]) -> None:
        """Stores these events in place of those with their ids. One that is sent again stays as it is."""
        stored = {event.id: replace(event, known_from=0) for event in self.before.directory.events}
        if changed := {event.id: event for event in events if event != stored.get(event.id)}:
            check_limits((stored | changed).values())
            EVENTS.create(self.scope.connection, checkfirst=True)
            known_from = self._counted_until()
            rows = [event_row(replace(event, known_from=known_from)) for event in changed.values()]
            self.scope.replace(EVENTS, "id", rows)
            self._note_directory_change()

    def delete_event(self, event_id: str) -> None:
        """Removes a stored event."""
        self.scope.delete(EVENTS, "id", [event_id])
        self._note_directory_change()

    def edit(self, numbers: Sequence[int], ids: StationIds) -> Iterator[tuple[int, Hour]]:
        """Yields each of these hours, blank if it is new, and stores it as the loop leaves it. Never `break`."""
        for some in in_parts(numbers, _HOURS_A_QUERY):
            stored_hours = dict(self._records.hours(self.before, some))
            rows, emptied = [], []
            for number in some:
                stored = stored_hours.get(number)
                hour = stored.unpack() if stored else Hour()
                hour.rename(ids.own_ids(hour.station_ids))
                yield number, hour
                if hour.is_empty:
                    emptied += [number] if stored else []
                    continue
                content = {"cells": hour.pack(), "weather": hour.weather, "complete": hour.complete}
                if not stored or any(getattr(stored, column) != value for column, value in content.items()):
                    rows.append({"hour": number, "revision": self._number, "counted": hour.is_counted, **content})
            self.scope.replace(HOURS, "hour", rows)
            self._has_changes |= bool(rows)
            self.delete_hours(emptied)

    def delete_hours(self, numbers: Sequence[int]) -> None:
        if numbers:
            self.scope.delete(HOURS, "hour", numbers)
            # A row that is gone cannot show as changed. Readers that miss their revision list all hours anew.
            self._head = self._head._replace(revisions=())
            self._has_changes = True

    def finish(self) -> None:
        if self._has_changes:
            head = self._head._replace(revisions=[*self._head.revisions, self._number][-_REVISIONS_LISTED:])
            self.scope.replace(MODELS, "model", [{"model": self.scope.key, **head._asdict()}])

    def _counted_until(self) -> int:
        latest = select(HOURS.c.hour + 1).filter_by(model=self.scope.key, counted=True).order_by(HOURS.c.hour.desc())
        return self.scope.connection.scalar(latest.limit(1)) or 0

    def _note_directory_change(self) -> None:
        self._head = self._head._replace(directory_revision=self._number)
        self._has_changes = True


def in_parts[Item](items: Sequence[Item], size: int = _KEYS_A_QUERY) -> Iterator[Sequence[Item]]:
    return (items[first : first + size] for first in range(0, len(items), size))
