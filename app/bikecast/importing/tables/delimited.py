"""CSV and its relatives: where the header is, and what separates the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import IO, cast

import pyarrow as pa
import pyarrow.csv

from bikecast.data.text import decoded
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.importing.tables.cells import BLANKS, Cells, text
from bikecast.importing.tables.table import SAMPLE_ROWS, Piece, Table

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

PIECE_BYTES = 16 * 2**20
MAX_LINE_BYTES = 2**20
_HEADER_WITHIN_ROWS = 40
_VALUE = re.compile(r"[-+]?[\d.,]+|\d+[-/.]\d+[-/.]\d+.*")


def delimited_table(name: str, opener: Opener, incidental: bool = False) -> Table:
    with opener() as stream:
        head = stream.read(MAX_LINE_BYTES)
    if len(head) == MAX_LINE_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0)]
        if not head:
            raise TooLargeError(f"{name} has a line longer than the limit of {MAX_LINE_BYTES:,} bytes")
    match = decoded(head)
    lines = list(islice(io.StringIO(str(match).lstrip("\ufeff"), newline=None), SAMPLE_ROWS + _HEADER_WITHIN_ROWS))
    if any("\0" in line for line in lines):
        raise InvalidInputError(f"{name} is not a table: use CSV, gzip, zip, xlsx or Parquet")
    delimiter = max(",;\t|", key=lambda candidate: _regularity(_parse(name, lines, candidate)))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    numbered = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [row for row, _ in numbered]
    start, has_header = _first_data_row(rows)
    skipped_lines = numbered[start - 1][1] if start else 0
    titles = rows[start - 1] if has_header else []
    headers = _names(titles, max(len(titles), _usual_width(rows[start:])))
    # Arrow reads UTF-8 bytes as they are; anything else goes through Python's text layer.
    as_it_is = match.encoding in ("utf_8", "ascii") and b"\n" in head
    padded = sum(f'{delimiter} "' in line for line in lines) > 0

    def pieces(wanted: Sequence[str]) -> Iterator[Piece]:
        with opener() as raw, io.TextIOWrapper(raw, match.encoding, "replace") as recoded:
            for block in _blocks(name, raw if as_it_is else recoded, skipped_lines):
                yield partial(_read_ragged if padded else _read, name, block, delimiter, headers, wanted)

    data = [row for row in rows[start:] if any(row) and row != titles]
    sample = {header: text(cells) for header, cells in _columns(data, headers, headers).items()}
    return Table(name, sample, pieces, skipped_lines + 1, has_header, rows[: start - has_header], incidental)


def _parse(name: str, lines: Iterable[str], delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InvalidInputError(f"{name} is not valid CSV, perhaps because a quote is never closed: {error}") from None


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """Decimal commas can cut every row of data alike, but not the header."""
    width = _usual_width(rows)
    titled = any(len(row) > max(1, width / 2) and _is_wordy(row) for row in rows[:_HEADER_WITHIN_ROWS])
    return (width > 1) * (1 + titled), width


def _is_wordy(row: list[str]) -> bool:
    values = sum(bool(_VALUE.fullmatch(cell.strip())) for cell in row)
    return values == 0 or values < sum(map(bool, row)) / 8


def _first_data_row(rows: list[list[str]]) -> tuple[int, bool]:
    """Also says whether a header is right above it. Titles are narrow; a block of metadata ends in a blank row."""
    cells = [sum(map(bool, row)) for row in rows]
    usual = _usual_width([[cell for cell in row if cell] for row in rows])
    wide = [
        index for index, count in enumerate(cells[:_HEADER_WITHIN_ROWS]) if count > usual / 2 and count >= min(usual, 2)
    ]
    wordy = [index for index in wide if _is_wordy(rows[index])]
    if not wordy:
        return (wide[0] if wide else 0), False
    header = wordy[0]
    for index in wordy[1:]:
        few_rows_between = sum(map(bool, cells[header + 1 : index])) <= 3
        before_values = not _is_wordy(next((row for row in rows[index + 1 :] if any(row)), []))
        set_apart = cells[index - 1] == 0 or (cells[index] > cells[header] and index == header + 1)
        if few_rows_between and before_values and set_apart and cells[index] >= usual and rows[index] != rows[header]:
            header = index
    if sum(index < header for index in wide) > 10:
        return wide[0], False
    return header + 1, True


def _names(titles: list[str], width: int) -> list[str]:
    names: list[str] = []
    for position in range(width):
        title = " ".join(titles[position].split()) if position < len(titles) else ""
        names.append(f"{title} ({position + 1})" if title in names else title or f"column {position + 1}")
    return names


def _blocks(name: str, stream: IO[bytes] | IO[str], skipped_lines: int) -> Iterator[pa.Buffer]:
    def line() -> bytes:
        content = stream.readline(MAX_LINE_BYTES)
        return content.encode() if isinstance(content, str) else content

    for _ in range(skipped_lines):
        line()
    while True:
        # Arrow's pool reuses memory. Copying into fresh bytes would take a third as long as parsing does.
        buffer = pa.allocate_buffer(PIECE_BYTES + MAX_LINE_BYTES)
        view = memoryview(buffer).cast("B")
        if isinstance(stream, io.TextIOBase):
            content = stream.read(PIECE_BYTES // 4).encode()
            view[: (size := len(content))] = content
        else:
            size = cast(io.BufferedIOBase, stream).readinto(view[:PIECE_BYTES])
        if not size:
            return
        # A quoted cell may hold line breaks, so a block ends only after a whole line with quotes in pairs.
        lines = [line(), line()]
        while lines[-1].count(b'"') % 2 and len(lines) < 100:
            lines.append(line())
        if len(rest := b"".join(lines)) >= MAX_LINE_BYTES:
            raise TooLargeError(f"{name} has a line longer than the limit of {MAX_LINE_BYTES:,} bytes")
        view[size : size + len(rest)] = rest
        yield buffer[: size + len(rest)]


def _read(name: str, block: pa.Buffer, delimiter: str, headers: list[str], wanted: Sequence[str]) -> dict[str, Cells]:
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=headers, use_threads=False, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.binary()),
                include_columns=wanted,
                null_values=BLANKS,
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return _read_ragged(name, block, delimiter, headers, wanted)
    return {header: table[header].chunk(0) for header in wanted}


def _read_ragged(
    name: str, block: pa.Buffer, delimiter: str, headers: list[str], wanted: Sequence[str]
) -> dict[str, Cells]:
    """Arrow takes only rows of one length; Python's reader is slower and takes any."""
    rows = _parse(name, io.StringIO(block.to_pybytes().decode(errors="surrogateescape"), newline=None), delimiter)
    for row in rows:
        if row and row[-1].count("\n") > 1 and delimiter in row[-1]:
            raise InvalidInputError(f"{name} has a quote that is never closed, at {row[-1][:40]!r}")
    return _columns(rows, headers, wanted)


def _columns(rows: list[list[str]], headers: list[str], wanted: Sequence[str]) -> dict[str, Cells]:
    width = len(headers)
    # The cells of a row that is too long have slipped, and none can be trusted. Each then says so.
    even = [[f"<{len(row)} cells, not {width}>"] * width if any(row[width:]) else row + [""] * width for row in rows]
    columns = {}
    for header in wanted:
        position = headers.index(header)
        cells = [row[position].encode(errors="surrogateescape") or None for row in even]
        columns[header] = pa.array(cells, pa.binary())
    return columns
