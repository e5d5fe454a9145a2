"""Figures from a replay, beside the weekly mean's."""

from typing import Any

import numpy as np

from bikecast.model.scoring import ErrorSums
from bikecast.training.backtest import Replayed


class Errors:
    """Each count's errors in a replay, as origins x hours x series x flows. The first series is the system."""

    def __init__(self, replayed: Replayed) -> None:
        self.sums = ErrorSums.of(replayed)
        has_stations = replayed.actual.shape[2] > 1
        self.system = self.sums[:, :, :1]
        self.finest = self.sums[:, :, 1:] if has_stations else self.system
        """The stations' errors, or without stations the system's. The system alone is the easier task."""

    def scores(self, chosen: Any = ...) -> dict[str, float]:
        """Returns the figures of the finest series, over the origins and hours that `chosen` indexes.

        They are empty if none of the chosen counts is known, or all are 0.
        """
        return self.finest[chosen].sum().figures()

    def by_station(self) -> list[dict[str, float]]:
        """Returns each station's figures."""
        sums = self.sums.sum(axis=(0, 1, 3))
        return [sums[series].figures() for series in np.arange(1, len(sums.trips))]

    def headline(self) -> dict[str, float]:
        """Returns the figures that a version is stored with."""
        system = self.system.sum().figures()
        return self.scores() | {f"system_{name}": system[name] for name in ("wql", "outside_80") if system}
