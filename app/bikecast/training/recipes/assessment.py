"""How a table model did on its test rows, beside a guess that needs no model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.model.table.columns import category
from bikecast.model.table.model import TableModel
from bikecast.training.recipes.examples import Examples, Table
from bikecast.training.recipes.recipe import Recipe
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


def scores(recipe: Recipe, rows: Examples, found: HeldOut, last_epoch: NDArray[Any]) -> dict[str, float]:
    """By their names in the manifest. The model's own error is first, and the baseline's second."""
    usual = rows.training.targets.mean(axis=0)
    if found.classes:
        guesses = {"": found.predicted, "baseline_": usual.argmax(), "last_epoch_": last_epoch.argmax(1)}
        figures = {f"{whose}error_rate": (guess != found.actual).mean() for whose, guess in guesses.items()}
    else:
        baseline = rows.test.table.numbers(recipe.report.baseline) if recipe.report.baseline else usual[0]
        guesses = {"": found.predicted, "baseline_": baseline, "last_epoch_": rows.target.expected(last_epoch)[:, 0]}
        figures = {f"{whose}mae": np.abs(guess - found.actual).mean() for whose, guess in guesses.items()}
        figures["rmse"] = np.sqrt(((found.predicted - found.actual) ** 2).mean())
    wanted = (name for name in figures if recipe.training.keep != "last" or not name.startswith("last_epoch_"))
    return {name: float(f"{figures[name]:.5g}") for name in wanted}


def worded(recipe: Recipe, figures: dict[str, float]) -> dict[str, float]:
    baseline = recipe.report.baseline or "the training mean"
    words = {
        "mae": "Mean absolute error",
        "baseline_mae": f"Error of guessing {baseline}",
        "last_epoch_mae": "Error at the last epoch",
        "rmse": "Root mean squared error",
        "error_rate": "Share wrong",
        "baseline_error_rate": "Share wrong by guessing the commonest class",
        "last_epoch_error_rate": "Share wrong at the last epoch",
    }
    return {words[name]: figure for name, figure in figures.items()}


def _names(table: Table, columns: tuple[str, ...]) -> list[str]:
    if not columns:
        return [f"row {number}" for number in table.row_numbers]
    told = [[_told(column, value) for value in table[column]] for column in columns]
    return [", ".join(parts) for parts in zip(*told, strict=True)]


def _told(column: str, value: Any) -> str:
    text = category(value).removesuffix(" 00:00:00")
    return f"{column} {text}" if text.isdecimal() else text
