"""How far apart places are, as the crow flies, and which are worth offering to each other as partners."""

from itertools import pairwise
from typing import Literal

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.data.geography import points_in_space

_LOTS = (0.5, 0.3, 0.1, 0.03, 0.01)  # as parts of all places
_FROM_ANYWHERE = 2  # a whole district may be short of bikes
_ALL_PAIRS = 10_000  # up to here every pair is offered to the solver
_PLACES_AT_ONCE = 64
_JITTER_KM = 0.01  # so that places at one spot do not all choose the same partners


class Distances:
    """Straight-line distances. `positions` is places x (latitude, longitude), NaN where unknown."""

    def __init__(self, positions: Reals) -> None:
        self.placed = ~np.isnan(positions.sum(axis=1))
        points = points_in_space(positions)
        self._random, self._usual_km = np.random.default_rng(0), 0.0
        if self.placed.any():
            points -= np.median(points[self.placed], axis=0)
            self._usual_km = float(np.median(np.linalg.norm(points[self.placed], axis=1)))
        # Scattering the unplaced gives each of them partners of its own.
        points[~self.placed] = self._random.normal(0, 1, ((~self.placed).sum(), 3))
        self._points = points

    @property
    def coverage(self) -> Literal["used", "partial", "ignored"]:
        """Whether all, some or none of the places have positions."""
        return "ignored" if self.placed.sum() < 2 else "used" if self.placed.all() else "partial"

    def km(self, sources: Integers, destinations: Integers) -> Reals:
        """Returns each pair's distance. A place with no position is a usual distance from all others."""
        apart = np.linalg.norm(self._points[sources] - self._points[destinations], axis=-1)
        return np.where(self.placed[sources] & self.placed[destinations], apart, self._usual_km)

    def partners(self, giving: Reals, taking: Reals) -> Integers:
        """Returns pairs x (source, destination) of the places that have a weight. Heavy ones get more partners."""
        sources, destinations = np.flatnonzero(giving), np.flatnonzero(taking)
        if len(sources) * len(destinations) <= _ALL_PAIRS:
            return np.stack(np.meshgrid(sources, destinations), axis=-1).reshape(-1, 2)
        return np.vstack([self._drawn(sources, taking), self._drawn(destinations, giving)[:, ::-1]])

    def _drawn(self, places: Integers, weights: Reals) -> Integers:
        """Pairs each place with the nearest in each of a few random lots, and with some from anywhere."""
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
