"""How far apart places are, as the crow flies, and which are worth offering to each other as partners."""

from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bikecast.dispatch.walk import Integers

Weights = NDArray[np.float64]

_EARTH_RADIUS_KM = 6371.0
_LOTS = (0.5, 0.3, 0.1, 0.03, 0.01)  # as parts of all places
_FROM_ANYWHERE = 2
_ALL_PAIRS = 10_000  # up to here every pair is offered to the solver
_PLACES_AT_ONCE = 64
_JITTER_KM = 0.01  # so that places at one spot do not all choose the same partners


class Roads:
    """`positions` is places x (latitude, longitude), NaN where unknown."""

    def __init__(self, positions: NDArray[np.float64]) -> None:
        self.placed = ~np.isnan(positions.sum(axis=1))
        north, east = np.radians(positions.T)
        points = _EARTH_RADIUS_KM * np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        self._random, self._usual_km = np.random.default_rng(0), 0.0
        if self.placed.any():
            points -= np.median(points[self.placed], axis=0)
            self._usual_km = float(np.median(np.linalg.norm(points[self.placed], axis=1)))
        # Scattering the unplaced gives each of them partners of its own.
        points[~self.placed] = self._random.normal(0, 1, ((~self.placed).sum(), 3))
        self._points = points

    @property
    def use(self) -> Literal["used", "partial", "ignored"]:
        return "ignored" if self.placed.sum() < 2 else "used" if self.placed.all() else "partial"

    def km(self, sources: Integers, destinations: Integers) -> NDArray[np.float64]:
        """A place with no position is taken to be a usual distance away, so that it is neither shunned nor favoured."""
        apart = np.linalg.norm(self._points[sources] - self._points[destinations], axis=-1)
        return np.where(self.placed[sources] & self.placed[destinations], apart, self._usual_km)

    def partners(self, giving: Weights, taking: Weights) -> Integers:
        """pairs x (source, destination), among the places that have a weight. Heavy ones get more partners."""
        sources, destinations = np.flatnonzero(giving), np.flatnonzero(taking)
        if len(sources) * len(destinations) <= _ALL_PAIRS:
            return np.stack(np.meshgrid(sources, destinations), axis=-1).reshape(-1, 2)
        return np.vstack([self._drawn(sources, taking), self._drawn(destinations, giving)[:, ::-1]])

    def _drawn(self, places: Integers, weights: Weights) -> Integers:
        """For each place, the nearest in each of a few random lots, and some from anywhere: a district may be short."""
        sizes = np.ceil(np.multiply(_LOTS, np.count_nonzero(weights))).astype(np.int64)
        cuts, near = sizes.cumsum().tolist(), []
        pool = self._random.choice(len(weights), 4 * len(weights), p=weights / weights.sum())
        points = self._random.normal(self._points, _JITTER_KM).astype(np.float32)
        for block in np.array_split(places, 1 + len(places) // _PLACES_AT_ONCE):
            drawn = self._random.choice(pool, cuts[-1])
            apart = points[block] @ (-2 * points[drawn].T) + np.square(points[drawn]).sum(axis=1)
            nearest = [first + apart[:, first:end].argmin(axis=1) for first, end in pairwise([0, *cuts])]
            near.append(drawn[np.stack(nearest, axis=1)])
        found = np.hstack([np.vstack(near), self._random.choice(pool, (len(places), _FROM_ANYWHERE))])
        return np.stack([places.repeat(found.shape[1]), found.ravel()], axis=1)
