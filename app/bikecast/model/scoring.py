"""How forecasts compare with counts, beside the weekly mean. Backtests and live scores share these formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray

from bikecast.data.history import Floats, History
from bikecast.model.demand import distribution
from bikecast.model.demand.corrections.plausibility import Plausibility
from bikecast.model.demand.corrections.screening import Screening, known_counts
from bikecast.model.demand.settings import DoubtSettings, ScreeningSettings

DECILES = tuple(level / 10 for level in range(1, 10))
WEEK_HOURS = 168
WEEKLY_MEAN_HOURS = 4 * WEEK_HOURS
WEEKLY_MEAN_DISPERSION = 0.2

_LEAST_EXPOSURE = 0.1

Sums = NDArray[np.float64]


@dataclass(frozen=True)
class Comparison:
    """Forecasts beside their counts, all of one shape: ... x series x flows.

    The first series is the system, and the rest are its stations. Both forecasts are scaled to the part of the hour,
    and of the system, that a count covers.
    """

    actual: Floats
    """NaN where unknown, where the system was shut, or where the count is a typing error."""
    mean: Floats
    dispersion: Floats
    weekly_mean: Floats

    def deciles(self, baseline: bool = False) -> Floats:
        """Returns the forecast's nine deciles, or with `baseline` the weekly mean's, along a new first axis."""
        mean = torch.from_numpy(self.weekly_mean if baseline else self.mean)
        dispersion = torch.full_like(mean, WEEKLY_MEAN_DISPERSION) if baseline else torch.from_numpy(self.dispersion)
        deciles: Floats = distribution.quantiles(mean.flatten(), dispersion.flatten(), DECILES).float().numpy()
        return deciles.reshape(-1, *mean.shape)


@dataclass(frozen=True)
class ErrorSums:
    """The sums that every score is a ratio of. They begin as one entry a count, and add up over any choice of counts.

    For example, `ErrorSums.of(comparison)[:, 1:].sum().figures()` scores the stations of one forecast.
    """

    counts: Sums
    """How many counts are summed. An unknown count adds 0 to every field."""
    trips: Sums
    forecast_trips: Sums
    pinball_loss: Sums
    absolute_error: Sums
    """Of the median."""
    outside_80: Sums
    weekly_mean_trips: Sums
    weekly_mean_pinball_loss: Sums
    weekly_mean_absolute_error: Sums
    weekly_mean_outside_80: Sums

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        """Returns each count's errors, in the comparison's shape."""
        known, trips = ~np.isnan(comparison.actual), np.nan_to_num(comparison.actual)
        own, baseline = comparison.deciles(), comparison.deciles(baseline=True)
        errors = {
            "counts": np.ones_like(trips),
            "trips": trips,
            "forecast_trips": comparison.mean,
            "weekly_mean_trips": comparison.weekly_mean,
        }
        for prefix, deciles in {"": own, "weekly_mean_": baseline}.items():
            low, median, high = deciles[0], deciles[len(DECILES) // 2], deciles[-1]
            errors[f"{prefix}pinball_loss"] = _pinball_loss(trips, deciles)
            errors[f"{prefix}absolute_error"] = np.abs(trips - median)
            errors[f"{prefix}outside_80"] = (trips < low) | (trips > high)
        return cls(**{name: values * known for name, values in errors.items()})

    def map(self, change: Callable[[Sums], Any]) -> Self:
        """Returns these sums with `change` applied to the array of each field."""
        return type(self)(**{field.name: change(getattr(self, field.name)) for field in fields(self)})

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda values: values[index])

    def sum(self, axis: int | tuple[int, ...] | None = None) -> Self:
        """Adds up along `axis`, or over everything."""
        return self.map(lambda values: values.sum(axis=axis, dtype=np.float64))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Joins sums along their first axis."""
        return cls(**{field.name: np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(cls)})

    def figures(self) -> dict[str, float]:
        """Returns the losses of sums that are fully added up; nothing if they hold no trip."""
        if not self.trips:
            return {}
        return _rounded(
            wql=self.pinball_loss / self.trips,
            weekly_mean_wql=self.weekly_mean_pinball_loss / self.trips,
            gain=1 - self.pinball_loss / np.maximum(self.weekly_mean_pinball_loss, 1e-9),
            mae=self.absolute_error / self.counts,
            weekly_mean_mae=self.weekly_mean_absolute_error / self.counts,
            outside_80=self.outside_80 / self.counts,
        )

    def calibration(self) -> dict[str, float]:
        """Returns the bias and the coverage of sums that are fully added up; nothing if they hold no trip."""
        if not self.trips:
            return {}
        return _rounded(
            bias=self.forecast_trips / self.trips - 1,
            weekly_mean_bias=self.weekly_mean_trips / self.trips - 1,
            coverage_80=1 - self.outside_80 / self.counts,
            weekly_mean_coverage_80=1 - self.weekly_mean_outside_80 / self.counts,
        )


