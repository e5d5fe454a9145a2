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

_DECIMAL_COMMA = r"\d,(\d\d?|\d{4,})$"  # not followed by three digits, so it cannot group thousands
_GROUPED_BY_POINTS = r"^-?[1-9]\d?\d?(\.\d\d\d)+$"
_UNDER_A_THOUSAND = r"^-?\d{1,3}$"
_HUNDREDS = r"^-?[1-9]\d\d$"


@dataclass(frozen=True)
class RecipeTable:
    """The columns that a recipe names, under the recipe's spelling."""

    path: Path
    cells: dict[str, NDArray[Any]]
    row_numbers: NDArray[Any]
    """As an editor shows them."""
    unused: tuple[str, ...]
    """The file's columns that are not inputs."""

    def take(self, rows: NDArray[Any]) -> RecipeTable:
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
    """Reads the columns that a recipe names, without the rows in which all of them are blank."""
    number_columns, text_columns = _column_names(recipe)
    with Files() as files:
        source = files.only_table(path)
        header_of = {name: _header(path, source.headers, name) for name in (*text_columns, *number_columns)}
        rows = source.whole(list(header_of.values()))
    has_decimal_commas = any(
        typed.matches(typed.text(rows[header_of[name]]), _DECIMAL_COMMA).any() for name in number_columns
    )
    cells = {name: _text(rows, header_of[name]) for name in text_columns}
    cells |= {name: _numbers(rows, header_of[name], has_decimal_commas) for name in number_columns}
    unused = tuple(header for header in source.headers if header not in recipe.input_columns)
    table = RecipeTable(path, cells, rows.first_row + np.arange(len(rows)), unused)

    is_filled = np.any([typed.filled(rows[header]) for header in header_of.values()], axis=0)
    table = table.take(np.flatnonzero(is_filled)[: recipe.split.first_rows])
    if recipe.inputs.row_number:
        table.cells[ROW_NUMBER] = np.arange(len(table)) + 1
    return table


def _column_names(recipe: Recipe) -> tuple[list[str], list[str]]:
    """Returns the columns to read as numbers, and those to read as text."""
    numbers = [*recipe.inputs.unchanged, *recipe.inputs.standardised, recipe.report.baseline]
    text = [*recipe.inputs.one_hot, *recipe.report.name_rows_by, recipe.report.day]
    if recipe.target.classes == "values":
        text.append(recipe.target.column)
    else:
        numbers.append(recipe.target.column)
    return [name for name in numbers if name], [name for name in text if name]


def _header(path: Path, headers: list[str], column: str) -> str:
    """Returns the file's header for a recipe's column, in any letter case."""
    found = [column] if column in headers else [header for header in headers if header.casefold() == column.casefold()]
    if len(found) != 1:
        fault = "more than one" if found else "no"
        raise InvalidInputError(f"{path} has {fault} column {column!r}; its columns are {', '.join(headers)}")
    return found[0]


def _numbers(rows: Rows, header: str, has_decimal_commas: bool) -> NDArray[Any]:
    """Returns a column's numbers, and None where blank. A cell that is no number stays text, for an error to quote.

    1.250 beside 980 is a thousand and more if the file has decimal commas. If it has none, nothing tells.
    """
    text = typed.text(rows[header])
    is_grouped = typed.matches(text, _GROUPED_BY_POINTS)
    may_be_whole = bool(((is_grouped | typed.matches(text, _UNDER_A_THOUSAND)) == typed.filled(text)).all())
    if may_be_whole and not has_decimal_commas and typed.matches(text, _HUNDREDS).any():
        rows.refuse(header, is_grouped, "may be a fraction or thousands; save the column without thousands separators")
    values = typed.numbers(rows[header], may_be_whole and has_decimal_commas)
    return np.where(np.isnan(values), _text(rows, header), values)


def _text(rows: Rows, header: str) -> NDArray[Any]:
    return np.asarray(typed.identifiers(rows[header]).to_numpy(zero_copy_only=False))
