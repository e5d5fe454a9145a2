"""A table that is read in batches, so that its length does not matter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from bikecast.data.arrays import Flags, Reals
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.importing.tables.cells import Cells, filled, numbers, text

SAMPLE_ROWS = 500
BATCH_ROWS = 100_000
MAX_WHOLE_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    sample: dict[str, Cells]
    """The first rows as text, by header."""
    read: Callable[[list[str]], Iterator[pa.RecordBatch]]
    """Yields the columns that have these headers."""
    first_row: int = 1
    """The number of the first row of data, as an editor shows it."""
    has_header: bool = True
    preamble: list[list[str]] = field(default_factory=list)
    """The rows above the header."""
    incidental: bool = False
    """It may be something else that came along, such as a sheet of notes."""
    encoding: str | None = None
    """None if the file is not text."""
    source_text: Callable[[], str] | None = None
    """Returns all of a CSV file, for the few that hold several tables."""

    @property
    def headers(self) -> list[str]:
        return list(self.sample)

    @property
    def is_empty(self) -> bool:
        return all(cells.null_count == len(cells) for cells in self.sample.values())

    def batches(self, headers: Sequence[str]) -> Iterator[Rows]:
        first_row, wanted = self.first_row, list(dict.fromkeys(headers))
        for batch in self.read(wanted):
            yield Rows(self, {header: batch[header] for header in wanted}, first_row)
            first_row += len(batch)

    def whole(self, headers: Sequence[str]) -> Rows:
        batches: list[Rows] = []
        for rows in self.batches(headers):
            batches.append(rows)
            if sum(map(len, batches)) > MAX_WHOLE_ROWS:
                raise TooLargeError(f"{self.name} has more than the limit of {MAX_WHOLE_ROWS:,} rows")
        if self.is_empty:
            raise InvalidInputError(f"{self.name} has no rows")
        columns = {header: pa.concat_arrays([rows[header] for rows in batches]) for header in headers}
        return Rows(self, columns, self.first_row)


@dataclass(frozen=True)
class Rows:
    table: Table
    columns: dict[str, Cells]
    first_row: int

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, header: str) -> Cells:
        return self.columns[header]

    def describe(self, header: str, index: int) -> str:
        value = text(self[header].slice(index, 1))[0].as_py()
        return f"{self.table.name}, row {self.first_row + index}, column {header!r}: {(value or '')[:60]!r}"

    def refuse(self, header: str, faulty: Flags, cause: str) -> None:
        """Stops at the first faulty row, if there is one."""
        if faulty.any():
            raise InvalidInputError(f"{self.describe(header, int(faulty.argmax()))} {cause}")

    def numbers(self, header: str, used: Flags, whole: bool = False) -> Reals:
        """Returns numbers, NaN where blank. Any other cell is an error, in the rows that are used."""
        values = numbers(self[header], whole)
        if (unread := used & ~np.isfinite(values)).any():
            self.refuse(header, unread & filled(self[header]), "is not a number")
        return values
