"""Transactions on SQLite or PostgreSQL. A reader sees one moment's state, and writers take turns."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sqlalchemy import Connection, NullPool, create_engine, exc, inspect, select

from bikecast.errors import UnavailableError
from bikecast.live.observations.backends import open_backend
from bikecast.live.observations.migration import upgrade
from bikecast.live.observations.records import Records
from bikecast.live.observations.tables import FORMAT, FORMAT_VERSION

_is_dry_run = ContextVar("is_dry_run", default=False)


class Database:
    def __init__(self, url: str) -> None:
        self._backend = open_backend(url)
        self._was_set_up = False

    @staticmethod
    @contextmanager
    def dry_run() -> Iterator[None]:
        """Makes this thread's writes within the block do all of their work, and then roll back."""
        token = _is_dry_run.set(True)
        try:
            yield
        finally:
            _is_dry_run.reset(token)

    @contextmanager
    def reading(self) -> Iterator[Records | None]:
        """Opens one moment's state. Yields None while nothing was ever written."""
        was_set_up = self._is_expected()  # asked first, since another writer may set the database up at any moment
        if not self._backend.exists():
            self._refuse_if(was_set_up)
            yield None
            return
        with _reporting_failure(), self._backend.begin(write=False) as connection:
            yield Records(connection) if self._format(connection, was_set_up) else None

    @contextmanager
    def writing(self) -> Iterator[Records]:
        """Opens a transaction. All of the block is on disk when it ends, or none of it."""
        was_set_up, transaction = self._is_expected(), self._backend.begin(write=True)
        if not self._backend.exists():
            self._refuse_if(was_set_up)
            if _is_dry_run.get():  # in memory, so that it leaves no empty file
                transaction = create_engine("sqlite://", poolclass=NullPool).begin()
        with _reporting_failure(), transaction as connection:
            if self._format(connection, was_set_up) != FORMAT_VERSION:
                upgrade(connection)
            yield Records(connection)
            if _is_dry_run.get():
                connection.rollback()
                return
        self._was_set_up = True
        self._backend.leave_marker()

    def close(self) -> None:
        self._backend.engine.dispose()

    def _is_expected(self) -> bool:
        return self._was_set_up or self._backend.has_marker()

    def _format(self, connection: Connection, was_set_up: bool) -> int | None:
        """Returns the database's format, or None if it has no tables yet."""
        if not inspect(connection).has_table(FORMAT.name):
            self._refuse_if(was_set_up)
            return None
        version: int = connection.execute(select(FORMAT.c.version)).scalar_one()
        if version > FORMAT_VERSION:
            message = f"the observations database has format {version} and this release reads up to {FORMAT_VERSION}"
            raise UnavailableError(f"{message}; upgrade bikecast")
        self._was_set_up = True
        return version

    def _refuse_if(self, was_set_up: bool) -> None:
        if was_set_up:
            raise UnavailableError(f"the observations database is unavailable: {self._backend.loss_message}")


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise UnavailableError(f"the observations database is unavailable: {cause}") from error
