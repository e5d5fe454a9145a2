"""What a training hands to its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Held-out loss counts as overfitting once it has risen this much from its lowest, or is this many times the training's.
RISE_LIMIT = 1.2
GAP_LIMIT = 4.0

_SCORE_WORDS = {
    "mae": "Mean absolute error",
    "weekly_mean_mae": "Error of the weekly mean",
    "baseline_mae": "Error of guessing {baseline}",
    "last_epoch_mae": "Error at the last epoch",
    "training_mae": "Error on its training rows",
    "rmse": "Root mean squared error",
    "wql": "Quantile loss",
    "weekly_mean_wql": "Quantile loss of the weekly mean",
    "system_wql": "Quantile loss of the system's total",
}
_PERCENTAGE_WORDS = {
    "gain": "Gain over the weekly mean",
    "outside_80": "Outside the 80% interval",
    "system_outside_80": "System's total outside its interval",
    "error_rate": "Wrong",
    "baseline_error_rate": "Wrong by guessing the commonest class",
    "last_epoch_error_rate": "Wrong at the last epoch",
    "training_error_rate": "Wrong on its training rows",
}


def format_number(value: float) -> str:
    """Returns three significant digits, or a whole number if it has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def moving_average(values: Sequence[float] | NDArray[Any], window: int) -> NDArray[np.float64]:
    """Returns the centred moving average over an odd `window`."""
    return np.convolve(np.pad(values, window // 2, mode="edge"), np.ones(window) / window, mode="valid")


@dataclass(frozen=True)
class Losses:
    """The same loss on the rows that were learned from and on rows that were not, at some `steps` of the training."""

    steps: Sequence[int]
    training: Sequence[float]
    held_out: Sequence[float]
    unit: str = "epoch"
    kept: int | None = None
    """The step whose weights were stored, if it is not the last."""
    floor: float = 0.0
    """What a perfect model would score, for a loss such as a likelihood that does not reach 0."""

    def overfitting(self) -> str | None:
        """Returns a warning if the stored weights do much worse on unseen rows than earlier, or than on seen ones."""
        kept = -1 if self.kept is None else int(np.abs(np.subtract(self.steps, self.kept)).argmin())
        window = 1 + len(self.steps) // 50 * 2  # one lucky step is not a best that the model fell from
        training = moving_average(self.training, window) - self.floor
        held_out = moving_average(self.held_out, window) - self.floor
        best = int(held_out.argmin())
        if held_out[kept] > RISE_LIMIT * held_out[best] > 0 and training[kept] < training[best]:
            return (
                f"This model overfits. It did best on held-out rows at {self.unit} {self.steps[best]:,}; since then its"
                f" loss there has risen by {held_out[kept] / held_out[best] - 1:.0%} while it kept improving on the"
                " training rows. Train for less long, or on more data."
            )
        if held_out[kept] > GAP_LIMIT * training[kept] > 0 and held_out[kept] > held_out[0] / 10:
            return (
                f"This model overfits. Its loss on held-out rows is {held_out[kept] / training[kept]:,.1f} times that"
                " on the training rows: what it learned does not carry over. It needs more data or better inputs."
            )
        return None


@dataclass(frozen=True)
class HeldOut:
    """Predictions for hours or rows that the model had not learned from, in order. NaN is an unknown actual."""

    quantity: str
    """What is predicted, such as "departures an hour"."""
    days: Sequence[str]
    """For each point its day, or its row's name. Points with the same one are judged together."""
    actual: NDArray[Any]
    predicted: NDArray[Any]
    low: NDArray[Any] | None = None
    high: NDArray[Any] | None = None
    interval: float = 0.8
    """The share of actuals that `low` to `high` is meant to hold."""
    classes: Sequence[str] = ()
    """For a classifier: `actual` and `predicted` are positions in this."""
    point_names: Sequence[str] = ()
    """What to call each point, such as its time. Default: its day."""


@dataclass(frozen=True)
class Findings:
    """Everything that one report shows."""

    title: str
    facts: Mapping[str, str]
    """Shown under the title, such as {"Data": "2011-01-01 to 2012-12-31", "Seed": "0"}."""
    scores: Mapping[str, float]
    """By their names in the manifest."""
    losses: Losses
    held_out: HeldOut
    warnings: Sequence[str] = field(default_factory=tuple)
    baseline: str = "the training mean"
    """The guess that `baseline_mae` is the error of."""

    def worded_scores(self) -> dict[str, str]:
        """Returns each score as text, under its name in plain words."""
        worded = {}
        for name, score in self.scores.items():
            if name in _PERCENTAGE_WORDS:
                worded[_PERCENTAGE_WORDS[name]] = f"{score:.1%}"
            else:
                worded[_SCORE_WORDS.get(name, name).format(baseline=self.baseline)] = format_number(score)
        return worded

    def all_warnings(self) -> list[str]:
        """Returns the warnings, with that of overfitting first."""
        overfitting = self.losses.overfitting()
        return [overfitting, *self.warnings] if overfitting else list(self.warnings)
