"""The one way in and out of the observations database."""

import os
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bikecast.data.history import History, Observed
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError, TooLargeError, UnavailableError
from bikecast.live.observations.hour import Hour
from bikecast.live.observations.report import Model, Report
from bikecast.live.observations.request import MAX_CELLS, ObservationsRequest, Receipt
from bikecast.live.observations.view import Snapshot, View, assemble

if TYPE_CHECKING:
    from bikecast.live.observations.database import Database
    from bikecast.live.observations.records import Records

_SQLITE = "sqlite:///"


class Observations:
    """Safe to share between threads. Nothing is created before the first write."""

    def __init__(self, url: str) -> None:
        self._place = Path(url.removeprefix(_SQLITE)) if url.startswith(_SQLITE) else url
        if self._place in (Path(), Path(":memory:")):
            raise InvalidInputError("BIKECAST_DATABASE_URL: an SQLite database needs a file, as in sqlite:///FILE")
        self._holder = uuid.uuid4().hex
        self._views: dict[str, View] = {}
        self._refreshing = threading.Lock()
        self._opened: Database | None = None
        if not isinstance(self._place, Path):
            self._database()  # a mistaken URL is an error at the start

    def add(self, model: Model, request: ObservationsRequest) -> Receipt:
        """Stores all of a request or none of it. On return it is on disk, and in the model's view."""
        report = Report(model, request)
        with self._database().writing() as records:
            before = records.directory(model.name, self._snapshot(model.name))
            directory, positions = before.announce(request.stations).place(report.station_ids, model.stations)
            if (cells := len(report.hours) * len(directory.series)) > MAX_CELLS:
                message = f"this request spans {cells:,} hours x stations; split it into parts of up to {MAX_CELLS:,}"
                raise TooLargeError(message, "counts")
            records.write(
                model.name, before, directory, report.hours, partial(report.write, series=np.array(positions))
            )
        self._try_to_refresh()
        sent = {*directory.series, *(station.station_id for station in request.stations)}
        return Receipt(
            model=model.name,
            version=model.version,
            new_stations=sorted(sent - before.names(model.stations)),
            **{rows: len(getattr(request, rows)) for rows in ("counts", "weather", "complete_hours", "stations")},
        )

    def set_shares(self, model: Model, hour: int, shares: Mapping[str, tuple[float, float]]) -> None:
        """Each station's renting and returning share as sampled from a feed. A share that was posted wins."""
        with self._database().writing() as records:
            before = records.directory(model.name, self._snapshot(model.name))
            names = before.names(model.stations)
            known = {name: pair for name, pair in shares.items() if name in names}
            directory, positions = before.place(known, model.stations)
            series, values = np.array(positions, np.int64), np.array([*known.values()], np.float32).reshape(-1, 2)
            records.write(model.name, before, directory, [hour], lambda _, stored: stored.sample(series, values))
        self._try_to_refresh()

    def lease(self, job: str, seconds: float) -> bool:
        """True for one of all who share the database, until it has not asked again for `seconds`."""
        with self._database().writing() as records:
            return records.take_lease(job, self._holder, seconds)

    def of(self, name: str) -> Observed:
        """A model's view, which `refresh` keeps current. While the database is away it has what was last read."""
        if name not in self._views:
            self._views.setdefault(name, View(partial(self._read_hours, name)))
            self._try_to_refresh()
        return self._views[name]

    def refresh(self) -> None:
        """Takes in what other workers and replicas wrote."""
        with self._refreshing, self._reading() as records:
            for name, view in [*self._views.items()]:
                view.show(records.snapshot(name, view.snapshot) if records else view.snapshot)

    def finished(self, name: str, first: int, end: int) -> tuple[tuple[Station, ...], History]:
        """What training may learn from: the stations, and these hours without the counts that cover only a part."""
        with self._reading() as records:
            if not records:
                return (), assemble((), (), ())
            snapshot = records.snapshot(name, Snapshot())
            hours, directory = snapshot.stored_between(first, end), snapshot.directory
            contents = ((number, hour.without_partial_counts().known()) for number, hour in records.hours(name, hours))
            return directory.stations, assemble(hours, directory.series, contents)

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _try_to_refresh(self) -> None:
        with suppress(UnavailableError):
            self.refresh()

    def _snapshot(self, name: str) -> Snapshot:
        return self._views[name].snapshot if name in self._views else Snapshot()

    def _read_hours(self, name: str, numbers: Sequence[int]) -> Iterator[tuple[int, Hour]]:
        with self._reading() as records:
            yield from records.hours(name, numbers) if records else ()

    def _reading(self) -> AbstractContextManager["Records | None"]:
        if isinstance(self._place, Path) and not os.path.exists(self._place):  # noqa: PTH110 (Path's can raise)
            return nullcontext()
        return self._database().reading()

    def _database(self) -> "Database":
        if self._opened is None:
            from bikecast.live.observations.database import Database  # a server that is sent nothing needs no SQL

            self._opened = Database(self._place)
        return self._opened
