"""How a table model did on its test rows, beside a guess that needs no model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.model.table.columns import category
from bikecast.model.table.model import TableModel
from bikecast.training.recipes.examples import Examples
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.recipes.table import Table
from bikecast.training.report.findings import HeldOut


def held_out(recipe: Recipe, rows: Examples, model: TableModel) -> HeldOut:
    target, test = rows.target, rows.test
    names = _names(test.table, recipe.report.name_rows_by)
    days = _names(test.table, (recipe.report.day,)) if recipe.report.day else names
    expected = target.expected(model.outputs(test.inputs))
    found = HeldOut(target.column, days, test.targets[:, 0], expected[:, 0], point_names=names)
    if target.classes:
        return replace(found, actual=test.targets.argmax(1), predicted=expected.argmax(1), classes=target.output_names)
    # The network gives no interval, so the report asks whether the training rows' errors hold for the test rows.
    errors = rows.training.targets - target.expected(model.outputs(rows.training.inputs))
    low, high = target.expected(expected + np.quantile(errors, [0.1, 0.9])).T
    return replace(found, low=low, high=high)


def scores(recipe: Recipe, rows: Examples, model: TableModel, last_epoch: NDArray[Any]) -> dict[str, float]:
    """By their names in the manifest. The model's own error is first, and the baseline's second."""
    target, training, test = rows.target, rows.training, rows.test
    usual = training.targets.mean(axis=0, keepdims=True)
    guesses = {
        "": (target.expected(model.outputs(test.inputs)), test),
        "baseline_": (test.table.numbers(recipe.report.baseline)[:, None] if recipe.report.baseline else usual, test),
        "training_": (target.expected(model.outputs(training.inputs)), training),
    }
    if recipe.training.keep != "last":
        guesses["last_epoch_"] = target.expected(last_epoch), test
    figures = {}
    for whose, (guess, part) in guesses.items():
        if target.classes:
            figures[f"{whose}error_rate"] = (guess.argmax(1) != part.targets.argmax(1)).mean()
        else:
            figures[f"{whose}mae"] = np.abs(guess - part.targets).mean()
    if not target.classes:
        figures["rmse"] = np.sqrt(((guesses[""][0] - test.targets) ** 2).mean())
    return {name: float(f"{figure:.5g}") for name, figure in figures.items()}


def _names(table: Table, columns: tuple[str, ...]) -> list[str]:
    if not columns:
        return [f"row {number}" for number in table.row_numbers]
    told = [[_told(column, value) for value in table[column]] for column in columns]
    return [", ".join(parts) for parts in zip(*told, strict=True)]


def _told(column: str, value: Any) -> str:
    text = category(value).removesuffix(" 00:00:00")
    return f"{column} {text}" if text.isdecimal() else text
