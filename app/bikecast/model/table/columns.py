"""How a table's columns become a network's inputs, in training and in serving alike."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from bikecast.errors import InvalidInputError

CellError = Callable[[int, str, str], InvalidInputError]
"""Makes the error for a row's position, a column, and what is wrong with that cell."""

LARGEST_NUMBER = 1e15
_CATEGORIES_SHOWN = 30
_BOOLEANS = {"false": 0, "true": 1}


class InputColumns(BaseModel):
    """The columns that a model reads, as its manifest describes them.

    The inputs are the numbers, then each category's one-hot, named `column=category`.
    """

    model_config = ConfigDict(frozen=True)

    categories: dict[str, tuple[str, ...]]
    ranges: dict[str, tuple[float, float]]
    """Each column of numbers, with its lowest and highest in training."""
    unused: tuple[str, ...] = ()
    """The table's other columns. A request may carry them, so that whole rows can be sent."""

    @cached_property
    def used(self) -> tuple[str, ...]:
        return (*self.ranges, *self.categories)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        one_hot = (f"{column}={name}" for column, names in self.categories.items() for name in names)
        return (*self.ranges, *one_hot)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each used column lies among the inputs."""
        spans, first = {}, 0
        for column in self.used:
            width = len(self.categories[column]) if column in self.categories else 1
            spans[column] = slice(first, first + width)
            first += width
        return spans

    def encode(self, cells_of: Callable[[str], Sequence[Any]], cell_error: CellError) -> NDArray[np.float64]:
        """Returns rows x inputs, before scaling, from each column's cells."""
        parts: list[NDArray[Any]] = []
        for column in self.ranges:
            parts.append(parse_numbers(cells_of(column), column, cell_error)[:, None])
        for column, names in self.categories.items():
            positions = known_category_positions(cells_of(column), names, column, cell_error)
            parts.append(positions[:, None] == np.arange(len(names)))
        return np.concatenate(parts, axis=1, dtype=np.float64)


def is_empty(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def parse_number(value: Any) -> float:
    """Returns a cell's number, or NaN. Text counts, since a row read from a CSV file holds nothing else."""
    if isinstance(value, str):
        value = _BOOLEANS.get(value.strip().casefold(), value)
    try:
        return float(value)
    except TypeError, ValueError:
        return math.nan


def parse_numbers(values: Sequence[Any], column: str, cell_error: CellError) -> NDArray[np.float64]:
    """Returns a column's numbers, and refuses the first cell that holds none."""
    try:
        numbers = np.array(values, np.float64)
    except ValueError:
        numbers = np.array([parse_number(value) for value in values])
    usable = np.abs(numbers) <= LARGEST_NUMBER
    if not usable.all():
        row = int(usable.argmin())
        raise cell_error(row, column, _describe(values[row], f"but must be a number within ±{LARGEST_NUMBER:g}"))
    return numbers


def category_name(value: Any) -> str:
    """Returns one spelling for 7, 7.0 and "07", for true and 1, and for text that differs only in how it was typed."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    number = parse_number(value)
    # Python reads codes such as "1_2" and "3E5" as numbers.
    has_exponent = isinstance(value, str) and "e" in text.casefold() and text.casefold() not in _BOOLEANS
    if "_" in text or has_exponent or not abs(number) < LARGEST_NUMBER:
        return text
    return f"{number + 0:.15g}"  # adding 0 turns -0 into 0


def category_positions(values: Sequence[Any], categories: Sequence[str]) -> NDArray[np.int64]:
    """Returns where each value is among the categories, whatever its letter case; -1 if it is not."""
    known = {name.casefold(): position for position, name in enumerate(categories)}
    position_of = {value: known.get(category_name(value).casefold(), -1) for value in set(values)}
    position_of[None] = -1
    return np.array([position_of[value] for value in values], np.int64)


def known_category_positions(
    values: Sequence[Any], categories: Sequence[str], column: str, cell_error: CellError
) -> NDArray[np.int64]:
    """Returns where each value is among the categories, and refuses the first that is not."""
    positions = category_positions(values, categories)
    if (positions < 0).any():
        row = int(positions.argmin())
        seen = ", ".join(categories[:_CATEGORIES_SHOWN]) + (", ..." if len(categories) > _CATEGORIES_SHOWN else "")
        raise cell_error(
            row, column, _describe(values[row], f"a category never seen in training; those seen are {seen}")
        )
    return positions


def _describe(value: Any, objection: str) -> str:
    shown = f"{value:g}" if isinstance(value, float) else f"{value!r:.60}"
    return "has no value" if is_empty(value) else f"is {shown}, {objection}"
