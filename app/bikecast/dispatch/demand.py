"""The trips that riders want to make, in the form that the stock's random walk takes."""

from typing import NamedTuple, Self

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.data.history import Floats
from bikecast.errors import TooLargeError

MAX_WORK = 5_000_000_000  # steps x stock levels, which take some seconds: two weeks for 3,000 busy stations


class Demand(NamedTuple):
    """Arrays are stations x periods."""

    trips: Reals
    dispersion: Reals
    return_chance: Reals

    @classmethod
    def of(cls, mean: Floats, dispersion: Floats) -> Self:
        """Converts a forecast's periods x stations x (departures, arrivals)."""
        flows = np.maximum(mean, 1e-9, dtype=np.float64)
        trips = flows[..., 0] + flows[..., 1]
        shared = (dispersion[..., 0] * flows[..., 0] + dispersion[..., 1] * flows[..., 1]) / trips
        return cls(*(np.ascontiguousarray(values.T) for values in (trips, shared, flows[..., 1] / trips)))

    def at(self, stations: Integers) -> Demand:
        return Demand(*(values[stations] for values in self))

    def during(self, first: int, end: int) -> Demand:
        return Demand(*(np.ascontiguousarray(values[:, first:end]) for values in self))

    def most_trips(self) -> Reals:
        """Returns a number of trips that each period is all but sure to stay under."""
        excess = self.trips * self.dispersion
        most: Reals = self.trips + 6 * np.sqrt(self.trips * (1 + excess)) + 6 * excess + 6
        return most

    def check_work(self, docks: Integers) -> None:
        if self.most_trips().sum(axis=1) @ (docks + 1) > MAX_WORK:
            raise TooLargeError("too many trips and docks to follow over so many hours; ask for fewer hours", "hours")
