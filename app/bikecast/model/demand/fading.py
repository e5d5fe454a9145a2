"""Weights that fade with age, and sums of hours under them."""

import torch
from torch import Tensor


def faded(lifetimes: Tensor) -> Tensor:
    """What is left after so many lifetimes. Floored so that nothing is subnormal, which is slow."""
    return torch.exp(-lifetimes.clamp(0.0, 20.0))


def fading_weights(hours: int, lasting: tuple[float, ...]) -> Tensor:
    """`lasting` x hours, 1 at the last hour."""
    return faded(torch.arange(hours).flip(0) / torch.tensor(lasting)[:, None])


def binned(values: Tensor, bins: Tensor, size: int, weights: Tensor) -> Tensor:
    """The weighted sum of the hours in each of `size` bins."""
    places = torch.stack([bins, torch.arange(len(bins))])
    table = torch.sparse_coo_tensor(places, weights, (size, len(bins)), check_invariants=False)
    return (table @ values.flatten(1)).reshape(size, *values.shape[1:])
