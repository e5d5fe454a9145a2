"""A few words for each neuron, found by looking at where it fires: "days off, 11 to 15 h; damped by rain"."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CONDITIONS = 2
_LEAST_SHARE = 0.15  # of a neuron's variance that a facet must explain to be named
_LEAST_EFFECT = 0.4  # in the neuron's standard deviations, for "damped by" and "raised by"
_LEAST_ROWS = 5
_MOST_RUNS = 3
_MOSTLY_ON = -1.0  # a neuron skewed beyond this sits near its top, and is best told by where it dips
_DIP, _LEAST_DIPPING = -0.02, 0.05  # a value, and the share of the rows that must be below it


@dataclass(frozen=True)
class Facet:
    """One way to sort the rows into levels, such as by hour of the day."""

    levels: NDArray[Any]
    """Each row's position in `words`."""
    words: Sequence[str]
    phrase: str = "{}"
    ordered: bool = False
    """Neighbouring levels can be told as "a to b"."""
    cyclic: bool = False

    @classmethod
    def of_numbers(cls, values: NDArray[Any], name: str, words: Sequence[str] | None = None) -> Facet:
        low, high = np.quantile(values, [1 / 3, 2 / 3])
        levels = 1 - ((values < low) | (values == values.min())).astype(int) + (values > high)
        levels[values == values.max()] = 2
        return cls(levels, words) if words else cls(levels, ("low", "middling", "high"), f"{{}} {name}", ordered=True)

    def describe(self, chosen: NDArray[np.bool_], strength: NDArray[Any]) -> str:
        order = np.arange(len(self.words))
        if self.cyclic:
            order = np.roll(order, -int(chosen.argmin()))  # so that a run through midnight stays whole
        runs = [list(run) for is_chosen, run in groupby(order.tolist(), chosen.__getitem__) if is_chosen]
        if not self.ordered:
            runs = [[level] for run in runs for level in run]
        strongest = sorted(sorted(runs, key=lambda run: -strength[run].sum())[:_MOST_RUNS])
        told = [self.words[run[0]] + (f" to {self.words[run[-1]]}" if len(run) > 1 else "") for run in strongest]
        return "mainly " * (len(runs) > _MOST_RUNS) + self.phrase.replace("{}", " or ".join(told))


def label_neurons(values: NDArray[Any], facets: Sequence[Facet]) -> list[str]:
    """Says in words where each neuron fires, from its values (rows x neurons).

    Each condition is the facet that best explains the neuron within those before it.
    """
    deviations = values.std(axis=0)
    constant = deviations < 1e-5
    standard = ((values - values.mean(axis=0)) / np.where(constant, np.inf, deviations)).astype(np.float32)
    dips = (standard * standard * standard).mean(axis=0) < _MOSTLY_ON
    standard[:, dips] *= -1
    members = [(np.arange(len(facet.words))[:, None] == facet.levels).astype(np.float32) for facet in facets]
    within = np.ones_like(standard)
    unused = np.ones((len(facets), values.shape[1]), bool)
    conditions: list[list[tuple[int, str]]] = [[] for _ in constant]
    for _ in range(_CONDITIONS):
        effects, shares = _effects(standard, within, members)
        shares *= unused
        for neuron in np.flatnonzero(shares.max(axis=0) >= _LEAST_SHARE).tolist():
            best = int(shares[:, neuron].argmax())
            effect = effects[best][:, neuron]
            chosen = effect >= effect.max() / 2
            conditions[neuron].append((best, facets[best].describe(chosen, effect)))
            within[:, neuron] *= chosen[facets[best].levels]
            unused[best, neuron] = False
    effects, _ = _effects(standard, within, members)
    labels = []
    for neuron, found in enumerate(conditions):
        others = [(facets[index], effects[index][:, neuron]) for index in np.flatnonzero(unused[:, neuron]).tolist()]
        where = ", ".join(words for _, words in sorted(found))
        clauses = [f"on except for {where}" if where and dips[neuron] else where, _modifier(others, dips[neuron])]
        labels.append("constant" if constant[neuron] else "; ".join(filter(None, clauses)) or "no clear pattern")
    return labels


def label_dips(values: NDArray[Any], facets: Sequence[Facet]) -> list[str | None]:
    """Says in words where each neuron goes below zero, or gives None for one that seldom does."""
    labels = label_neurons(np.maximum(-values, 0), facets)
    dipping = (values < _DIP).mean(axis=0) >= _LEAST_DIPPING
    return [label if dips else None for label, dips in zip(labels, dipping, strict=True)]


def _effects(
    values: NDArray[Any], within: NDArray[Any], members: Sequence[NDArray[Any]]
) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    """Over each neuron's own rows: how far each level is from the mean, and the variance that each facet explains."""
    centred = (values - (values * within).sum(axis=0) / within.sum(axis=0)) * within
    # Explaining what little varies among a neuron's own rows says nothing of the neuron as a whole.
    variation = np.maximum((centred**2).sum(axis=0), 0.25 * within.sum(axis=0))
    effects, shares = [], []
    for member in members:
        rows = member @ within
        effects.append((member @ centred) / np.maximum(rows, 1) * (rows >= _LEAST_ROWS))
        above_chance = (rows * effects[-1] ** 2).sum(axis=0) / variation - (rows > 0).sum(axis=0) / rows.sum(axis=0)
        shares.append(above_chance * (effects[-1].max(axis=0) > 0))
    return effects, np.array(shares)


def _modifier(effects: Sequence[tuple[Facet, NDArray[Any]]], inverted: bool) -> str:
    if not effects:
        return ""
    facet, effect = max(effects, key=lambda pair: np.abs(pair[1]).max())
    peak = effect[np.abs(effect).argmax()]
    if abs(peak) < _LEAST_EFFECT:
        return ""
    return (
        f"{'raised' if (peak > 0) != inverted else 'damped'} by {facet.describe(effect / peak >= 0.7, effect / peak)}"
    )
