"""How far apart places are, as the crow flies, and which are near enough to trade bikes."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.dispatch.walk import Integers

_EARTH_RADIUS_KM = 6371.0
_LOTS = (0.3, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005)  # as parts of all places
_NEVER = np.float32(1e12)
_ALL_PAIRS = 10_000  # up to here every pair is offered to the solver
_PLACES_AT_ONCE = 64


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

    def near_pairs(self, asked: Floats, offered: Floats) -> tuple[Integers, Integers]:
        """For each place, a few near ones that offer more for a bike than it asks, or ask less than it offers."""
        sources, destinations = np.flatnonzero(asked < offered.max()), np.flatnonzero(offered > asked.min())
        if len(sources) * len(destinations) <= _ALL_PAIRS:
            rows, columns = np.nonzero(asked[sources, None] < offered[destinations])
            return sources[rows], destinations[columns]
        giving = self._nearest(sources, destinations, asked, offered)
        taking = self._nearest(destinations, sources, -offered, -asked)[::-1]
        return np.divmod(np.unique(np.dot([len(asked), 1], np.hstack([giving, taking]))), len(asked))

    def _nearest(self, places: Integers, others: Integers, low: Floats, high: Floats) -> Integers:
        """2 x pairs: the nearest that would trade in each of a few random lots. Small lots give the far partners."""
        sizes = np.ceil(np.multiply(_LOTS, len(others))).astype(np.int64)
        ends, found = sizes.cumsum().tolist(), []
        points = self._points.astype(np.float32)
        for block in np.array_split(places, 1 + len(places) // _PLACES_AT_ONCE):
            drawn = np.resize(self._random.permutation(others), ends[-1])
            apart = points[block] @ (-2 * points[drawn].T) + np.square(points[drawn]).sum(axis=1)
            apart += (low[block, None] >= high[drawn]) * _NEVER
            lots = (
                end - size + apart[:, end - size : end].argmin(axis=1) for size, end in zip(sizes, ends, strict=True)
            )
            found.append(drawn[np.stack(list(lots), axis=1)])
        pairs = np.stack([np.repeat(places, len(_LOTS)), np.concatenate(found).ravel()])
        return pairs[:, low[pairs[0]] < high[pairs[1]]]
