"""Sums of hours whose weights fade with age. To carry one forward, fade it and add the new hours."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def faded(lifetimes: Tensor) -> Tensor:
    """What is left after so many lifetimes. Floored so that nothing is subnormal, which is slow."""
    return torch.exp(-lifetimes.clamp(0.0, 20.0))


def fading_weights(hours: int, lifetimes: Tensor) -> Tensor:
    """lifetimes x hours, with 1 at the last hour."""
    return faded(torch.arange(hours).flip(0) / lifetimes[:, None])


def accumulate(earlier: Tensor | None, values: Tensor, lifetimes: Tensor, bins: Tensor, size: int) -> Tensor:
    """Fading sums by bin: lifetimes x `size` x stations x flows.

    `values` is hours x stations x flows, and `bins` has each hour's bin. `earlier` are the sums just before them.
    """
    hours, count = values.size(0), lifetimes.size(0)
    order = bins.argsort(stable=True)
    firsts = torch.searchsorted(bins[order], torch.arange(size)) + hours * torch.arange(count)[:, None]
    weights = fading_weights(hours, lifetimes)[:, order].flatten()
    # An embedding bag is torch's weighted sum of groups of rows.
    sums = embedding_bag(
        order.repeat(count), values.flatten(1), firsts.flatten(), mode="sum", per_sample_weights=weights
    )
    sums = sums.view(count, size, values.size(1), values.size(2))
    if earlier is not None:
        sums.addcmul_(earlier, faded(hours / lifetimes).view(-1, 1, 1, 1))
    return sums
