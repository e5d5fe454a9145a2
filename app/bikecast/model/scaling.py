"""Standardising named columns. A version keeps its statistics in `scaling.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from bikecast.data.history import Floats

SCALING_FILE = "scaling.json"
# Rounding leaves a constant column a tiny deviation, which must not be blown up to 1.
_CONSTANT_BELOW = 1e-9


@dataclass(frozen=True)
class Scaling:
    """The mean and deviation of named columns, which are an array's last axis. A constant column scales to 0."""

    names: tuple[str, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    @classmethod
    def fit(cls, names: Sequence[str], values: NDArray[Any]) -> Scaling:
        """Measures rows x columns. NaN is left out, and a column with nothing else counts as constant."""
        known = np.ma.masked_invalid(np.asarray(values, np.float64))
        means, deviations = np.ma.filled(known.mean(axis=0), 0.0), np.ma.filled(known.std(axis=0), 0.0)
        deviations[deviations <= _CONSTANT_BELOW * np.abs(means)] = 0
        return cls(tuple(names), tuple(means.tolist()), tuple(deviations.tolist()))

    @classmethod
    def from_json(cls, content: bytes) -> Scaling:
        columns = orjson.loads(content)
        means = tuple(column["mean"] for column in columns.values())
        return cls(tuple(columns), means, tuple(column["deviation"] for column in columns.values()))

    def to_json(self) -> bytes:
        rows = zip(self.names, self.means, self.deviations, strict=True)
        columns = {name: {"mean": mean, "deviation": deviation} for name, mean, deviation in rows}
        return orjson.dumps(columns, option=orjson.OPT_INDENT_2)

    def of(self, names: Sequence[str]) -> Scaling:
        """The scaling of these columns, in this order. One that was not fitted is left as it is."""
        fitted = dict(zip(self.names, zip(self.means, self.deviations, strict=True), strict=True))
        pairs = [fitted.get(name, (0.0, 1.0)) for name in names]
        return Scaling(tuple(names), tuple(mean for mean, _ in pairs), tuple(deviation for _, deviation in pairs))

    def overruled_by(self, other: Scaling) -> Scaling:
        """This scaling and another, which wins where both have a column."""
        both = Scaling(self.names + other.names, self.means + other.means, self.deviations + other.deviations)
        return both.of(list(dict.fromkeys(both.names)))

    def apply(self, values: NDArray[Any]) -> Floats:
        """Returns the standardised values. NaN stays NaN."""
        means, factors = self._means_and_factors
        scaled: Floats = ((values - means) * factors).astype(np.float32)
        return scaled

    @cached_property
    def _means_and_factors(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.array(self.means), np.array([1 / deviation if deviation else 0.0 for deviation in self.deviations])
