"""The cells that a recipe needs from a user's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.errors import InvalidInputError
from bikecast.importing.tables import cells as typed
from bikecast.importing.tables.files import Files
from bikecast.importing.tables.table import Rows
from bikecast.model.table.columns import parse_numbers
from bikecast.training.recipes.recipe import ROW_NUMBER, Recipe


@dataclass(frozen=True)
class RecipeTable:
    """The columns that a recipe names, under the recipe's spelling."""

    path: Path
    cells: dict[str, NDArray[Any]]
    row_numbers: NDArray[Any]
    """As an editor shows them."""
    unused: tuple[str, ...]

    def take(self, rows: NDArray[Any]) -> "RecipeTable":
        cells = {column: values[rows] for column, values in self.cells.items()}
        return RecipeTable(self.path, cells, self.row_numbers[rows], self.unused)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, column: str) -> list[Any]:
        return list(self.cells[column])

    def numbers(self, column: str) -> NDArray[np.float64]:
        return parse_numbers(self[column], column, self.cell_error)

    def cell_error(self, row: int, column: str, cause: str) -> InvalidInputError:
        return InvalidInputError(f"{self.path}, row {self.row_numbers[row]}: {column} {cause}")


def read_columns(path: Path, recipe: Recipe) -> RecipeTable:
    report, inputs, target = recipe.report, recipe.inputs, recipe.target
    numeric = {*inputs.standardised, *inputs.unchanged, report.baseline, target.classes != "values" and target.column}
    named = target.column, *inputs.one_hot, *inputs.unchanged, *inputs.standardised, *report.name_rows_by
    with Files() as files:
        table = files.only_table(path)
        headers = {name: _header(path, table.headers, name) for name in (*named, report.day, report.baseline) if name}
        rows = table.whole(list(headers.values()))
    counted = {name: header for name, header in headers.items() if name in numeric}
    commas = any(typed.matches(typed.text(rows[header]), r"\d,(\d\d?|\d{4,})$").any() for header in counted.values())
    cells = {
        name: _numbers(rows, header, commas) if name in counted else _text(rows, header)
        for name, header in headers.items()
    }
    filled = np.flatnonzero(np.any([typed.filled(rows[header]) for header in headers.values()], axis=0))
    unused = tuple(header for header in table.headers if header not in recipe.input_columns)
    found = RecipeTable(path, cells, rows.first_row + np.arange(len(rows)), unused).take(
        filled[: recipe.split.first_rows]
    )
    if inputs.row_number:
        found.cells[ROW_NUMBER] = np.arange(len(found)) + 1
    return found


def _header(path: Path, headers: list[str], column: str) -> str:
    found = [column] if column in headers else [header for header in headers if header.casefold() == column.casefold()]
    if len(found) != 1:
        fault = "more than one" if found else "no"
        raise InvalidInputError(f"{path} has {fault} column {column!r}; its columns are {', '.join(headers)}")
    return found[0]


def _numbers(rows: Rows, header: str, decimal_commas: bool) -> NDArray[Any]:
    """None where blank. A cell that is no number stays text, so that an error can quote it."""
    text = typed.text(rows[header])
    grouped, bare = typed.matches(text, r"^-?[1-9]\d?\d?(\.\d\d\d)+$"), typed.matches(text, r"^-?\d{1,3}$")
    whole = bool(((grouped | bare) == typed.filled(text)).all())
    if whole and not decimal_commas and typed.matches(text, r"^-?[1-9]\d\d$").any():
        rows.refuse(header, grouped, "may be a fraction or thousands; save the column without thousands separators")
    values = typed.numbers(rows[header], whole and decimal_commas)
    return np.where(np.isnan(values), _text(rows, header), values)


def _text(rows: Rows, header: str) -> NDArray[Any]:
    return np.asarray(typed.identifiers(rows[header]).to_numpy(zero_copy_only=False))
