import pytest
import torch
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from bikecast.training.recipes.descent import Descent
from bikecast.training.recipes.recipe import Recipe

OPTIMISERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}


@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
@pytest.mark.parametrize("task", ["number", "classes", "squashed classes"])
def test_steps_are_those_of_autograd_and_torch_optim(optimiser, activation, task):
    recipe = Recipe(
        target={"column": "y", "classes": None if task == "number" else "values"},
        inputs={"unchanged": ["x"]},
        network={"hidden": [5, 4], "activation": activation, "squash_outputs": task == "squashed classes"},
        training={"optimiser": optimiser, "learning_rate": 0.02, "batch_size": 8, "shuffle": False},
    )
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(20, 3, generator=generator)
    targets = inputs.sum(1, keepdim=True) if task == "number" else one_hot(inputs.argmax(1)).float()
    descent = Descent(recipe, inputs, targets, generator)
    reference = descent.network()
    stepper = OPTIMISERS[optimiser](reference.parameters(), lr=0.02)

    def loss(rows, wanted):
        outputs = reference(rows).sigmoid() if task == "squashed classes" else reference(rows)
        return (mse_loss if task == "number" else cross_entropy)(outputs, wanted)

    for _ in range(3):
        descent.run_epoch()
        for batch in zip(inputs.split(8), targets.split(8), strict=True):
            stepper.zero_grad()
            loss(*batch).backward()
            stepper.step()

    torch.testing.assert_close(descent.network().state_dict(), reference.state_dict(), atol=1e-4, rtol=1e-4)
    assert descent.loss(inputs, targets) == pytest.approx(loss(inputs, targets).item(), rel=1e-4)
