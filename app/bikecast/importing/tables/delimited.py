"""CSV and its relatives. Arrow splits the rows; Python's reader takes over where they differ in length."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.csv

from bikecast.data.text import decode
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.importing.tables.cells import BLANKS, text
from bikecast.importing.tables.header_row import (
    HEADER_WITHIN_ROWS,
    first_data_row,
    header_names,
    regularity,
    usual_width,
)
from bikecast.importing.tables.table import BATCH_ROWS, SAMPLE_ROWS, Table

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

MAX_LINE_BYTES = 2**20
_BINARY_WITHIN_LETTERS = 100
BLOCK_BYTES = MAX_LINE_BYTES  # a row must fit in a block, and Arrow reads 32 blocks ahead


def read_head(name: str, opener: Opener, encoding: str | None) -> tuple[str, str]:
    """Returns the first whole lines of a text file, and its encoding."""
    with opener() as stream:
        head = stream.read(MAX_LINE_BYTES)
    if len(head) == MAX_LINE_BYTES:
        # Half a character would mislead the detector. One long line of JSON is cut at a comma.
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0) or head.rfind(b",")]
    content, used = decode(head, encoding)
    if "\0" in content[:_BINARY_WITHIN_LETTERS]:
        raise InvalidInputError(f"{name} is not a table: use CSV, JSON, xlsx or Parquet, or name its --encoding")
    if encoding and content.count("\ufffd") > 1 + head.count("\ufffd".encode()):
        raise InvalidInputError(f"{name} is not text in {encoding}; see --encoding")
    return content, used


def table_from_text(name: str, content: str) -> Table:
    return delimited_table(name, lambda: io.BytesIO(content.encode()), "utf-8")


def delimited_table(name: str, opener: Opener, encoding: str | None = None) -> Table:
    head, encoding = read_head(name, opener, encoding)
    lines = list(islice(io.StringIO(head, newline=None), SAMPLE_ROWS + HEADER_WITHIN_ROWS))
    if len(lines) == 1 and len(head) > MAX_LINE_BYTES / 4:
        raise TooLargeError(f"{name} has a line longer than the limit of {MAX_LINE_BYTES:,} bytes")
    delimiter = max(",;\t|", key=lambda candidate: regularity([row for row, _ in _split(name, lines, candidate)]))
    numbered = list(_split(name, lines, delimiter))
    rows = [[cell.strip() for cell in row] for row, _ in numbered]
    start, has_header = first_data_row(rows)
    titles = rows[start - 1] if has_header else []
    file = _CsvFile(
        name,
        opener,
        encoding,
        delimiter,
        headers=header_names(titles, max(len(titles), usual_width(rows[start:]))),
        skipped_lines=numbered[start - 1][1] if start else 0,
        has_padded_quotes=any(f'{delimiter} "' in line for line in lines),
    )
    first = file.as_batch([row for row in rows[start:] if any(row) and row != titles], file.headers)
    return Table(
        name,
        sample={header: text(first[header]) for header in file.headers},
        read=file.batches,
        first_row=file.skipped_lines + 1,
        has_header=has_header,
        preamble=rows[: start - has_header],
        encoding=encoding,
        source_text=file.source_text,
    )


@dataclass(frozen=True)
class _CsvFile:
    name: str
    opener: Opener
    encoding: str
    delimiter: str
    headers: list[str]
    skipped_lines: int
    has_padded_quotes: bool
    """Arrow sees a quote only at the very start of a cell."""

    def source_text(self) -> str:
        with self.opener() as stream, io.TextIOWrapper(stream, self.encoding, "replace") as lines:
            return lines.read()

    def batches(self, wanted: list[str]) -> Iterator[pa.RecordBatch]:
        """Yields the wanted columns as bytes in UTF-8."""
        done = 0
        if not self.has_padded_quotes:
            with self.opener() as stream, suppress(pa.ArrowInvalid, UnicodeError):
                for batch in self._regular_batches(stream, wanted):
                    done += len(batch)
                    yield batch
                return
        with self.opener() as stream, io.TextIOWrapper(stream, self.encoding, "surrogateescape") as lines:
            rows = islice(_split(self.name, islice(lines, self.skipped_lines, None), self.delimiter), done, None)
            while some := [row for row, _ in islice(rows, BATCH_ROWS)]:
                yield self.as_batch(some, wanted)

    def as_batch(self, rows: list[list[str]], wanted: list[str]) -> pa.RecordBatch:
        width = len(self.headers)
        for row in filter(None, rows):
            self._check_closed(row[-1])
        # The cells of a row that is too long have slipped, and none can be trusted. Each then says so.
        even = [
            [f"<{len(row)} cells, not {width}>"] * width if any(row[width:]) else row + [""] * width for row in rows
        ]
        columns = {}
        for header in wanted:
            position = self.headers.index(header)
            cells = [row[position].encode(errors="surrogateescape") or None for row in even]
            columns[header] = pa.array(cells, pa.binary())
        return pa.record_batch(columns)

    def _regular_batches(self, stream: IO[bytes], wanted: list[str]) -> Iterator[pa.RecordBatch]:
        last = self.headers[-1]
        # Arrow reads a plain file a fifth faster by itself than through Python.
        is_plain = isinstance(stream, io.BufferedReader) and isinstance(stream.name, str)
        reader = pyarrow.csv.open_csv(
            pa.OSFile(stream.name) if is_plain else stream,
            pyarrow.csv.ReadOptions(
                column_names=self.headers,
                skip_rows=self.skipped_lines,
                encoding=self.encoding,
                block_size=BLOCK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.headers, pa.binary()),
                include_columns=list(dict.fromkeys([*wanted, last])),
                null_values=BLANKS,
                strings_can_be_null=True,
            ),
        )
        blocks: list[pa.RecordBatch] = []
        for block in filter(len, reader):
            self._check_closed((block[last][-1].as_py() or b"").decode(errors="replace"))
            blocks.append(block)
            if sum(map(len, blocks)) >= BATCH_ROWS:
                yield pa.concat_batches(blocks)
                blocks.clear()
        if blocks:
            yield pa.concat_batches(blocks)

    def _check_closed(self, last_cell: str) -> None:
        """Both readers take an open quote for a cell that holds the rest of the file."""
        swallowed = [line for line in last_cell.splitlines()[1:] if line.strip()]
        if swallowed and all(line.count(self.delimiter) >= max(len(self.headers) - 1, 1) for line in swallowed):
            raise InvalidInputError(f"{self.name} has a quote that is never closed, at {last_cell[:40]!r}")


def _split(name: str, lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Yields each row's cells, with the number of its last line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((row, reader.line_num) for row in reader)
    except csv.Error as error:
        raise InvalidInputError(f"{name} is not valid CSV, perhaps because a quote is never closed: {error}") from None
