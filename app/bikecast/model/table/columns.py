"""How a table's columns become a network's inputs, in training and in serving alike."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from bikecast.errors import InvalidInputError

Refusal = Callable[[int, str, str], InvalidInputError]
"""Makes the error for a row's position, a column, and what is wrong with that cell."""

LARGEST_NUMBER = 1e15
_CATEGORIES_SHOWN = 30
_TRUTHS = {"false": 0, "true": 1}


def number(value: Any) -> float:
    """NaN if it is none. Text counts, since a row read from a CSV file holds nothing else."""
    try:
        return float(_TRUTHS.get(value.strip().casefold(), value) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return math.nan


def category(value: Any) -> str:
    """One spelling for 7, 7.0 and "07", for true and 1, and for text that only differs in how it was typed."""
    text, as_number = " ".join(unicodedata.normalize("NFKC", str(value)).split()), number(value)
    is_code = "_" in text or (isinstance(value, str) and "e" in text.casefold() and text.casefold() not in _TRUTHS)
    return f"{as_number + 0:.15g}" if abs(as_number) < LARGEST_NUMBER and not is_code else text


def numbers(values: Sequence[Any], column: str, refusal: Refusal) -> NDArray[np.float64]:
    try:
        found = np.array(values, np.float64)
    except ValueError:
        found = np.array(list(map(number, values)))
    if (faults := np.flatnonzero(~(np.abs(found) <= LARGEST_NUMBER))).size:
        row = int(faults[0])
        raise refusal(row, column, _fault(values[row], f", but must be a number within ±{LARGEST_NUMBER:g}"))
    return found


def positions(values: Sequence[Any], categories: Sequence[str]) -> NDArray[np.int64]:
    """Where each value is among the categories, whatever its letter case; -1 if it is not."""
    known = {name.casefold(): position for position, name in enumerate(categories)}
    found = {value: known.get(category(value).casefold(), -1) for value in set(values)}
    return np.fromiter(map((found | {None: -1}).__getitem__, values), np.int64, len(values))


def known_positions(values: Sequence[Any], categories: Sequence[str], column: str, refusal: Refusal) -> NDArray[Any]:
    found = positions(values, categories)
    if (found < 0).any():
        row = int(found.argmin())
        seen = ", ".join(categories[:_CATEGORIES_SHOWN]) + (", ..." if len(categories) > _CATEGORIES_SHOWN else "")
        raise refusal(row, column, _fault(values[row], f", a category never seen in training; those seen are {seen}"))
    return found


class Columns(BaseModel):
    """Stored in the manifest. The inputs are the numbers, then each category's one-hot, named `column=category`."""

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
        """Each used column's inputs."""
        edges = accumulate((len(self.categories.get(column, (column,))) for column in self.used), initial=0)
        return {column: slice(*span) for column, span in zip(self.used, pairwise(edges), strict=True)}

    def encode(self, cells: Callable[[str], Sequence[Any]], refusal: Refusal) -> NDArray[np.float64]:
        """Rows x inputs, before scaling, from each column's cells."""
        parts: list[NDArray[Any]] = [numbers(cells(column), column, refusal)[:, None] for column in self.ranges]
        for column, names in self.categories.items():
            parts.append(known_positions(cells(column), names, column, refusal)[:, None] == np.arange(len(names)))
        return np.concatenate(parts, axis=1, dtype=np.float64)


def _fault(value: Any, cause: str) -> str:
    shown = f"{value:g}" if isinstance(value, float) else f"{value!r:.60}"
    return "has no value" if is_empty(value) else f"is {shown}{cause}"


def is_empty(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))
