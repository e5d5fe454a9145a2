"""A user's table as the rows that a recipe learns from and is tested on."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.data.tables.files import read_table
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.scaling import Scaling
from bikecast.model.table.columns import Columns, category, is_empty, number, numbers, positions
from bikecast.model.table.model import Target
from bikecast.training.recipes.recipe import ROW_NUMBER, Recipe

MAX_CATEGORIES, MAX_CLASSES, MAX_CELLS = 1_000, 100, 100_000_000
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Table:
    """The columns that a recipe names, under the recipe's spelling."""

    path: Path
    cells: dict[str, NDArray[Any]]
    row_numbers: NDArray[Any]
    """From 1, below the header."""
    unused: tuple[str, ...]

    def take(self, rows: NDArray[Any]) -> "Table":
        cells = {column: values[rows] for column, values in self.cells.items()}
        return Table(self.path, cells, self.row_numbers[rows], self.unused)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, column: str) -> list[Any]:
        return list(self.cells[column])

    def numbers(self, column: str) -> NDArray[np.float64]:
        return numbers(self[column], column, self.refusal)

    def refusal(self, row: int, column: str, cause: str) -> InvalidInputError:
        return InvalidInputError(f"{self.path}, row {self.row_numbers[row]} below the header: {column} {cause}")


@dataclass(frozen=True)
class Part:
    table: Table
    inputs: Floats
    """Scaled."""
    targets: NDArray[np.float64]
    """rows x outputs, in the target's own unit."""


@dataclass(frozen=True)
class Examples:
    columns: Columns
    target: Target
    scaling: Scaling
    training: Part
    test: Part
    warnings: list[str]

    def digest(self) -> str:
        arrays = self.training.inputs, self.training.targets, self.test.inputs, self.test.targets
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def examples(path: Path, recipe: Recipe, seed: int) -> Examples:
    """Categories, classes and scaling statistics all come from the training rows alone."""
    table, warnings, name = _read(path, recipe), list[str](), recipe.target.column
    needed = (name, *recipe.input_columns, *filter(None, [recipe.report.baseline]))
    empty = {column: np.array([is_empty(value) for value in table[column]], bool) for column in needed}
    training, test = _split(_without(table, empty, "rows were left out for an empty cell", warnings), recipe, seed)

    if recipe.target.classes == "above_mean":
        mean = training.numbers(name).mean()
        for part in (training, test):
            part.cells[name] = part.numbers(name) > mean
    categories = {column: _categories(training, column, MAX_CATEGORIES) for column in recipe.inputs.one_hot}
    classes = {name: _categories(training, name, MAX_CLASSES)} if recipe.target.classes else {}
    if classes and len(classes[name]) < 2:
        raise InvalidInputError(
            f"{path}: every training row has the same {name}, so there are no classes to tell apart"
        )
    unseen = {column: positions(test[column], known) < 0 for column, known in (categories | classes).items()}
    test = _without(test, unseen, "test rows were left out for a category that no training row has", warnings)

    plain = {column: training.numbers(column) for column in (*recipe.inputs.unchanged, *recipe.standardised)}
    ranges = {column: (values.min(), values.max()) for column, values in plain.items()}
    columns = Columns(categories=categories, ranges=ranges, unused=table.unused)
    if len(table) * len(columns.input_names) > MAX_CELLS:
        size = f"{len(table):,} rows x {len(columns.input_names):,} inputs"
        raise TooLargeError(f"{path}: {size} is past the limit of {MAX_CELLS:,}; set split.first_rows")
    target = Target(column=name, floor=recipe.target.floor, classes=_typed(classes.get(name, ())))
    encoded = [
        (part, columns.encode(part.__getitem__, part.refusal), target.encode(part[name], part.refusal))
        for part in (training, test)
    ]
    scaling = _scaling(recipe, columns, *encoded[0][1:])
    parts = [Part(part, scaling.of(columns.input_names).apply(inputs), targets) for part, inputs, targets in encoded]
    return Examples(columns, target, scaling, parts[0], parts[1], warnings)


def _read(path: Path, recipe: Recipe) -> Table:
    frame, report = read_table(path).iloc[: recipe.split.first_rows], recipe.report
    row_numbers = np.arange(len(frame)) + 1
    cells = {ROW_NUMBER: row_numbers.astype(object)} if recipe.inputs.row_number else {}
    named = recipe.target.column, *recipe.input_columns, *report.name_rows_by, report.day, report.baseline
    headers = [str(header).strip() for header in frame.columns]
    for column in filter(None, named):
        if column not in cells:
            found = [place for place, header in enumerate(headers) if header.casefold() == column.casefold()]
            if len(found) != 1:
                fault = "more than one" if found else "no"
                raise InvalidInputError(f"{path} has {fault} column {column!r}; its columns are {', '.join(headers)}")
            cells[column] = frame.iloc[:, found[0]].to_numpy(object, na_value=None)
    return Table(path, cells, row_numbers, tuple(header for header in headers if header not in recipe.input_columns))


def _without(table: Table, faults: dict[str, NDArray[Any]], what: str, warnings: list[str]) -> Table:
    faulty = np.any([np.zeros(len(table), bool), *faults.values()], axis=0)
    if faulty.any():
        columns = ", ".join(column for column, fault in faults.items() if fault.any())
        first = table.row_numbers[faulty.argmax()]
        warnings.append(f"{faulty.sum():,} of {len(table):,} {what}, in {columns}; the first is row {first}.")
        if faulty.all():
            raise InvalidInputError(f"{table.path}: {warnings[-1]}")
    return table.take(~faulty)


def _split(table: Table, recipe: Recipe, seed: int) -> tuple[Table, Table]:
    wanted = recipe.split.test
    held_out = wanted if isinstance(wanted, int) else math.ceil(len(table) * wanted)
    if len(table) - held_out < _FEWEST_ROWS:
        raise InvalidInputError(
            f"{table.path}: {len(table)} rows are too few to test on {held_out} and learn from the rest"
        )
    order = np.random.default_rng(seed).permutation(len(table)) if recipe.split.shuffle else np.arange(len(table))
    return table.take(order[:-held_out]), table.take(np.sort(order[-held_out:]))


def _categories(table: Table, column: str, limit: int) -> tuple[str, ...]:
    """Numbers in their order, then text. Letter case makes no difference, and the first spelling is kept."""
    spellings = {name.casefold(): name for name in map(category, reversed(dict.fromkeys(table[column])))}
    if len(spellings) > limit:
        cause = (
            f"{column} has {len(spellings):,} different values, and the limit is {limit:,}; is it a number or an id?"
        )
        raise TooLargeError(f"{table.path}: {cause}")
    return tuple(
        sorted(spellings.values(), key=lambda name: (np.nan_to_num(number(name), nan=np.inf), name.casefold()))
    )


def _typed(classes: Sequence[str]) -> tuple[int | str, ...]:
    return tuple(map(int, classes)) if all(name.removeprefix("-").isdecimal() for name in classes) else tuple(classes)


def _scaling(recipe: Recipe, columns: Columns, inputs: NDArray[Any], targets: NDArray[Any]) -> Scaling:
    one_hot: Iterable[str] = recipe.inputs.one_hot if recipe.inputs.standardise_one_hot else ()
    spans = [columns.spans[column] for column in (*one_hot, *recipe.standardised)]
    names, values = [name for span in spans for name in columns.input_names[span]], [inputs[:, span] for span in spans]
    if recipe.target.standardise and not recipe.target.classes:
        names, values = [*names, recipe.target.column], [*values, targets]
    return Scaling.fit(names, np.hstack([inputs[:, :0], *values]))
