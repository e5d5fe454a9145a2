"""A stored table model, ready to predict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.scaling import SCALING_FILE, Scaling
from bikecast.model.table.columns import Columns, Refusal, known_positions, numbers
from bikecast.model.table.request import Prediction, Row

# A number this many times the training range beyond that range is in another unit, and any answer would be noise.
_RANGES_BEYOND = 10
_ROWS_A_PASS = 2048


class Target(BaseModel):
    """Stored in the manifest. A classifier has one output a class."""

    model_config = ConfigDict(frozen=True)

    column: str
    classes: tuple[int | str, ...] = ()
    floor: float | None = None

    @property
    def output_names(self) -> list[str]:
        return [str(name) for name in self.classes] or [self.column]

    def unit(self, scaling: Scaling) -> tuple[float, float]:
        """The offset and factor that turn the network's output into the target's own unit."""
        own = scaling.of([self.column])
        return own.means[0], own.deviations[0]

    def encode(self, values: Sequence[Any], refusal: Refusal) -> NDArray[np.float64]:
        """Rows x outputs: the numbers, or one-hot classes."""
        if self.classes:
            return np.eye(len(self.classes)).take(known_positions(values, self.output_names, self.column, refusal), 0)
        return numbers(values, self.column, refusal)[:, None]

    def expected(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """What the outputs (..., outputs) say that `encode` would give: a number, or each class's chance."""
        if self.classes:
            return torch.from_numpy(outputs).softmax(-1).numpy()
        return np.asarray(np.clip(outputs, self.floor, None))

    def predictions(self, outputs: NDArray[Any]) -> list[Prediction]:
        """From rows x outputs, in the target's own unit."""
        if self.classes:
            return [self.classes[position] for position in outputs.argmax(axis=1)]
        return list(self.expected(outputs)[:, 0].round(6).tolist())


class TableModel:
    def __init__(self, name: str, version: str, manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        self.name, self.version, self.manifest = name, version, manifest
        self.columns = Columns.model_validate(manifest["columns"])
        self.target = Target.model_validate(manifest["target"])
        self.widths: dict[str, int] = manifest["layers"]
        scaling = Scaling.from_json(files[SCALING_FILE])
        self._scaling = scaling.of(self.columns.input_names)
        self._offset, self._factor = self.target.unit(scaling)
        self._network = torchscript.load(files[torchscript.MODEL_FILE])

    def predict(self, rows: Sequence[Row]) -> list[Prediction]:
        return self.target.predictions(self.outputs(self.inputs(rows)))

    def outputs(self, inputs: Floats) -> NDArray[np.float64]:
        parts = np.split(inputs, range(_ROWS_A_PASS, len(inputs), _ROWS_A_PASS))
        return np.concatenate([self.trace(part)[1] for part in parts])

    def inputs(self, rows: Sequence[Row]) -> Floats:
        """Rows x inputs, checked and scaled."""
        columns = self.columns
        allowed = {*columns.used, *columns.unused}
        for position, row in enumerate(rows):
            if not allowed.issuperset(row):
                cause = f"is not a column; {self.name} takes {', '.join(columns.used)}"
                raise _refusal(position, min(row.keys() - allowed), cause)
        inputs = columns.encode(lambda column: [row.get(column) for row in rows], _refusal)
        for column, (low, high) in columns.ranges.items():
            values, margin = inputs[:, columns.spans[column].start], _RANGES_BEYOND * (high - low)
            if margin and (far := np.flatnonzero((values < low - margin) | (values > high + margin))).size:
                cause = f"is {values[far[0]]:g}, but ran from {low:g} to {high:g} in training; is it in the same unit?"
                raise _refusal(int(far[0]), column, cause)
        return self._scaling.apply(inputs)

    def trace(self, inputs: Floats, scales: Sequence[Floats] | None = None) -> tuple[list[Floats], NDArray[np.float64]]:
        """From one pass: each hidden layer, and the outputs in the target's own unit."""
        factors = None if scales is None else [torch.from_numpy(scale) for scale in scales]
        with torchscript.running():
            *layers, outputs = (layer.numpy() for layer in self._network.trace(torch.from_numpy(inputs), factors))
        return layers, outputs.astype(np.float64) * self._factor + self._offset

    def weights(self) -> list[tuple[Floats, Floats]]:
        """Each layer's weights (neurons x what feeds them) and biases. The outputs' are in the target's own unit."""
        arrays = [tensor.numpy() for tensor in self._network.state_dict().values()]
        *hidden, (weights, biases) = zip(arrays[::2], arrays[1::2], strict=True)
        return [*hidden, (weights * self._factor, biases * self._factor + self._offset)]


def _refusal(row: int, column: str, cause: str) -> InvalidInputError:
    field = f"rows[{row}].{column[:60]}"
    return InvalidInputError(f"{field} {cause}", field)
