"""From one pass of a network to what each neuron added, which matter most, and which are to blame for a miss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model.inspection.anatomy import Anatomy
from bikecast.model.inspection.requests import check_values

_BLAME_STEPS, _NUDGE = 4, 1e-3


@dataclass(frozen=True)
class Residuals:
    """What happened, beside what the network predicted."""

    actual: NDArray[Any]
    """rows x outputs; NaN is unknown."""
    predict: Callable[[NDArray[Any]], NDArray[Any]]
    """From a change of the outputs (..., rows, outputs) to what would then be predicted, in the unit of `actual`."""

    def __post_init__(self) -> None:
        if np.isnan(self.actual).all():
            raise InvalidInputError("actual holds no value to compare with", "actual")

    def errors(self, change: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.nan_to_num(self.predict(change) - self.actual))

    def blame(self, contributions: NDArray[Any], swings: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each neuron alone: the share of the squared miss that scaling it can remove, and that scale.

        A neuron is scaled no further than it usually swings. Otherwise the blame would go to one that is always on,
        or to a negligible one of just the right shape.
        """
        more, reach = np.zeros((len(contributions), 1, 1)), swings[:, None, None]
        for _ in range(_BLAME_STEPS):  # Gauss-Newton, which for a linear output is exact at once
            errors = self.errors(more * contributions)
            slope = (self.errors((more + _NUDGE) * contributions) - errors) / _NUDGE
            step = (errors * slope).sum((1, 2), keepdims=True) / ((slope**2).sum((1, 2), keepdims=True) + 1e-12)
            more = np.clip(more - step, -reach, reach)
        before = (self.errors(np.zeros_like(self.actual)) ** 2).sum()
        removed = np.maximum(before - (self.errors(more * contributions) ** 2).sum((1, 2)), 0) / (before + 1e-12)
        return removed, 1 + more[:, 0, 0] * (removed > 0)


def check_size(rows: int, widths: Mapping[str, int], outputs: int, field: str) -> None:
    *earlier, last = widths.values()
    check_values(rows * (sum(earlier) + last * (1 + outputs)), f"{field} x (activations + contributions)", field)


def check_actual(given: int, wanted: int, unit: str) -> None:
    if given != wanted:
        raise InvalidInputError(f"actual has {given} values for {wanted} {unit}; use null for an unknown one", "actual")


def dissect(
    anatomy: Anatomy,
    layers: Mapping[str, Floats],
    terms: Mapping[str, NDArray[Any]],
    unscaled: Floats,
    top: int | None,
    miss: Residuals | None,
) -> dict[str, Any]:
    """Returns an `answers.Dissection`: the layers, each last neuron's contribution, and their ranking.

    `terms` (each rows x outputs) are what the output holds beside neurons and bias.
    `unscaled` is the last layer without `scale_neurons`, so that a neuron stays among the top when it is silenced.
    """
    last = anatomy.layers[-1]
    values, weights = layers[last.name].astype(float), anatomy.output_weights.astype(float)
    contributions = values.T[:, :, None] * weights[:, None, :]  # neurons x rows x outputs
    terms = {"bias": np.tile(anatomy.output_bias.astype(float), (len(values), 1)), **terms}
    output = contributions.sum(axis=0) + sum(terms.values())

    figures = {
        "importance": np.abs(unscaled).mean(axis=0, dtype=float) * np.abs(weights).mean(axis=1),
        "correlation": _standardised(output[:, 0]) @ _standardised(values) / len(values),
    }
    if miss:
        figures["blame"], figures["best_scale"] = miss.blame(contributions, last.swings)
    order = np.lexsort((-figures["importance"], -figures.get("blame", figures["importance"])))
    kept = {name: np.arange(layer.shape[1]) for name, layer in layers.items()}
    if top:
        kept, terms["other_neurons"] = {last.name: order[:top]}, contributions[order[top:]].sum(axis=0)
    return {
        "layers": [
            {"name": name, "neurons": neurons.tolist(), "values": layers[name].take(neurons, axis=1)}
            for name, neurons in kept.items()
        ],
        "contributions": {
            name: {
                "values": plain(contributions[kept[last.name], :, position].T),
                "baseline": plain(sum(term[:, position] for term in terms.values())),
                "baseline_terms": {cause: plain(term[:, position]) for cause, term in terms.items()},
                "output": plain(output[:, position]),
            }
            for position, name in enumerate(anatomy.outputs)
        },
        "ranking": [
            {"neuron": neuron, "label": last.labels[neuron]}
            | {name: round(float(figure[neuron]), 6) for name, figure in figures.items()}
            for neuron in order[:top].tolist()
        ],
    }


def plain(values: Any) -> Floats:
    """Returns an array that orjson can write, with no more digits than the network has."""
    return np.ascontiguousarray(values, np.float32)


def _standardised(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9))
