"""How a table model did on its test rows, beside a guess that needs no model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.model.table.columns import category_name
from bikecast.model.table.model import TableModel
from bikecast.training.recipes.examples import RecipeExamples, Subset
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.recipes.table import RecipeTable
from bikecast.training.report.findings import HeldOut


def held_out(recipe: Recipe, examples: RecipeExamples, model: TableModel) -> HeldOut:
    """Returns the predictions for the test rows, as the report draws them."""
    target, training, test = examples.target, examples.training, examples.test
    names = _row_names(test.table, recipe.report.name_rows_by)
    days = _row_names(test.table, (recipe.report.day,)) if recipe.report.day else names
    expected = model.expected(test.inputs)
    found = HeldOut(target.column, days, test.targets[:, 0], expected[:, 0], point_names=names)
    if target.classes:
        return replace(found, actual=test.targets.argmax(1), predicted=expected.argmax(1), classes=target.output_names)
    # The network gives no interval, so the report asks whether the training rows' residuals hold for the test rows.
    residuals = training.targets - model.expected(training.inputs)
    low, high = (target.expected(expected + shift)[:, 0] for shift in np.quantile(residuals, [0.1, 0.9]))
    return replace(found, low=low, high=high)


def scores(
    recipe: Recipe, examples: RecipeExamples, model: TableModel, last_epoch: TableModel | None
) -> dict[str, float]:
    """Returns the errors by their names in the manifest. `last_epoch` is given if an earlier epoch may be kept."""
    training, test = examples.training, examples.test

    def error(guess: NDArray[Any], rows: Subset) -> float:
        if examples.target.classes:
            return float((guess.argmax(1) != rows.targets.argmax(1)).mean())
        return float(np.abs(guess - rows.targets).mean())

    if recipe.report.baseline:
        plain_guess = test.table.numbers(recipe.report.baseline)[:, None]
    else:
        plain_guess = training.targets.mean(axis=0, keepdims=True)
    name, expected = error_name(examples), model.expected(test.inputs)
    figures = {
        name: error(expected, test),
        f"baseline_{name}": error(plain_guess, test),
        f"training_{name}": error(model.expected(training.inputs), training),
    }
    if last_epoch:
        figures[f"last_epoch_{name}"] = error(last_epoch.expected(test.inputs), test)
    if not examples.target.classes:
        figures["rmse"] = np.sqrt(np.mean((expected - test.targets) ** 2))
    return {name: float(f"{figure:.5g}") for name, figure in figures.items()}


def baseline_warnings(examples: RecipeExamples, figures: dict[str, float]) -> list[str]:
    """Returns a warning if the model loses to the plain guess."""
    own, baseline = figures[error_name(examples)], figures[f"baseline_{error_name(examples)}"]
    if own <= baseline:
        return []
    return [f"A plain guess does better on the test rows: its error is {baseline:.3g}, and the model's {own:.3g}."]


def error_name(examples: RecipeExamples) -> str:
    return "error_rate" if examples.target.classes else "mae"


def _row_names(table: RecipeTable, columns: tuple[str, ...]) -> list[str]:
    if not columns:
        return [f"row {number}" for number in table.row_numbers]
    words_by_column = [[_cell_in_words(column, value) for value in table[column]] for column in columns]
    return [", ".join(words) for words in zip(*words_by_column, strict=True)]


def _cell_in_words(column: str, value: Any) -> str:
    """Returns a cell's text. A bare number gets its column's name, as in "hr 7"."""
    text = category_name(value).removesuffix(" 00:00:00")
    return f"{column} {text}" if text.isdecimal() else text
