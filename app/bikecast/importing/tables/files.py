"""From files, folders and archives to the tables in them."""

import csv
import gzip
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.files import writing
from bikecast.importing.tables.cells import text
from bikecast.importing.tables.delimited import Opener, delimited_table, read_head
from bikecast.importing.tables.json_rows import is_json, json_rows
from bikecast.importing.tables.table import BATCH_ROWS, SAMPLE_ROWS, Table

MAX_UNPACKED_BYTES = 32 * 2**30
MAX_EXPANSION = 200  # trip files unpack to 5 to 15 times their size
MAX_WORKBOOK_BYTES = 2**30
MAX_NESTING = 3
_ALWAYS_ALLOWED_BYTES = 64 * 2**20
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".geojson")
_SUFFIXES = (*_TEXT_SUFFIXES, ".gz", ".zip", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, CalamineError, pa.ArrowException)


class Files(ExitStack):
    """Opens files as tables, which can be read until it is closed.

    Its temporary files have no name, so a killed process leaves none.
    """

    def __init__(self, encoding: str | None = None) -> None:
        """`encoding` is that of every text file. Without it, each file's is detected."""
        super().__init__()
        try:
            b"-".decode(encoding or "utf-8", "ignore")
        except LookupError:
            raise InvalidInputError(f"--encoding {encoding!r} is unknown; use a name such as cp1252 or big5") from None
        self.encoding = encoding
        self.skipped: list[str] = []

    def tables(self, path: Path, besides: Sequence[Path] = ()) -> list[Table]:
        """Returns every table in a file or a folder. In a folder, whatever lies at or under `besides` is left out."""
        if not path.is_dir():
            return list(self._unpack(str(path), partial(_open, path), _size(path)))
        left_out = [other.resolve() for other in besides if not path.resolve().is_relative_to(other.resolve())]
        tables: list[Table] = []
        for file in sorted(path.rglob("*")):
            is_ours = not file.is_dir() and not any(map(file.resolve().is_relative_to, left_out))
            if is_ours and self._is_table(str(file), file.relative_to(path).parts):
                tables += self._unpack(str(file), partial(_open, file), _size(file), depth=0, found=True)
        return tables

    def only_table(self, path: Path) -> Table:
        return self.main_table(path, self.tables(path))

    @staticmethod
    def main_table(path: Path, tables: list[Table]) -> Table:
        """Returns a file's only table, or the fullest sheet of a workbook."""
        if not tables or not tables[0].headers:
            raise InvalidInputError(f"{path} holds no table")
        if len(tables) > 1 and not all(table.incidental for table in tables):
            raise InvalidInputError(f"{path} holds {len(tables)} tables; name one file")
        return max(tables, key=lambda table: sum(map(len, table.sample.values())))

    def _is_table(self, name: str, parts: Sequence[str]) -> bool:
        if any(part.startswith((".", "~$", "__MACOSX")) for part in parts):
            return False
        if not (is_table := name.lower().endswith(_SUFFIXES)):
            self.skipped.append(name)
        return is_table

    def _unpack(self, name: str, opener: Opener, size: int, depth: int = 0, found: bool = False) -> Iterator[Table]:
        """Yields the tables of one file. `size` is what the file takes on disk, packed."""
        opener = partial(_guarded, name, opener)
        with opener() as stream:
            magic = stream.read(4)
        is_gzip, is_zip = magic.startswith(b"\x1f\x8b"), magic == b"PK\3\4"
        if (is_gzip or is_zip) and depth >= MAX_NESTING:
            raise TooLargeError(f"{name} lies deeper than the limit of {MAX_NESTING} archives in one another")
        if is_gzip:
            yield from self._unpack(name, partial(_gunzip, name, opener, size), size, depth + 1, found)
            return
        if magic not in (b"PK\3\4", b"PAR1", b"\xd0\xcf\x11\xe0"):
            yield self._text_table(name, opener, found)
            return
        if depth:  # these formats are read by seeking, which is slow within an archive
            with opener() as stream, self._scratch() as (copy, opener):
                shutil.copyfileobj(stream, copy)
        opener = partial(_guarded, name, opener)
        if magic == b"PAR1":
            yield _parquet_table(name, opener)
            return
        members = _members(opener) if is_zip else []
        unpacked = sum(member.file_size for member in members)
        if not is_zip or {"xl/workbook.xml", "content.xml"} & {member.filename for member in members}:
            _check_unpacked(name, unpacked, size, MAX_WORKBOOK_BYTES)
            yield from self._sheets(name, opener)
            return
        _check_unpacked(name, unpacked, size, MAX_UNPACKED_BYTES)
        for member in members:
            inner = f"{name}/{member.filename}"
            if not member.is_dir() and self._is_table(inner, PurePosixPath(member.filename).parts):
                yield from self._unpack(
                    inner, partial(_unzip, inner, opener, member), member.compress_size, depth + 1, True
                )

    def _sheets(self, name: str, opener: Opener) -> Iterator[Table]:
        """Yields each sheet by way of CSV, so that titles and blank rows are dealt with in one place."""
        with opener() as stream, CalamineWorkbook.from_filelike(stream) as book:
            several = len(book.sheet_names) > 1
            for sheet in book.sheet_names:
                rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
                saved = self._saved_as_csv(map(_cell, row) for row in rows)
                table = delimited_table(f"{name} [{sheet}]" if several else name, saved, "utf-8")
                yield replace(table, incidental=several, encoding=None)

    def _text_table(self, name: str, opener: Opener, found: bool) -> Table:
        """Reads CSV, or JSON by way of CSV. `found` says that the user named only its folder or archive."""
        head, encoding = read_head(name, opener, self.encoding)
        if not is_json(head):
            return replace(
                delimited_table(name, opener, self.encoding),
                incidental=found and name.lower().endswith((".txt", ".json")),
            )
        with opener() as stream, io.TextIOWrapper(stream, encoding, "replace") as lines:
            saved = self._saved_as_csv(json_rows(name, head, lines))
        return replace(delimited_table(name, saved, "utf-8"), incidental=found, encoding=encoding)

    def _saved_as_csv(self, rows: Iterable[Iterable[object]]) -> Opener:
        with self._scratch() as (copy, saved):
            lines = io.TextIOWrapper(copy, "utf-8", "replace", newline="")
            csv.writer(lines, quoting=csv.QUOTE_ALL).writerows(rows)
            lines.detach()
        return saved

    @contextmanager
    def _scratch(self) -> Iterator[tuple[IO[bytes], Opener]]:
        @contextmanager
        def reopen() -> Iterator[IO[bytes]]:
            with open(file.fileno(), "rb", closefd=False) as stream:
                stream.seek(0)
                yield stream

        with writing(Path(tempfile.gettempdir())):
            file = self.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            with open(file.fileno(), "wb", closefd=False) as copy:
                yield copy, reopen


