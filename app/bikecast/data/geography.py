"""Distances as the crow flies. A position is (latitude, longitude) on an array's last axis, and NaN is unknown."""

import numpy as np
from numpy.typing import ArrayLike

from bikecast.data.arrays import Reals

_EARTH_RADIUS_KM = 6371.0


def points_in_space(positions: ArrayLike) -> Reals:
    """Converts positions to kilometres from the Earth's centre along three axes."""
    north, east = np.moveaxis(np.radians(np.asarray(positions, np.float64)), -1, 0)
    directions = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    points: Reals = _EARTH_RADIUS_KM * np.stack(directions, axis=-1)
    return points


def km_between(one: ArrayLike, other: ArrayLike) -> Reals:
    """Returns the distances between positions, which broadcast against each other."""
    chord = np.linalg.norm(points_in_space(one) - points_in_space(other), axis=-1)
    return np.asarray(2 * _EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / (2 * _EARTH_RADIUS_KM), 1)))
