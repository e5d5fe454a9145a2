"""How far riders take each holiday off. On many official ones they ride to work as usual."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats

YEAR_DAYS = 365.2425
_USUAL, _DOUBT = 0.9, 0.1  # what is assumed of a holiday, and how much that weighs against one that was seen


@dataclass(frozen=True)
class Observance:
    """The weekday holidays that a model has seen."""

    days: NDArray[np.int64]
    """Since 1970-01-01."""
    taken_off: Floats
    """0 if the day's trips were spread as on a working day, 1 if as at the weekend."""

    def of(self, days: NDArray[np.int64]) -> Floats:
        """A holiday recurs on its date, or on its weekday near that date. Others are like the average one."""
        apart = days[:, None] - self.days
        in_year = np.abs((apart + YEAR_DAYS / 2) % YEAR_DAYS - YEAR_DAYS / 2)
        same_weekday = apart % 7 == 0
        alike = np.select(
            [(in_year < 1) | same_weekday & (in_year < 3), same_weekday & (in_year < 6.5), in_year < 2.5], [1, 0.5, 0.2]
        )
        average = (self.taken_off.sum() + 2 * _USUAL) / (len(self.days) + 2)
        return np.asarray((alike @ self.taken_off + _DOUBT * average) / (alike.sum(axis=1) + _DOUBT), np.float32)


NONE_SEEN = Observance(np.zeros(0, np.int64), np.zeros(0, np.float32))
