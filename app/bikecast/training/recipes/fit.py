"""Trains a recipe's perceptron, and chooses the epoch to keep."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from bikecast.errors import InvalidInputError
from bikecast.model.table.network import Perceptron
from bikecast.training.recipes.recipe import Recipe
from bikecast.training.report.findings import Losses, moving_average

_OPTIMISERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}
_CURVE_POINTS = 250
_VALIDATION_PARTS = 5  # keep = "best" validates on one of this many parts of the training rows
_SMOOTHING_EPOCHS = 11


class ScaledRows(NamedTuple):
    """Rows as the perceptron meets them."""

    inputs: Tensor
    targets: Tensor
    """rows x outputs: scaled numbers, or one-hot classes."""

    def take(self, rows: Tensor) -> ScaledRows:
        return ScaledRows(self.inputs[rows], self.targets[rows])


@dataclass(frozen=True)
class FittedPerceptron:
    kept: Perceptron
    kept_epoch: int
    last: Perceptron
    """The weights of the last epoch, which the report compares with those kept."""
    losses: Losses


class Trainer:
    """Runs one recipe with one seed. The test rows only draw the loss curve: no choice depends on them."""

    def __init__(self, recipe: Recipe, seed: int, progress: Callable[[float], None] | None) -> None:
        self._recipe, self._settings, self._progress = recipe, recipe.training, progress
        self._generator = torch.Generator().manual_seed(seed)
        self._validation_runs = {"last": 0, "best": 1, "cross_validated": self._settings.folds}[self._settings.keep]
        self._epochs_done = 0

    def fit(self, training: ScaledRows, test: ScaledRows) -> FittedPerceptron:
        """Trains on past the epoch that is kept, so that the report can show what more would have done."""
        last_epoch = self._settings.epochs
        curve_step = math.ceil(last_epoch / _CURVE_POINTS)
        steps, training_losses, test_losses = [], [], []
        with _one_thread():
            kept_epoch = self._choose_epoch(training) if self._validation_runs else last_epoch
            for epoch, perceptron in self._epochs(training):
                if epoch == kept_epoch:
                    kept = copy.deepcopy(perceptron)
                if epoch in (1, kept_epoch, last_epoch) or epoch % curve_step == 0:
                    steps.append(epoch)
                    training_losses.append(self._loss(perceptron, training).item())
                    test_losses.append(self._loss(perceptron, test).item())
                    self._check_finite(training_losses[-1] + test_losses[-1])
        losses = Losses(steps, training_losses, test_losses, kept=kept_epoch if self._validation_runs else None)
        return FittedPerceptron(kept, kept_epoch, perceptron, losses)

    def _epochs(self, rows: ScaledRows) -> Iterator[tuple[int, Perceptron]]:
        """Trains a new perceptron, and yields it after each epoch, counted from 1."""
        settings, perceptron = self._settings, self._new_perceptron(rows)
        optimiser = _OPTIMISERS[settings.optimiser](perceptron.parameters(), lr=settings.learning_rate)
        for epoch in range(1, settings.epochs + 1):
            for batch in self._batches(rows):
                perceptron.zero_grad()
                self._loss(perceptron, batch).backward()
                optimiser.step()
            self._epochs_done += 1
            if self._progress:
                self._progress(self._epochs_done / (settings.epochs * (1 + self._validation_runs)))
            yield epoch, perceptron

    def _new_perceptron(self, rows: ScaledRows) -> Perceptron:
        network = self._recipe.network
        perceptron = Perceptron([rows.inputs.shape[1], *network.hidden, rows.targets.shape[1]], network.activation)
        layers = [module for module in perceptron.modules() if isinstance(module, nn.Linear)]
        for layer in layers:
            bound = layer.in_features**-0.5  # as nn.Linear starts, but from the seed
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=self._generator)
        with torch.no_grad():
            # An input that is always 0 is never trained, and must not keep a random weight.
            layers[0].weight.mul_(rows.inputs.any(dim=0))
        return perceptron

    def _batches(self, rows: ScaledRows) -> Iterator[ScaledRows]:
        count = len(rows.inputs)
        size = count if self._settings.batch_size == "all" else min(self._settings.batch_size, count)
        if self._settings.shuffle and size < count:
            rows = rows.take(torch.randperm(count, generator=self._generator))
        return map(ScaledRows, rows.inputs.split(size), rows.targets.split(size), strict=True)

    def _loss(self, perceptron: Perceptron, rows: ScaledRows, reduction: str = "mean") -> Tensor:
        """Returns the squared error, or for classes the cross-entropy."""
        outputs = perceptron(rows.inputs)
        if not self._recipe.target.classes:
            return mse_loss(outputs, rows.targets, reduction=reduction)
        logits = outputs.sigmoid() if self._recipe.network.squash_outputs else outputs
        return cross_entropy(logits, rows.targets, reduction=reduction)

    def _choose_epoch(self, rows: ScaledRows) -> int:
        """Returns the epoch to keep, by the error on training rows set aside: each fold, or one random fifth."""
        count, cross_validates = len(rows.inputs), self._validation_runs > 1
        parts = self._validation_runs if cross_validates else _VALIDATION_PARTS
        if count < parts:
            raise InvalidInputError(f"{count} training rows are too few for {parts} folds")
        folds = torch.randperm(count, generator=self._generator).tensor_split(parts)[: self._validation_runs]
        means, deviations = np.mean([self._validation_errors(rows, fold) for fold in folds], axis=0)
        errors = moving_average(means, _SMOOTHING_EPOCHS)
        best = int(errors.argmin())
        if cross_validates:
            return best + 1
        # One fold cannot tell apart epochs within a standard error of the best, and the earliest has overfitted least.
        standard_error = deviations[best] / math.sqrt(len(folds[0]))
        earliest = int((errors <= errors[best] + standard_error).argmax()) + 1
        if self._settings.batch_size == "all":
            return earliest
        # With the fifth back in, the same number of steps takes fewer epochs.
        return math.ceil(earliest * (1 - 1 / _VALIDATION_PARTS))

    def _validation_errors(self, rows: ScaledRows, fold: Tensor) -> NDArray[np.float64]:
        """Trains without `fold`, and returns 2 x epochs: the mean and the deviation of the errors on it.

        A row's error is absolute, or for classes its cross-entropy.
        """
        in_fold = torch.isin(torch.arange(len(rows.inputs)), fold)
        validation, means, deviations = rows.take(in_fold), [], []
        for _, perceptron in self._epochs(rows.take(~in_fold)):
            losses = self._loss(perceptron, validation, reduction="none").detach().double()
            errors = losses if self._recipe.target.classes else losses.sqrt()
            means.append(errors.mean().item())
            deviations.append(errors.std(correction=0).item())
            self._check_finite(means[-1])
        return np.array([means, deviations])

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise InvalidInputError(
                f"the training diverged; lower learning_rate (now {self._settings.learning_rate:g}), "
                "or standardise the inputs and the target"
            )


@contextmanager
def _one_thread() -> Iterator[None]:
    """Trains on one thread, which is faster at this size and gives a seed the same sums on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
