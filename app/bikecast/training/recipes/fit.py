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
from bikecast.training.report.findings import Losses

Rows = tuple[Tensor, Tensor]
"""Inputs and targets."""

_CURVE_POINTS = 250
_VALIDATION_SHARE = 0.2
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
        self._epochs_due = self._plan.epochs * (1 + self._plan.folds * (self._plan.keep == "cross_validated"))

    def fit(self, training: Rows, test: Rows) -> Fit:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # faster at this size, and the same seed gives the same sums on any number of cores
        try:
            return self._fit(training, test)
        finally:
            torch.set_num_threads(threads)

    def _fit(self, training: Rows, test: Rows) -> Fit:
        epochs, validation = self._plan.epochs, None
        if self._plan.keep == "cross_validated":
            epochs = self._cross_validated_epochs(training)
        elif self._plan.keep == "best":
            training, validation = _apart(training, self._validation_rows(*training))
        steps, curves = [], []
        best_loss, best_epoch = math.inf, epochs
        with torch.inference_mode():
            descent = Descent(self._recipe, *training, self._generator)
            best_parameters = descent.parameters
            for epoch in range(1, epochs + 1):
                self._run_epoch(descent)
                if validation and (loss := descent.loss(descent.outputs(validation[0]), validation[1])) < best_loss:
                    best_loss, best_epoch, best_parameters = loss, epoch, descent.parameters.clone()
                if epoch in (1, epochs) or epoch % math.ceil(epochs / _CURVE_POINTS) == 0:
                    steps.append(epoch)
                    curves.append([descent.loss(descent.outputs(rows), wanted) for rows, wanted in (training, test)])
                    self._check(curves[-1][0])
            last_outputs = descent.outputs(test[0])
            descent.parameters.copy_(best_parameters)
        if self._progress:
            self._progress(1.0)
        on_training, on_test = zip(*curves, strict=True)
        losses = Losses(steps, on_training, on_test, kept=best_epoch if validation else None)
        return Fit(descent.network(), best_epoch, losses, last_outputs)

    def _validation_rows(self, inputs: Tensor, targets: Tensor) -> Tensor:
        order = torch.randperm(len(inputs), generator=self._generator)
        # One row of every category and class stays to be learned from.
        columns = torch.cat([inputs, targets], dim=1)[order]
        spare = torch.ones(len(order), dtype=torch.bool)
        spare[columns.argmax(dim=0)] = False
        if not spare.any():
            raise InvalidInputError(f'{len(inputs)} training rows are too few to validate on; set keep = "last"')
        return order[spare][: math.ceil(len(order) * _VALIDATION_SHARE)]

    @torch.inference_mode()
    def _cross_validated_epochs(self, rows: Rows) -> int:
        """Where the folds' mean absolute error (for classes, their loss), smoothed over epochs, is lowest."""
        if len(rows[0]) < self._plan.folds:
            raise InvalidInputError(f"{len(rows[0])} training rows are too few for {self._plan.folds} folds")
        errors = np.zeros(self._plan.epochs)
        for fold in torch.arange(len(rows[0])).tensor_split(self._plan.folds):
            training, (inputs, targets) = _apart(rows, fold)
            descent = Descent(self._recipe, *training, self._generator)
            for epoch in range(len(errors)):
                self._run_epoch(descent)
                outputs = descent.outputs(inputs)
                if self._recipe.target.classes:
                    errors[epoch] += descent.loss(outputs, targets)
                else:
                    errors[epoch] += float((outputs - targets).abs().mean())
                self._check(errors[epoch])
        padded = np.pad(errors, _SMOOTHING_EPOCHS // 2, mode="edge")
        return int(np.convolve(padded, np.ones(_SMOOTHING_EPOCHS), mode="valid").argmin()) + 1

    def _run_epoch(self, descent: Descent) -> None:
        descent.run_epoch()
        self._epochs_done += 1
        if self._progress:
            self._progress(self._epochs_done / self._epochs_due)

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
