"""A user's table as the rows that a recipe learns from and is tested on."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.scaling import Scaling
from bikecast.model.table.columns import InputColumns, category_name, category_positions, is_empty, parse_number
from bikecast.model.table.model import Target
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.recipes.table import RecipeTable, read_columns

MAX_CATEGORIES, MAX_CLASSES, MAX_CELLS = 1_000, 100, 100_000_000
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Subset:
    """The training rows or the test rows, encoded but still in the table's own units."""

    table: RecipeTable
    inputs: NDArray[np.float64]
    """rows x inputs."""
    targets: NDArray[np.float64]
    """rows x outputs."""


@dataclass(frozen=True)
class RecipeExamples:
    """A table, split and encoded, with what its training rows say about its columns."""

    columns: InputColumns
    target: Target
    scaling: Scaling
    training: Subset
    test: Subset
    warnings: list[str]

    def scaled_inputs(self, rows: Subset) -> Floats:
        return self.scaling.of(self.columns.input_names).apply(rows.inputs)

    def scaled_targets(self, rows: Subset) -> Floats:
        return self.scaling.of([self.target.column]).apply(rows.targets)

    def digest(self) -> str:
        """Returns a checksum that is the same for the same rows, however their file was saved."""
        checksum = hashlib.sha256()
        for rows in (self.training, self.test):
            checksum.update(self.scaled_inputs(rows).tobytes())
            checksum.update(rows.targets.tobytes())
        return checksum.hexdigest()


def read_examples(path: Path, recipe: Recipe, seed: int) -> RecipeExamples:
    """Reads, splits and encodes a table. Categories, classes and scaling all come from the training rows alone."""
    warnings: list[str] = []
    table = read_columns(path, recipe)
    training, test = _split(_usable_rows(table, recipe, warnings), recipe, seed)
    if recipe.target.classes == "above_mean":
        mean = training.numbers(recipe.target.column).mean()
        for rows in (training, test):
            rows.cells[recipe.target.column] = rows.numbers(recipe.target.column) > mean

    columns, target = _input_columns(training, recipe), _target(training, recipe)
    if len(table) * len(columns.input_names) > MAX_CELLS:
        size = f"{len(table):,} rows x {len(columns.input_names):,} inputs"
        raise TooLargeError(f"{path}: {size} is past the limit of {MAX_CELLS:,}; set split.first_rows")
    known: dict[str, Sequence[str]] = {**columns.categories}
    if target.classes:
        known[target.column] = target.output_names
    unseen = {column: category_positions(test[column], names) < 0 for column, names in known.items()}
    test = _leave_out(test, unseen, "test rows were left out for a category that no training row has", warnings)

    def encoded(rows: RecipeTable) -> Subset:
        inputs = columns.encode(rows.__getitem__, rows.cell_error)
        return Subset(rows, inputs, target.encode(rows[target.column], rows.cell_error))

    training_rows = encoded(training)
    warnings += _lone_categories(training, known)
    return RecipeExamples(
        columns, target, _fit_scaling(recipe, columns, training_rows), training_rows, encoded(test), warnings
    )


def _usable_rows(table: RecipeTable, recipe: Recipe, warnings: list[str]) -> RecipeTable:
    """Returns the table without a closing total, and without rows that lack a cell that the recipe needs."""
    target = recipe.target.column
    total = {target: _is_total(table[target])}
    table = _leave_out(table, total, "rows were left out as the total of the others", warnings)
    needed = [column for column in (target, *recipe.input_columns, recipe.report.baseline) if column]
    empty = {column: np.array([is_empty(value) for value in table[column]], bool) for column in needed}
    return _leave_out(table, empty, "rows were left out for an empty cell", warnings)


def _is_total(targets: Sequence[Any]) -> NDArray[np.bool_]:
    """Marks the last row if it sums the others, as a spreadsheet's often does."""
    values = np.nan_to_num([parse_number(value) for value in targets])
    is_total = np.zeros(len(targets), bool)
    if np.count_nonzero(values) > _FEWEST_ROWS and abs(values[-1]) > np.abs(values[:-1]).max():
        is_total[-1] = math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-3)
    return is_total


