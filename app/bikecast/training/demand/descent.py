"""The gradient descent that every part of the demand model is fitted by."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from bikecast.progress import Progress


def descend(
    groups: Sequence[dict[str, Any]], steps: int, loss: Callable[[], Tensor], progress: Progress
) -> Iterator[int]:
    """Lowers the loss by AdamW, and yields after each step. Each group's rate warms up, then falls to nothing.

    A group's `pull` is like its `weight_decay`, but draws the weights to where they started instead of to 0.
    """
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    rates = [group["lr"] for group in optimiser.param_groups]
    pulled = [group for group in optimiser.param_groups if "pull" in group]
    starts = [(group, weights.detach(), weights.detach().clone()) for group in pulled for weights in group["params"]]
    for step in range(steps):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(20 * (step + 1) / steps, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        for group, weights, start in starts:
            weights.lerp_(start, min(group["lr"] * group["pull"], 1))
        progress((step + 1) / steps)
        yield step + 1
