"""The words in which a table model's neurons are labelled: its columns' own, or those of the recipe's [words]."""

import numpy as np

from bikecast.model.inspection.labels import Facet
from bikecast.model.table.columns import Columns, category, number, positions
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.recipes.table import Table

_CYCLE = 7  # this many levels or more, with words of their own, are weekdays, months or hours: the last meets the first


def facets(recipe: Recipe, columns: Columns, table: Table) -> list[Facet]:
    found = []
    for column in columns.used:
        words, categories = recipe.words.get(column), columns.categories.get(column)
        if isinstance(words, dict):
            named = {category(value): word for value, word in words.items()}
            named |= {name: name for name in categories or () if positions([name], list(named))[0] < 0}
            levels, cyclic = positions(table[column], list(named)), len(named) >= _CYCLE
            found.append(Facet(levels, list(named.values()), ordered=len(named) > 2, cyclic=cyclic))
        elif categories:
            phrase = words if words and "{}" in words else f"{words or column} {{}}"
            ordered = not np.isnan(list(map(number, categories))).any()
            cyclic = ordered and bool(words) and len(categories) >= _CYCLE
            found.append(Facet(positions(table[column], categories), categories, phrase, ordered, cyclic))
        else:
            found.append(Facet.of_numbers(table.numbers(column), words or column))
    return found
