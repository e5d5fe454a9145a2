"""A stored table model, ready to predict."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.scaling import Scaling
from bikecast.model.table.columns import CellError, InputColumns, known_category_positions, parse_numbers
from bikecast.model.table.network import Perceptron, TableNetwork, expected_values
from bikecast.model.table.request import Prediction, Row

# A number this many times the training range beyond that range is in another unit, and any answer would be noise.
_RANGES_BEYOND = 10
_ROWS_A_PASS = 2048


class Target(BaseModel):
    """The column that a model predicts, as its manifest describes it. A classifier has one output a class."""

    model_config = ConfigDict(frozen=True)

    column: str
    classes: tuple[int | str, ...] = ()
    floor: float | None = None

    @property
    def output_names(self) -> list[str]:
        return [str(name) for name in self.classes] or [self.column]

    def unit(self, scaling: Scaling) -> tuple[float, float]:
        """Returns the offset and factor that turn the perceptron's output into the target's own unit."""
        own = scaling.of([self.column])
        return own.means[0], own.deviations[0]

    def encode(self, values: Sequence[Any], cell_error: CellError) -> NDArray[np.float64]:
        """Returns the target's cells as rows x outputs: the numbers, or one-hot classes."""
        if self.classes:
            positions = known_category_positions(values, self.output_names, self.column, cell_error)
            return np.eye(len(self.classes)).take(positions, axis=0)
        return parse_numbers(values, self.column, cell_error)[:, None]

    def expected(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Turns traced outputs (..., outputs) into a number, or each class's probability."""
        return expected_values(torch.from_numpy(outputs), -math.inf if self.floor is None else self.floor).numpy()

    def predictions(self, outputs: NDArray[Any]) -> list[Prediction]:
        """Returns a number or a class for each row of rows x outputs."""
        if self.classes:
            return [self.classes[position] for position in outputs.argmax(axis=1)]
        return list(self.expected(outputs)[:, 0].round(6).tolist())


def whole_network(perceptron: Perceptron, columns: InputColumns, target: Target, scaling: Scaling) -> TableNetwork:
    """Puts the scaling of the inputs and of the target around a trained perceptron."""
    input_scaling = scaling.of(columns.input_names)
    return TableNetwork(perceptron, input_scaling, target.output_names, target.unit(scaling), target.floor)


class TableModel:
    """A loaded version: it checks and encodes rows, and `model.pt` does the rest."""

    def __init__(self, name: str, version: str, manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        self.name, self.version, self.manifest = name, version, manifest
        self.columns = InputColumns.model_validate(manifest["columns"])
        self.target = Target.model_validate(manifest["target"])
        self.widths: dict[str, int] = manifest["layers"]
        self._network = torchscript.load(files[torchscript.MODEL_FILE])

    def predict(self, rows: Sequence[Row]) -> list[Prediction]:
        """Returns a number or a class for each row."""
        return self.target.predictions(self.expected(self._encode(rows)))

    def expected(self, encoded: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns what `model.pt` gives for rows x inputs in the table's units: the target, or class probabilities."""
        with torchscript.running():
            return np.concatenate(
                [self._network(part).numpy() for part in torch.from_numpy(encoded).split(_ROWS_A_PASS)]
            )

    def inputs(self, rows: Sequence[Row]) -> Floats:
        """Returns rows x inputs, checked and scaled, for `trace`."""
        with torchscript.running():
            scaled: Floats = self._network.scale(torch.from_numpy(self._encode(rows))).numpy()
        return scaled

    def unscale(self, inputs: NDArray[Any]) -> NDArray[np.float64]:
        """Returns scaled inputs in the table's units again."""
        factors, means = self._network.input_factors.numpy(), self._network.input_means.numpy()
        return np.asarray(inputs / np.where(factors == 0, np.inf, factors) + means)

    def trace(self, inputs: Floats, scales: Sequence[Floats] | None = None) -> tuple[list[Floats], NDArray[np.float64]]:
        """Returns each hidden layer, and the outputs in the target's own unit, from one pass over scaled inputs."""
        factors = None if scales is None else [torch.from_numpy(scale) for scale in scales]
        with torchscript.running():
            *layers, outputs = (layer.numpy() for layer in self._network.trace(torch.from_numpy(inputs), factors))
        return layers, outputs

    def weights(self) -> list[tuple[Floats, Floats]]:
        """Returns each layer's weights (neurons x what feeds them) and biases; the last in the target's own unit."""
        arrays = [tensor.numpy() for tensor in self._network.perceptron.state_dict().values()]
        *hidden, (weights, biases) = zip(arrays[::2], arrays[1::2], strict=True)
        offset, factor = self._network.output_offset, self._network.output_factor
        return [*hidden, (weights * factor, biases * factor + offset)]

    def _encode(self, rows: Sequence[Row]) -> NDArray[np.float64]:
        """Returns rows x inputs in the table's units, refusing unknown columns and numbers far out of range."""
        columns = self.columns
        allowed = {*columns.used, *columns.unused}
        for position, row in enumerate(rows):
            if not allowed.issuperset(row):
                cause = f"is not a column; {self.name} takes {', '.join(columns.used)}"
                raise _request_cell_error(position, min(row.keys() - allowed), cause)
        encoded = columns.encode(lambda column: [row.get(column) for row in rows], _request_cell_error)
        for column, (low, high) in columns.ranges.items():
            values, margin = encoded[:, columns.spans[column].start], _RANGES_BEYOND * (high - low)
            far = np.flatnonzero((values < low - margin) | (values > high + margin))
            if margin and far.size:
                cause = f"is {values[far[0]]:g}, but ran from {low:g} to {high:g} in training; is it in the same unit?"
                raise _request_cell_error(int(far[0]), column, cause)
        return encoded


def _request_cell_error(row: int, column: str, cause: str) -> InvalidInputError:
    field = f"rows[{row}].{column[:60]}"
    return InvalidInputError(f"{field} {cause}", field)