def _leave_out(table: RecipeTable, faults: Mapping[str, NDArray[Any]], what: str, warnings: list[str]) -> RecipeTable:
    """Returns the table without the rows that `faults` marks in any column, and adds a warning that counts them."""
    faulty = np.any([np.zeros(len(table), bool), *faults.values()], axis=0)
    if faulty.any():
        columns = ", ".join(column for column, fault in faults.items() if fault.any())
        first = table.row_numbers[faulty.argmax()]
        warnings.append(f"{faulty.sum():,} of {len(table):,} {what}, in {columns}; the first is row {first}.")
        if faulty.all():
            raise InvalidInputError(f"{table.path}: {warnings[-1]}")
    return table.take(~faulty)


def _split(table: RecipeTable, recipe: Recipe, seed: int) -> tuple[RecipeTable, RecipeTable]:
    """Returns the training rows and the test rows."""
    wanted = recipe.split.test
    held_out = wanted if isinstance(wanted, int) else math.ceil(len(table) * wanted)
    if len(table) - held_out < _FEWEST_ROWS:
        raise InvalidInputError(
            f"{table.path}: {len(table)} rows are too few to test on {held_out} and learn from the rest"
        )
    order = np.random.default_rng(seed).permutation(len(table)) if recipe.split.shuffle else np.arange(len(table))
    return table.take(order[:-held_out]), table.take(np.sort(order[-held_out:]))


def _input_columns(training: RecipeTable, recipe: Recipe) -> InputColumns:
    categories = {column: _categories(training, column, MAX_CATEGORIES) for column in recipe.inputs.one_hot}
    numbers = {column: training.numbers(column) for column in (*recipe.inputs.unchanged, *recipe.standardised)}
    ranges = {column: (values.min(), values.max()) for column, values in numbers.items()}
    return InputColumns(categories=categories, ranges=ranges, unused=training.unused)


def _target(training: RecipeTable, recipe: Recipe) -> Target:
    column = recipe.target.column
    if not recipe.target.classes:
        return Target(column=column, floor=recipe.target.floor)
    classes = _categories(training, column, MAX_CLASSES)
    if len(classes) < 2:
        cause = f"every training row has the same {column}, so there are no classes to tell apart"
        raise InvalidInputError(f"{training.path}: {cause}")
    are_whole_numbers = all(name.removeprefix("-").isdecimal() for name in classes)
    return Target(column=column, classes=tuple(map(int, classes)) if are_whole_numbers else classes)


def _categories(table: RecipeTable, column: str, limit: int) -> tuple[str, ...]:
    """Returns a column's categories: numbers in their order, then text. Of letter cases, the first is kept."""
    spellings: dict[str, str] = {}
    for name in map(category_name, dict.fromkeys(table[column])):
        spellings.setdefault(name.casefold(), name)
    if len(spellings) > limit:
        cause = f"{column} has {len(spellings):,} different values, and the limit is {limit:,}"
        raise TooLargeError(f"{table.path}: {cause}; is it a number or an id?")

    def order(name: str) -> tuple[float, str]:
        number = parse_number(name)
        return math.inf if math.isnan(number) else number, name.casefold()

    return tuple(sorted(spellings.values(), key=order))


def _lone_categories(training: RecipeTable, categories: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns a warning for each column with a category in a single row among common ones, as a typing error is."""
    warnings = []
    for column, names in categories.items():
        positions = category_positions(training[column], names)
        rows = np.bincount(positions)
        if rows.min() == 1 and np.median(rows) >= _FEWEST_ROWS:
            lone = int(rows.argmin())
            row = training.row_numbers[positions == lone][0]
            warnings.append(f"{column} is {names[lone]!r} in row {row} alone, and became a category; is it mistyped?")
    return warnings


def _fit_scaling(recipe: Recipe, columns: InputColumns, training: Subset) -> Scaling:
    """Returns the means and deviations of the inputs, and of the target, that the recipe standardises."""
    one_hot = recipe.inputs.one_hot if recipe.inputs.standardise_one_hot else ()
    chosen = np.zeros(len(columns.input_names), bool)
    for column in (*one_hot, *recipe.standardised):
        chosen[columns.spans[column]] = True
    names = [columns.input_names[position] for position in np.flatnonzero(chosen)]
    values = training.inputs[:, chosen]
    if recipe.target.standardise and not recipe.target.classes:
        names, values = [*names, recipe.target.column], np.hstack([values, training.targets])
    return Scaling.fit(names, values)
