"""The words in which a table model's neurons are labelled: its columns' own, or those of the recipe's [words]."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from bikecast.model.inspection.labels import Facet
from bikecast.model.table.columns import InputColumns, category_name, category_positions, parse_number
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.recipes.table import RecipeTable

_CYCLE = 7  # this many levels or more, with words of their own, are weekdays, months or hours: the last meets the first


def facets(recipe: Recipe, columns: InputColumns, table: RecipeTable) -> list[Facet]:
    """Returns, for each input column, the levels into which it sorts the table's rows, and their words."""
    found = []
    for column in columns.used:
        words, categories = recipe.words.get(column), columns.categories.get(column, ())
        if isinstance(words, dict):
            found.append(_worded_categories(table[column], categories, words))
        elif categories:
            found.append(_plain_categories(table[column], categories, column, words))
        else:
            found.append(Facet.of_numbers(table.numbers(column), words or column))
    return found


def _worded_categories(cells: Sequence[Any], categories: Sequence[str], words: Mapping[str, str]) -> Facet:
    """Returns a facet in the recipe's words and order. A category that it leaves out keeps its own name."""
    word_of = {category_name(value): word for value, word in words.items()}
    positions = category_positions(categories, list(word_of))
    word_of |= {name: name for name, position in zip(categories, positions, strict=True) if position < 0}
    levels = category_positions(cells, list(word_of))
    return Facet(levels, list(word_of.values()), ordered=len(word_of) > 2, cyclic=len(word_of) >= _CYCLE)


def _plain_categories(cells: Sequence[Any], categories: Sequence[str], column: str, words: str | None) -> Facet:
    """Returns a facet whose levels are the categories themselves, in a phrase such as "{} h"."""
    phrase = words if words and "{}" in words else f"{words or column} {{}}"
    ordered = not any(math.isnan(parse_number(name)) for name in categories)
    cyclic = ordered and bool(words) and len(categories) >= _CYCLE
    return Facet(category_positions(cells, categories), categories, phrase, ordered, cyclic)
