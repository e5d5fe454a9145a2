"""Figures from a replay, beside the weekly mean's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bikecast.model.demand.distribution import pinball
from bikecast.model.scoring import DECILES
from bikecast.training.backtest import Replayed


class Errors:
    """Each count's errors, to be summed over any choice of them."""

    def __init__(self, replayed: Replayed) -> None:
        self.known, self.trips = ~np.isnan(replayed.actual), np.nan_to_num(replayed.actual)
        own, baseline = replayed.deciles(), replayed.deciles(baseline=True)
        self.low, self.median, self.high = own[0].copy(), own[4].copy(), own[-1].copy()
        self.absolute, self.baseline_absolute = np.abs(self.trips - self.median), np.abs(self.trips - baseline[4])
        self.pinball, self.baseline_pinball = self._pinball(own), self._pinball(baseline)
        self.outside = (self.trips < self.low) | (self.trips > self.high)
        # With a station model, the headline is the stations': the system alone is the easier task.
        series = np.arange(self.trips.shape[2])[:, None]
        self.system, self.finest = series == 0, series >= min(len(series) - 1, 1)

    def scores(self, chosen: NDArray[np.bool_] | None = None) -> dict[str, float]:
        """Empty if none of the chosen counts is known, or all are 0."""
        return self._summed(self.known & (self.finest if chosen is None else chosen))

    def of_series(self, series: int) -> dict[str, float]:
        origin, hour, flow = np.nonzero(self.known[:, :, series])
        return self._summed((origin, hour, series, flow))

    def headline(self) -> dict[str, float]:
        system = self.scores(self.system)
        return self.scores() | {f"system_{name}": system[name] for name in ("wql", "outside_80") if system}

    def _summed(self, cells: Any) -> dict[str, float]:
        if not (trips := self.trips[cells].sum(dtype=float)):
            return {}
        loss, baseline = (values[cells].sum(dtype=float) for values in (self.pinball, self.baseline_pinball))
        figures = {
            "wql": loss / trips,
            "weekly_mean_wql": baseline / trips,
            "gain": 1 - loss / max(baseline, 1e-9),
            "mae": self.absolute[cells].mean(dtype=float),
            "weekly_mean_mae": self.baseline_absolute[cells].mean(dtype=float),
            "outside_80": self.outside[cells].mean(dtype=float),
        }
        return {name: round(float(value), 4) for name, value in figures.items()}

    def _pinball(self, deciles: NDArray[Any]) -> NDArray[Any]:
        losses = pinball(torch.from_numpy(self.trips).flatten(), torch.from_numpy(deciles).flatten(1), DECILES)
        return np.asarray(losses.numpy().reshape(self.trips.shape))
