"""Running a recipe's epochs, and choosing the one to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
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
                    curves.append([descent.loss(*training), descent.loss(*test)])
                    self._check(sum(curves[-1]))
            last_outputs = descent.outputs(test[0])
            descent.parameters.copy_(parameters)
        on_training, on_test = zip(*curves, strict=True)
        losses = Losses(steps, on_training, on_test, kept=kept if self._folds else None)
        return Fit(descent.network(), kept, losses, last_outputs)

    def _chosen_epoch(self, rows: Rows) -> int:
        """By the smoothed error on training rows that are set aside: each fold in turn, or one random fifth."""
        size, parts = len(rows[0]), self._folds if self._folds > 1 else _PARTS
        if size < parts:
            raise InvalidInputError(f"{size} training rows are too few for {parts} folds")
        folds = torch.randperm(size, generator=self._generator).tensor_split(parts)[: self._folds]
        means, deviations = np.mean([self._validated(*_apart(rows, fold)) for fold in folds], axis=0)
        errors = smoothed(means, _SMOOTHING_EPOCHS)
        best = int(errors.argmin())
        if self._folds > 1:
            return best + 1
        # One fold cannot tell apart epochs within a standard error of the best, and the earliest has overfitted least.
        earliest = int((errors <= errors[best] + deviations[best] / math.sqrt(len(folds[0]))).argmax()) + 1
        # With the fifth back in, the same number of steps takes fewer epochs.
        return earliest if self._plan.batch_size == "all" else math.ceil(earliest * (1 - 1 / _PARTS))

    def _validated(self, training: Rows, validation: Rows) -> NDArray[np.float64]:
        """For each epoch, the mean and the deviation of the validation rows' errors."""
        descent, found = Descent(self._recipe, *training, self._generator), []
        for _ in range(self._plan.epochs):
            self._run_epoch(descent)
            errors = descent.errors(*validation).numpy()
            self._check(float(errors.max()))
            found.append((errors.mean(dtype=float), errors.std(dtype=float)))
        return np.array(found).T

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
