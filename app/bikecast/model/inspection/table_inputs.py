"""What a table model's rows are like, from the summaries that a version keeps in place of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.model.table.model import TableModel
from bikecast.model.table.request import Row

_DRAWN_ROWS = 1_000


def describe_inputs(model: TableModel) -> dict[str, Any]:
    """Returns what a form for one row needs beside the columns' categories and ranges."""
    return {
        "typical_row": typical_row(model),
        "whole_numbers": whole_numbers(model),
        "words": model.manifest.get("words", {}),
        "units": model.manifest.get("units", {}),
    }


def typical_row(model: TableModel) -> Row:
    """Returns the training rows' mean of each number, and their commonest of each category."""
    columns, means, whole = model.columns, _means(model), whole_numbers(model)
    row: Row = {}
    for column, (low, high) in columns.ranges.items():
        mean = float(np.clip(means[columns.spans[column].start], low, high))
        row[column] = round(mean) if column in whole else float(f"{mean:.4g}")
    return row | {column: names[means[columns.spans[column]].argmax()] for column, names in columns.categories.items()}


def find_whole_numbers(model: TableModel, inputs: Floats) -> list[str]:
    """Returns the columns of numbers that hold no fraction in these scaled rows."""
    numbers = model.unscale(inputs)[:, : len(model.columns.ranges)]
    is_whole = (np.abs(numbers - numbers.round()) < 1e-3).all(axis=0) & (np.ptp(numbers, axis=0) > 0.5)
    return [column for column, whole in zip(model.columns.ranges, is_whole, strict=True) if whole]


def whole_numbers(model: TableModel) -> list[str]:
    """Returns the columns of whole numbers. An older version did not note them: its unscaled flags are taken."""
    unchanged = model.manifest["recipe"]["inputs"]["unchanged"]
    flags = [column for column in unchanged if model.columns.ranges[column] == (0, 1)]
    return list(model.manifest["survey"].get("whole_numbers", flags))


def drawn_inputs(model: TableModel) -> Floats:
    """Returns scaled rows to watch neurons on: numbers from all over their ranges, categories by their frequency."""
    random, columns, means, whole = np.random.default_rng(0), model.columns, _means(model), whole_numbers(model)
    cells: dict[str, Any] = {}
    for column, (low, high) in columns.ranges.items():
        numbers = random.uniform(low, high, _DRAWN_ROWS)
        cells[column] = numbers.round() if column in whole else numbers
    for column, names in columns.categories.items():
        frequencies = means[columns.spans[column]].clip(1e-9)
        cells[column] = random.choice(names, _DRAWN_ROWS, p=frequencies / frequencies.sum())
    return model.inputs([dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)])


def _means(model: TableModel) -> NDArray[np.float64]:
    return model.unscale(np.array(model.manifest["survey"]["mean_inputs"]))