def weekly_mean(past: History, hours: int, flows: list[int]) -> Floats:
    """Returns the baseline forecast, hours x stations x flows: each hour's mean over the four weeks before.

    `past` holds exactly the WEEKLY_MEAN_HOURS before the forecast. An hour of the week in which nothing was ever
    counted, as in a system's first days, takes the mean of that hour of the day.
    """
    counts, exposure = _scored_counts(past, flows)

    def mean_by(period: int) -> tuple[Floats, NDArray[np.bool_]]:
        trips, exposed = (values.reshape(-1, period, *values.shape[1:]).sum(axis=0) for values in (counts, exposure))
        ahead = np.arange(hours) % period
        means = cast(Floats, trips / np.maximum(exposed, _LEAST_EXPOSURE))
        return means[ahead], exposed.any(axis=(1, 2), keepdims=True)[ahead]

    by_week, was_counted = mean_by(WEEK_HOURS)
    by_day, _ = mean_by(24)
    return np.where(was_counted, by_week, by_day)


def compare(counted: History, flows: list[int], mean: Floats, dispersion: Floats, baseline: Floats) -> Comparison:
    """Sets one forecast beside the counts of exactly its hours.

    `mean` and `dispersion` are hours x series x flows: the system, then the stations of `counted` if the model has
    any. `baseline` is the `weekly_mean`.
    """
    columns = len(counted.station_ids)
    column_mean = mean[:, -columns:]
    counts, exposure = _scored_counts(counted, flows, np.maximum(column_mean, baseline))
    trips, due = (torch.from_numpy(values.sum(axis=(1, 2))) for values in (counts, column_mean * exposure))
    exposure[Plausibility(DoubtSettings()).shut_hours(trips, due).numpy()] = 0

    def with_system(values: Floats) -> Floats:
        if mean.shape[1] == columns:
            return values
        return np.concatenate([values.sum(axis=1, keepdims=True), values], axis=1)

    actual = np.where(with_system(exposure) > 0, with_system(counts * (exposure > 0)), np.nan)
    return Comparison(actual, with_system(column_mean * exposure), dispersion, with_system(baseline * exposure))


def _scored_counts(history: History, flows: list[int], expected: Floats | None = None) -> tuple[Floats, Floats]:
    """Returns counts and exposure, both 0 where the count is unknown or a typing error.

    One count of 999,999 would outweigh a month of real trips, and make every forecast look alike.
    """
    counts, exposure = known_counts(history, flows)
    screening = Screening(ScreeningSettings())
    if expected is None:
        absurd = screening.absurd_counts(counts, exposure)
    else:
        _, absurd, _ = screening.cap_outliers(counts, torch.from_numpy(expected) * exposure)
    return counts.masked_fill(absurd, 0).numpy(), exposure.masked_fill(absurd, 0).numpy()


def _pinball_loss(trips: Floats, deciles: Floats) -> Floats:
    losses = distribution.pinball(torch.from_numpy(trips).flatten(), torch.from_numpy(deciles).flatten(1), DECILES)
    return np.asarray(losses.numpy().reshape(trips.shape))


def _rounded(**figures: Any) -> dict[str, float]:
    return {name: round(float(value), 4) for name, value in figures.items()}
