"""Transactions on SQLite or PostgreSQL. A reader sees one moment's state, and writers take turns."""

import socket
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, exc, func, inspect, make_url, select

from bikecast.errors import InvalidInputError, UnavailableError
from bikecast.files import writing
from bikecast.live.observations.records import Records
from bikecast.live.observations.tables import FORMAT, FORMAT_VERSION, metadata

ANSWER_SECONDS = 3
TURN_SECONDS = 30
TRANSACTION_SECONDS = 120
_WRITERS_LOCK = int.from_bytes(b"bikecast")


class _Backend(Protocol):
    engine: Engine

    def begin(self, write: bool) -> AbstractContextManager[Connection]: ...


class Database:
    def __init__(self, place: Path | str) -> None:
        """`place` is an SQLite file or a PostgreSQL URL."""
        self._backend: _Backend = _SQLite(place) if isinstance(place, Path) else _PostgreSQL(place)

    @contextmanager
    def reading(self) -> Iterator[Records | None]:
        """None while nothing was ever written."""
        with _reporting_failure(), self._backend.begin(write=False) as connection:
            yield Records(connection) if _is_set_up(connection) else None

    @contextmanager
    def writing(self) -> Iterator[Records]:
        """All of the block is on disk when it ends, or none of it."""
        with _reporting_failure(), self._backend.begin(write=True) as connection:
            if not _is_set_up(connection):
                metadata.create_all(connection)
                connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))
            yield Records(connection)

    def close(self) -> None:
        self._backend.engine.dispose()


class _SQLite:
    """With its default journal the database is one file, which can be read from a read-only or full disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # No pool: a connection that stays open would go on using a file that was replaced by its backup.
        arguments = {"timeout": TURN_SECONDS, "isolation_level": None}
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)), poolclass=NullPool, connect_args=arguments
        )

    @contextmanager
    def begin(self, write: bool) -> Iterator[Connection]:
        if write:
            with writing(self._path):
                self._path.parent.mkdir(parents=True, exist_ok=True)
        with self.engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA synchronous = EXTRA")
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection


class _PostgreSQL:
    def __init__(self, address: str) -> None:
        try:
            url = make_url(address)
        except (exc.ArgumentError, ValueError):
            url = None
        # The messages leave the URL out, because it holds a password.
        if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
            raise InvalidInputError(
                "BIKECAST_DATABASE_URL: expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME"
            )
        if "@" in (url.host or ""):
            raise InvalidInputError("BIKECAST_DATABASE_URL: write an @ in the password as %40")
        # Prepared statements would not survive a connection pooler.
        arguments = {"connect_timeout": url.query.get("connect_timeout", ANSWER_SECONDS), "prepare_threshold": None}
        self.engine = create_engine(url.set(drivername="postgresql+psycopg"), connect_args=arguments)

    @contextmanager
    def begin(self, write: bool) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            transaction = connection.begin()
            with _hanging_up_after(ANSWER_SECONDS, connection):
                # A writer reads what was committed while it waited for its turn. One that freezes loses the turn.
                connection.exec_driver_sql(
                    f"SET TRANSACTION ISOLATION LEVEL {'READ COMMITTED' if write else 'REPEATABLE READ'};"
                    f"SET LOCAL lock_timeout = '{TURN_SECONDS}s';"
                    f"SET LOCAL idle_in_transaction_session_timeout = '{TURN_SECONDS // 2}s'"
                )
            with _hanging_up_after(TRANSACTION_SECONDS, connection), transaction:
                if write:
                    connection.execute(select(func.pg_advisory_xact_lock(_WRITERS_LOCK)))
                yield connection


@contextmanager
def _hanging_up_after(seconds: float, connection: Connection) -> Iterator[None]:
    """The driver would wait for ever for a server that is frozen or cut off."""

    def hang_up() -> None:
        with suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=socket.dup(connection.connection.fileno())) as line:
        timer = threading.Timer(seconds, hang_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _is_set_up(connection: Connection) -> bool:
    if not inspect(connection).has_table(FORMAT.name):
        return False
    if (version := connection.scalar(select(FORMAT.c.version))) != FORMAT_VERSION:
        message = f"the observations database has format {version} and this release reads {FORMAT_VERSION}"
        raise UnavailableError(f"{message}; upgrade bikecast")
    return True


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise UnavailableError(f"the observations database is unavailable: {cause}") from error
