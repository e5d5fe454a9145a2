"""Running a recipe's epochs, and choosing the one to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.errors import InvalidInputError
from bikecast.model.table.network import TableNetwork
from bikecast.training.recipes.descent import Descent
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.report.findings import Losses, smoothed

Rows = tuple[Tensor, Tensor]
"""Inputs and targets."""

_CURVE_POINTS = 250
_PARTS = 5
_SMOOTHING_EPOCHS = 11


@dataclass(frozen=True)
class Fit:
    network: TableNetwork
    epochs: int
    losses: Losses
    last_epoch_test_outputs: Tensor


class Trainer:
    """The test rows only draw the loss curve: no choice depends on them."""

    def __init__(self, recipe: Recipe, seed: int, progress: Callable[[float], None] | None) -> None:
        self._recipe, self._plan, self._progress = recipe, recipe.training, progress
        self._generator = torch.Generator().manual_seed(seed)
        self._epochs_done = 0
        self._folds = {"last": 0, "best": 1, "cross_validated": self._plan.folds}[self._plan.keep]

    def fit(self, training: Rows, test: Rows) -> Fit:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # faster at this size, and the same seed gives the same sums on any number of cores
        try:
            return self._fit(training, test)
        finally:
            torch.set_num_threads(threads)

    def _fit(self, training: Rows, test: Rows) -> Fit:
        """Runs on past the epoch that is kept, so that the report can show what more would have done."""
        epochs, steps, curves = self._plan.epochs, [], []
        with torch.inference_mode():
            kept = self._chosen_epoch(training) if self._folds else epochs
            descent = Descent(self._recipe, *training, self._generator)
            for epoch in range(1, epochs + 1):
                self._run_epoch(descent)
                if epoch == kept:
                    parameters = descent.parameters.clone()
                if epoch in (1, kept, epochs) or epoch % math.ceil(epochs / _CURVE_POINTS) == 0:
                    steps.append(epoch)
                    curves.append([descent.loss(descent.outputs(rows), wanted) for rows, wanted in (training, test)])
                    self._check(sum(curves[-1]))
            last_outputs = descent.outputs(test[0])
            descent.parameters.copy_(parameters)
        on_training, on_test = zip(*curves, strict=True)
        losses = Losses(steps, on_training, on_test, kept=kept if self._folds else None)
        return Fit(descent.network(), kept, losses, last_outputs)

    def _chosen_epoch(self, rows: Rows) -> int:
        """By the mean absolute error (for classes, the loss) on training rows that are set aside, smoothed."""
        size = len(rows[0])
        if size < self._folds:
            raise InvalidInputError(f"{size} training rows are too few for {self._folds} folds")
        # A single fold is the last rows, which stand to the others as the test rows do to the training rows.
        folds = torch.arange(size).tensor_split(self._folds if self._folds > 1 else _PARTS)[-self._folds :]
        errors = np.zeros(self._plan.epochs)
        for fold in folds:
            training, (inputs, targets) = _apart(rows, fold)
            descent = Descent(self._recipe, *training, self._generator)
            for epoch in range(len(errors)):
                self._run_epoch(descent)
                outputs = descent.outputs(inputs)
                if self._recipe.target.classes or self._folds == 1:
                    errors[epoch] += descent.loss(outputs, targets)
                else:
                    errors[epoch] += float((outputs - targets).abs().mean())
                self._check(errors[epoch])
        best = int(smoothed(errors, _SMOOTHING_EPOCHS).argmin()) + 1
        # With the last rows back in, the same number of steps takes fewer epochs.
        return math.ceil(best * (1 - 1 / _PARTS)) if self._folds == 1 and self._plan.batch_size != "all" else best

    def _run_epoch(self, descent: Descent) -> None:
        descent.run_epoch()
        self._epochs_done += 1
        if self._progress:
            self._progress(self._epochs_done / (self._plan.epochs * (1 + self._folds)))

    def _check(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise InvalidInputError(
                f"the training diverged; lower learning_rate (now {self._plan.learning_rate:g}), "
                "or standardise the inputs and the target"
            )


def _apart(rows: Rows, held_out: Tensor) -> tuple[Rows, Rows]:
    kept = torch.ones(len(rows[0]), dtype=torch.bool)
    kept[held_out] = False
    return (rows[0][kept], rows[1][kept]), (rows[0][~kept], rows[1][~kept])
