"""What differs between SQLite and PostgreSQL: their URLs, how a transaction begins, and how a loss shows."""

import os
import re
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from sqlalchemy import Connection, Engine, NullPool, create_engine, func, select

from bikecast.errors import InvalidInputError
from bikecast.files import writing

ANSWER_SECONDS = 3
TURN_SECONDS = 30
TRANSACTION_SECONDS = 120
_WRITERS_LOCK = int.from_bytes(b"bikecast")

_SQLITE_URL = re.compile(r"sqlite(?:\+pysqlite)?:///(?P<file>.*?)(?:\?(?P<query>\w+=[^/?]*))?", re.DOTALL)
_SQLITE_PARAMETERS = ("mode", "cache", "immutable", "nolock", "psow", "vfs")
_POSTGRESQL_SCHEME = re.compile(r"^postgres(?:ql)?(?:\+\w+)?://")
_MARKER_TEXT = "bikecast has stored observations in the file of this name, and will not start an empty one unasked.\n"


class Backend(Protocol):
    engine: Engine
    loss_message: str
    """What to say when a database that was in use is gone or empty."""

    def exists(self) -> bool:
        """Returns False if there is certainly nothing to connect to."""

    def begin(self, write: bool) -> AbstractContextManager[Connection]: ...

    def leave_marker(self) -> None:
        """Records outside the database that it is in use, if there is a place for that."""

    def has_marker(self) -> bool: ...


def open_backend(url: str) -> Backend:
    """Returns the backend for a URL, without connecting."""
    if sqlite := _SQLITE_URL.fullmatch(url):
        # The first release took parameters for part of the file's name.
        if sqlite["query"] and os.path.exists(whole := f"{sqlite['file']}?{sqlite['query']}"):  # noqa: PTH110
            return _SQLite(whole, {})
        return _SQLite(sqlite["file"], dict(parse_qsl(sqlite["query"] or "")))
    if _POSTGRESQL_SCHEME.match(url):
        return _PostgreSQL(_POSTGRESQL_SCHEME.sub("postgresql://", url))
    raise _bad_url("expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")


def _bad_url(cause: str) -> InvalidInputError:
    # The URL itself is left out, because it may hold a password.
    return InvalidInputError(f"BIKECAST_DATABASE_URL: {cause}")


class _SQLite:
    """With its default journal the database is one file, which can be read from a read-only or full disk."""

    def __init__(self, file: str, parameters: dict[str, str]) -> None:
        if parameters.pop("uri", None) and file.startswith("file:"):
            file = unquote(urlsplit(file).path)
        if file in ("", ":memory:") or parameters.get("mode") == "memory":
            raise _bad_url("an SQLite database needs a file, as in sqlite:///FILE")
        parameters.pop("check_same_thread", None)  # no connection is shared
        try:
            timeout = float(parameters.pop("timeout", TURN_SECONDS))
        except ValueError:
            raise _bad_url("SQLite's timeout is a number of seconds") from None
        if unknown := parameters.keys() - _SQLITE_PARAMETERS:
            raise _bad_url(f"SQLite has no parameter {min(unknown)}; it has timeout, {', '.join(_SQLITE_PARAMETERS)}")

        self._path = Path(file).absolute()
        self._marker = self._path.with_name(f"{self._path.name}.in-use")
        self.loss_message = (
            f"{self._path.name} held observations, and is now missing or empty. Put it or its backup in place; "
            f"or, to start with none, delete {self._marker.name} beside it and restart"
        )
        uri = f"{self._path.as_uri()}?{urlencode(parameters)}"
        # No pool: a connection that stays open would go on using a file that was replaced by its backup.
        self.engine = create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, timeout=timeout, isolation_level=None, uri=True),
            poolclass=NullPool,
        )

    def exists(self) -> bool:
        return os.path.exists(self._path)  # noqa: PTH110 (Path's can raise)

    @contextmanager
    def begin(self, write: bool) -> Iterator[Connection]:
        if write:
            with writing(self._path):
                self._path.parent.mkdir(parents=True, exist_ok=True)
        with self.engine.begin() as connection:
            if write:
                connection.exec_driver_sql("PRAGMA synchronous = EXTRA")
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def leave_marker(self) -> None:
        if not self.has_marker():
            with suppress(OSError):  # the write has succeeded, and the next one tries again
                self._marker.write_text(_MARKER_TEXT)

    def has_marker(self) -> bool:
        return os.path.exists(self._marker)  # noqa: PTH110


class _PostgreSQL:
    loss_message = "its tables held observations, and are now gone. Restore them; or, to start with none, restart"

    def __init__(self, url: str) -> None:
        import psycopg  # slow to import, and most servers use SQLite
        from psycopg.conninfo import conninfo_to_dict, make_conninfo

        try:
            parameters = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise _bad_url(
                "PostgreSQL cannot read it; check its parameters, and write % in a password as %25"
            ) from None
        if "@" in str(parameters.get("host", ""))[1:]:  # a leading @ is an abstract socket
            raise _bad_url("write an @ in the password as %40")
        if not re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
            raise _bad_url("its port is no number; write a / in the password as %2F")
        conninfo = make_conninfo(url, connect_timeout=parameters.get("connect_timeout", ANSWER_SECONDS))
        # Prepared statements would not survive a connection pooler.
        self.engine = create_engine(
            "postgresql+psycopg://", creator=lambda: psycopg.connect(conninfo, prepare_threshold=None)
        )

    def exists(self) -> bool:
        return True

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

    def leave_marker(self) -> None:
        pass

    def has_marker(self) -> bool:
        return False


@contextmanager
def _hanging_up_after(seconds: float, connection: Connection) -> Iterator[None]:
    """Cuts the connection if the block takes longer. The driver would wait for ever for a frozen server."""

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