def _size(path: Path) -> int:
    with _open(path) as stream:
        return stream.seek(0, io.SEEK_END)


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def _guarded(name: str, opener: Opener) -> Iterator[IO[bytes]]:
    try:
        with opener() as stream:
            yield stream
    except _DAMAGE as error:
        raise InvalidInputError(f"{name} is damaged or incomplete: {error}") from None


def _check_unpacked(name: str, unpacked: int, packed: int, limit: int) -> None:
    if unpacked > limit:
        raise TooLargeError(f"{name} unpacks to more than the limit of {limit // 2**30} GB; split it")
    if unpacked > max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed):
        raise TooLargeError(f"{name} unpacks to more than the limit of {MAX_EXPANSION} times its size")


def _members(opener: Opener) -> list[zipfile.ZipInfo]:
    with opener() as stream, zipfile.ZipFile(stream) as archive:
        return sorted(archive.infolist(), key=lambda member: member.filename)


@contextmanager
def _unzip(name: str, opener: Opener, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with opener() as stream, zipfile.ZipFile(stream) as archive:
        try:
            content = archive.open(member.filename)
        except RuntimeError as error:  # a password, or a rare way of packing
            raise InvalidInputError(f"{name} cannot be unpacked ({error}); unpack it first") from None
        with content:
            yield content


@contextmanager
def _gunzip(name: str, opener: Opener, packed: int) -> Iterator[IO[bytes]]:
    class Limited(gzip.GzipFile):
        """Gzip does not state its unpacked size."""

        def _checked(self, content: bytes) -> bytes:
            _check_unpacked(name, self.tell(), packed, MAX_UNPACKED_BYTES)
            return content

        def read(self, size: int | None = -1) -> bytes:
            return self._checked(super().read(size))

        def read1(self, size: int = -1) -> bytes:
            return self._checked(super().read1(size))

    with opener() as stream, Limited(fileobj=stream, mode="rb") as content:
        yield cast(IO[bytes], content)


def _cell(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, datetime):  # stored as a fraction of a day, so 08:00 may come back as 07:59:59.999
        return (value + timedelta(milliseconds=5)).replace(microsecond=0)
    return value


def _parquet_table(name: str, opener: Opener) -> Table:
    def read(wanted: list[str]) -> Iterator[pa.RecordBatch]:
        with opener() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False)
            yield from file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False)

    with opener() as stream:
        file = pq.ParquetFile(stream, pre_buffer=False)
        readable = [column.name for column in file.schema_arrow if _is_flat(column.type)]
        first = next(
            file.iter_batches(SAMPLE_ROWS, columns=readable, use_threads=False), file.schema_arrow.empty_table()
        )
        sample = {header: text(pa.chunked_array(first[header]).combine_chunks()) for header in readable}
    return Table(name, sample, read)


def _is_flat(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return not pa.types.is_nested(kind.value_type if is_list else kind)
