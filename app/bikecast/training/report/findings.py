"""What a training hands to its report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bikecast.training.report.sections import Section
from bikecast.training.report.wording import format_number

# Held-out loss counts as overfitting once it has risen this much from its lowest, or is this many times the training's.
RISE_LIMIT = 1.2
GAP_LIMIT = 4.0

_WORST_DAYS = 5
_QUIET_DAY = 0.05  # of an average day's counts. It is added to each day's, so that a few hours cannot be the worst day.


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

    def overfitting(self) -> str | None:
        """Returns a warning if the stored weights do much worse on unseen rows than earlier, or than on seen ones."""
        kept = -1 if self.kept is None else int(np.abs(np.subtract(self.steps, self.kept)).argmin())
        window = 1 + len(self.steps) // 50 * 2  # one lucky step is not a best that the model fell from
        training = moving_average(self.training, window)
        held_out = moving_average(self.held_out, window)
        best = int(held_out.argmin())
        # The smoothed curves decide, but the figures are the ones that the chart shows.
        lowest, last = min(self.held_out), self.held_out[kept]
        if held_out[kept] > RISE_LIMIT * held_out[best] > 0 and training[kept] < training[best]:
            return (
                f"This model overfits. It did best on held-out rows at {self.unit}"
                f" {self.steps[int(np.argmin(self.held_out))]:,}; since then its loss there has risen from"
                f" {format_number(lowest)} to {format_number(last)}, while it kept improving on the training rows."
                " Train for less long, or on more data."
            )
        if held_out[kept] > GAP_LIMIT * training[kept] > 0 and held_out[kept] > held_out[0] / 10:
            return (
                f"This model overfits. Its loss on held-out rows is {format_number(last)}, against"
                f" {format_number(self.training[kept])} on the training rows: what it learned does not carry over."
                " It needs more data or better inputs."
            )
        return None


class DayError(NamedTuple):
    """How far off one day was: means over its points that have an actual."""

    name: str
    actual: float
    predicted: float
    error: float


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
    weekly_mean: NDArray[Any] | None = None

    def worst_days(self) -> list[DayError]:
        """Returns the days with the largest mean absolute error, or for classes the most wrong, worst first.

        Days of counts are ranked by that error in proportion to the smaller of the two totals. Four times too low is
        then as bad as four times too high, and busy days do not fill the list.
        """
        known = ~np.isnan(self.actual)
        actual, predicted = self.actual[known], self.predicted[known]
        errors = actual != predicted if self.classes else np.abs(actual - predicted)
        points = pd.DataFrame({"actual": actual, "predicted": predicted, "error": errors}, dtype=float)
        by_day = points.groupby(np.array(self.days, str)[known])
        means, totals = by_day.mean(), by_day.sum()
        rank = means.error
        if not self.classes and len(means) < len(points) and actual.any() and (actual == np.abs(actual).round()).all():
            smaller = totals[["actual", "predicted"]].min(axis=1).clip(lower=0)
            rank = totals.error / (smaller + _QUIET_DAY * totals.actual.mean())
        worst = means.loc[rank.nlargest(min(_WORST_DAYS, math.ceil(len(means) / 4))).index]
        return [DayError(str(name), *day) for name, day in worst.iterrows() if day["error"]]

    def coverage(self) -> dict[str, float] | None:
        """Returns the fractions of actuals below, inside and above the interval."""
        known = ~np.isnan(self.actual)
        if self.low is None or self.high is None or not known.any():
            return None
        below, above = (self.actual < self.low)[known].mean(), (self.actual > self.high)[known].mean()
        return {"below": below, "inside": 1 - below - above, "above": above}


@dataclass(frozen=True)
class Findings:
    """Everything that one report shows."""

    title: str
    facts: Mapping[str, str]
    """Shown under the title, such as {"Data": "2011-01-01 to 2012-12-31", "Seed": "0"}."""
    losses: Losses
    warnings: Sequence[str] = field(default_factory=tuple)
    whose_scores: str = ""
    """Which model was scored, and on what."""
    sections: Sequence[Section] = ()

    def all_warnings(self) -> list[str]:
        """Returns the warnings, with that of overfitting first."""
        overfitting = self.losses.overfitting()
        return [overfitting, *self.warnings] if overfitting else list(self.warnings)
