"""Gradient descent for small networks.

At this size autograd and torch.optim spend several times longer on bookkeeping than on arithmetic. So the weights
are views of one vector and the gradient is written out; the tests hold both to what those libraries compute.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bikecast.model.table.network import TableNetwork, propagate
from bikecast.training.recipes.recipe import Recipe

# torch.optim's defaults
_ADAM_MOMENTUM = 0.9
_SQUARES_DECAY = {"adam": 0.999, "rmsprop": 0.99}
_EPSILON = 1e-8


class Descent:
    """One network in training. Targets are rows x outputs: scaled values, or one-hot classes."""

    def __init__(self, recipe: Recipe, inputs: Tensor, targets: Tensor, generator: torch.Generator) -> None:
        self._inputs, self._targets, self._generator = inputs, targets, generator
        self._plan, self._activation = recipe.training, recipe.network.activation
        self._classifies, self._squashes = recipe.target.classes is not None, recipe.network.squash_outputs
        widths = [inputs.shape[1], *recipe.network.hidden, targets.shape[1]]
        size = sum((fed_by + 1) * neurons for fed_by, neurons in pairwise(widths))
        self.parameters, self._gradient, self._momentum, self._squares = torch.zeros(4, size)
        self._weights, self._biases = _layers(self.parameters, widths)
        self._weight_gradients, self._bias_gradients = _layers(self._gradient, widths)
        self._steps = 0
        for weight, bias in zip(self._weights, self._biases, strict=True):
            bound = weight.shape[1] ** -0.5  # as nn.Linear starts
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
        # An input that is always 0 is never trained, and must not keep a random weight.
        self._weights[0].mul_(inputs.any(dim=0))

    def network(self) -> TableNetwork:
        return TableNetwork(self._weights, self._biases, self._activation)

    def outputs(self, inputs: Tensor) -> Tensor:
        return propagate(inputs, self._weights, self._biases, self._activation)[-1]

    def errors(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Each row's absolute error, or for classes its cross-entropy."""
        outputs = self.outputs(inputs)
        if self._classifies:
            return cross_entropy(outputs.sigmoid() if self._squashes else outputs, targets, reduction="none")
        return (outputs - targets).abs()[:, 0]

    def loss(self, inputs: Tensor, targets: Tensor) -> float:
        errors = self.errors(inputs, targets)
        return float((errors if self._classifies else errors.square()).mean())

    def run_epoch(self) -> None:
        inputs, targets = self._inputs, self._targets
        size = len(inputs) if self._plan.batch_size == "all" else min(self._plan.batch_size, len(inputs))
        if self._plan.shuffle and size < len(inputs):
            order = torch.randperm(len(inputs), generator=self._generator)
            inputs, targets = inputs[order], targets[order]
        for batch, wanted in zip(inputs.split(size), targets.split(size), strict=True):
            self._backpropagate(batch, wanted)
            self._update((1 if self._classifies else 2) / batch.shape[0])

    def _backpropagate(self, inputs: Tensor, targets: Tensor) -> None:
        """The gradient summed over the rows, of cross-entropy or of half the squared error."""
        *feeding, outputs = inputs, *propagate(inputs, self._weights, self._biases, self._activation)
        if self._squashes:
            error = _through("sigmoid", outputs.sigmoid_().softmax(1).sub_(targets), outputs)
        else:
            error = (outputs.softmax(1) if self._classifies else outputs).sub_(targets)
        for depth in reversed(range(len(feeding))):
            torch.mm(error.t(), feeding[depth], out=self._weight_gradients[depth])
            torch.sum(error, 0, out=self._bias_gradients[depth])
            if depth:
                error = _through(self._activation, error.mm(self._weights[depth]), feeding[depth])

    def _update(self, to_mean_loss: float) -> None:
        optimiser, rate, gradient = self._plan.optimiser, self._plan.learning_rate, self._gradient
        if optimiser == "sgd":
            self.parameters.add_(gradient, alpha=-rate * to_mean_loss)
            return
        self._steps += 1
        decay = _SQUARES_DECAY[optimiser]
        gradient.mul_(to_mean_loss)
        # The floor keeps a dead neuron's squares from decaying into denormal numbers, which are very slow.
        self._squares.mul_(decay).addcmul_(gradient, gradient, value=1 - decay).clamp_min_(1e-30)
        unbiased = 1.0
        if optimiser == "adam":
            gradient = self._momentum.lerp_(gradient.add_(1e-30), 1 - _ADAM_MOMENTUM)
            unbiased = math.sqrt(1 - decay**self._steps)
            rate *= unbiased / (1 - _ADAM_MOMENTUM**self._steps)
        self.parameters.addcdiv_(gradient, self._squares.sqrt().add_(_EPSILON * unbiased), value=-rate)


def _through(activation: str, error: Tensor, values: Tensor) -> Tensor:
    """The error before an activation, from the error and the values after it."""
    if activation == "sigmoid":
        return error.mul_(values).addcmul_(error, values, value=-1)
    if activation == "tanh":
        return error.addcmul_(error * values, values, value=-1)
    return error.mul_(values.sign())


def _layers(vector: Tensor, widths: Sequence[int]) -> tuple[list[Tensor], list[Tensor]]:
    parts = vector.split([size for fed_by, neurons in pairwise(widths) for size in (neurons * fed_by, neurons)])
    return [part.view(neurons, -1) for part, neurons in zip(parts[::2], widths[1:], strict=True)], list(parts[1::2])
