"""Sorts a layer's neurons into groups that respond alike. Averaged members hold many near copies of a few kinds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEW_NEURONS = 16  # so many can be read one by one
MOST_GROUPS = 24
_ALIKE = 0.85  # the mean correlation between two groups' neurons at which they become one


@dataclass(frozen=True)
class Group:
    neurons: tuple[int, ...]
    """The most typical first."""
    label: str
    dip_label: str | None = None
    """Where it goes below zero, if it does. It then works against its weight's sign."""
    likeness: float = 1.0
    """The mean correlation between its neurons."""


def cluster(values: NDArray[Any]) -> list[NDArray[np.int64]]:
    """Returns the columns of each group, from the neurons' values (rows x neurons), by average linkage.

    Groups that are less alike are joined too, until at most MOST_GROUPS are left.
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import, and a server may never need it

    count = values.shape[1]
    if count <= FEW_NEURONS:
        return list(np.arange(count)[:, None])
    tree = linkage((1 - _correlations(values))[np.triu_indices(count, 1)], "average")
    numbers = fcluster(tree, 1 - _ALIKE, "distance")
    if numbers.max() > MOST_GROUPS:
        numbers = fcluster(tree, MOST_GROUPS, "maxclust")
    return [np.flatnonzero(numbers == number) for number in dict.fromkeys(numbers.tolist())]


def by_typicality(values: NDArray[Any], neurons: NDArray[np.int64]) -> tuple[tuple[int, ...], float]:
    """Returns a group's neurons, those most like the others first, and its likeness."""
    if len(neurons) == 1:
        return (int(neurons[0]),), 1.0
    to_others = (_correlations(values[:, neurons]).sum(axis=0) - 1) / (len(neurons) - 1)
    return tuple(neurons[np.argsort(-to_others, kind="stable")].tolist()), round(float(to_others.mean()), 3)


def _correlations(values: NDArray[Any]) -> NDArray[np.float64]:
    """Returns neurons x neurons. Constant neurons count as alike, and as unlike all others."""
    deviations = values.std(axis=0, dtype=float)
    constant = deviations < 1e-5
    standard = (values - values.mean(axis=0, dtype=float)) / np.where(constant, np.inf, deviations)
    return np.asarray((standard.T @ standard / len(values) + np.outer(constant, constant)).clip(-1, 1))
