"""The gradient descent that every part of the demand model is fitted by."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

Progress = Callable[[float], None]


def descend(
    groups: Sequence[dict[str, Any]], steps: int, loss: Callable[[], Tensor], progress: Progress
) -> Iterator[int]:
    """Lowers the loss by AdamW, and yields after each step. Each group's rate warms up, then falls to nothing."""
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    rates = [group["lr"] for group in optimiser.param_groups]
    for step in range(steps):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(20 * (step + 1) / steps, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        progress((step + 1) / steps)
        yield step + 1


def part_of(progress: Progress, begin: float, end: float) -> Progress:
    """Returns the progress of a step that takes the whole from `begin` to `end`."""
    return lambda done: progress(begin + done * (end - begin))
