"""How far riders take each holiday off. On many official ones they ride to work as usual."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Observance(nn.Module):
    """Holds the weekday holidays that a model has seen."""

    days: Tensor
    taken_off: Tensor

    def __init__(self, seen: Mapping[int, float]) -> None:
        """`seen` has, by day since 1970-01-01, 0 if its trips were spread as on a working day, and 1 as at weekends."""
        super().__init__()
        self.register_buffer("days", torch.tensor(list(seen), dtype=torch.int64))
        self.register_buffer("taken_off", torch.tensor(list(seen.values()), dtype=torch.float32))
        # What is assumed of a holiday, and how much that weighs against one that was seen.
        self.usual, self.prior_weight = 0.9, 0.1

    def forward(self, days: Tensor) -> Tensor:
        """How far each day would be taken off if it were a holiday.

        A holiday recurs on its date, or on its weekday near that date. Others are like the average one.
        """
        year_days = 365.2425
        apart = days[:, None] - self.days
        in_year = ((apart.double() + year_days / 2) % year_days - year_days / 2).abs()
        same_weekday = apart % 7 == 0
        alike = 0.2 * (in_year < 2.5)
        alike = alike.masked_fill(same_weekday & (in_year < 6.5), 0.5)
        alike = alike.masked_fill((in_year < 1) | same_weekday & (in_year < 3), 1.0)
        average = (self.taken_off.sum() + 2 * self.usual) / (self.days.size(0) + 2)
        return (alike @ self.taken_off + self.prior_weight * average) / (alike.sum(1) + self.prior_weight)
