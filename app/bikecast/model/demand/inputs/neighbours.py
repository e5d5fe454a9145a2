"""What a station with little history of its own borrows from."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from bikecast.data.system import Station


def station_positions(stations: Sequence[Station]) -> Tensor:
    """stations x (latitude, longitude), with NaN where a position is unknown."""
    degrees = [math.nan if value is None else value for s in stations for value in (s.latitude, s.longitude)]
    return torch.tensor(degrees, dtype=torch.float32).view(-1, 2)


def km_apart(some: Tensor, others: Tensor) -> Tensor:
    """The distances within a city: some x others."""
    east = (some[:, 1:] - others[:, 1]) * some[:, :1].deg2rad().cos()
    return 111.2 * torch.hypot(some[:, :1] - others[:, 0], east)


def neighbour_weights(positions: Tensor, first: int, trust: Tensor, nearest: int = 4) -> Tensor:
    """How much each station from `first` on borrows from each lender. A row sums to 1.

    The lenders are the first stations, one for each value of `trust`. Without a position, a station is taken for an
    average one.
    """
    lenders = positions[: trust.size(0)]
    closeness = (trust / (km_apart(positions[first:], lenders) + 0.2) ** 2).nan_to_num(0.0)
    closeness.diagonal(first).zero_()  # no station borrows from itself
    if lenders.size(0) > nearest:
        closeness = closeness * (closeness >= closeness.topk(nearest).values[:, -1:])
    weights = torch.where(closeness.sum(1, keepdim=True) > 0, closeness, trust + 1e-9)
    return weights / weights.sum(1, keepdim=True)
