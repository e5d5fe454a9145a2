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
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.scaling import Scaling
from bikecast.model.table.columns import Columns, category, is_empty, number, positions
from bikecast.model.table.model import Target
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.recipes.table import Table, read_columns

MAX_CATEGORIES, MAX_CLASSES, MAX_CELLS = 1_000, 100, 100_000_000
_FEWEST_ROWS = 5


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
    table, warnings, name = read_columns(path, recipe), list[str](), recipe.target.column
    needed = (name, *recipe.input_columns, *filter(None, [recipe.report.baseline]))
    table = _without(table, {name: _is_total(table[name])}, "rows were left out as the total of the others", warnings)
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


def _is_total(targets: Sequence[Any]) -> NDArray[np.bool_]:
    """A spreadsheet's last row often sums the others."""
    values, found = np.nan_to_num(list(map(number, targets))), np.zeros(len(targets), bool)
    if np.count_nonzero(values) > _FEWEST_ROWS and abs(values[-1]) > np.abs(values[:-1]).max():
        found[-1] = math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-3)
    return found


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
