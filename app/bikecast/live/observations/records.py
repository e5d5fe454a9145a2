"""Reading and writing the tables, within one transaction."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, select

from bikecast.data.system import Station
from bikecast.live.observations.directory import Directory
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.tables import HOURS, LEASES, MODELS, SERIES, STATIONS
from bikecast.live.observations.view import Snapshot

_HOURS_A_QUERY = 100
_REVISIONS_LISTED = 100


class Head(NamedTuple):
    revisions: Sequence[int] = (0,)
    directory_revision: int = 0


class Records:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @cached_property
    def heads(self) -> dict[str, Head]:
        return {model: Head(*head) for model, *head in self._connection.execute(select(MODELS))}

    def directory(self, model: str, known: Snapshot) -> Directory:
        if self.heads.get(model, Head()).directory_revision == known.directory_revision:
            return known.directory
        scalars = self._connection.scalars
        series = tuple(scalars(select(SERIES.c.station_id).filter_by(model=model).order_by(SERIES.c.position)))
        announced = map(Station.model_validate, scalars(select(STATIONS.c.station).filter_by(model=model)))
        return Directory(series, tuple(sorted(announced, key=attrgetter("station_id"))))

    def snapshot(self, model: str, known: Snapshot) -> Snapshot:
        """The present state. Of what `known` holds, only the changes are read."""
        revisions, directory_revision = self.heads.get(model, Head())
        if known.revision == revisions[-1]:
            return known
        directory = self.directory(model, known)
        if known.revision not in revisions:  # long ago, or undone by a restore
            known = Snapshot()
        query = select(HOURS.c.hour, HOURS.c.counted).filter_by(model=model).where(HOURS.c.revision > known.revision)
        changed = {row.hour: row.counted for row in self._connection.execute(query)}
        return known.advance(revisions[-1], directory_revision, directory, changed, partial(self.hours, model))

    def hours(self, model: str, numbers: Sequence[int]) -> Iterator[tuple[int, Hour]]:
        for some in _in_parts(numbers):
            query = select(HOURS).filter_by(model=model).where(HOURS.c.hour.in_(some))
            for row in self._connection.execute(query).all():
                yield row.hour, Hour.unpack(row.cells, row.weather, row.complete)

    def write(
        self, model: str, old: Directory, new: Directory, hours: Sequence[int], change: Callable[[int, Hour], None]
    ) -> None:
        """Makes the model's next revision: with the new directory, and `change` applied to each of the hours."""
        revisions, directory_revision = self.heads.get(model, Head())
        # From the clock, so that no number is used again after the database is restored from a backup.
        revision = max(revisions[-1] + 1, time.time_ns() // 1000)
        if new != old:
            self._write_directory(model, old, new)
            directory_revision = revision
        for some in _in_parts(hours):
            stored, rows = dict(self.hours(model, some)), []
            for number in some:
                change(number, hour := stored.get(number) or Hour())
                known = {"counted": hour.counted, "complete": hour.complete, "weather": hour.weather}
                rows.append({"hour": number, "revision": revision, "cells": hour.packed_cells(), **known})
            self._replace(HOURS, "hour", rows, model=model)
        head = Head([*revisions, revision][-_REVISIONS_LISTED:], directory_revision)
        self._replace(MODELS, "model", [{"model": model, **head._asdict()}])

    def take_lease(self, job: str, holder: str, seconds: float) -> bool:
        now = time.time()
        lease = self._connection.execute(select(LEASES).filter_by(job=job)).first()
        if lease and lease.holder != holder and lease.until > now:
            return False
        self._replace(LEASES, "job", [{"job": job, "holder": holder, "until": now + seconds}])
        return True

    def _write_directory(self, model: str, old: Directory, new: Directory) -> None:
        series = [{"position": position, "station_id": name} for position, name in enumerate(new.series)]
        self._replace(SERIES, "position", series[len(old.series) :], model=model)
        changed = set(new.announced) - set(old.announced)
        stations = [{"station_id": station.station_id, "station": station.model_dump()} for station in changed]
        self._replace(STATIONS, "station_id", stations, model=model)

    def _replace(self, table: Table, key: str, rows: list[dict[str, Any]], **scope: str) -> None:
        """An upsert in the SQL that both databases share. It is safe because writers take turns."""
        if rows:
            keys = [row[key] for row in rows]
            self._connection.execute(table.delete().filter_by(**scope).where(table.c[key].in_(keys)))
            self._connection.execute(table.insert(), [scope | row for row in rows])


def _in_parts(numbers: Sequence[int]) -> Iterator[Sequence[int]]:
    return (numbers[first : first + _HOURS_A_QUERY] for first in range(0, len(numbers), _HOURS_A_QUERY))
