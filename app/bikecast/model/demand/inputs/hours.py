"""Consecutive hours, as `model.pt` is told about them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bikecast.clock import HOUR_SECONDS
from bikecast.data.system import System

_HOLIDAY_MARGIN_HOURS = 168  # a day's inputs look at the days around it


class Hours(NamedTuple):
    """What a model cannot know by itself, since time zones and holidays change. All are int64."""

    starts: Tensor
    """Each hour's start in Unix seconds."""
    utc_offsets: Tensor
    """In seconds, for each hour."""
    holidays: Tensor
    """The official holidays within a week of these hours, in days since 1970-01-01. Others do no harm."""


def hours_of(system: System, first_hour: int, count: int) -> Hours:
    """Returns `count` hours of a system's clock, with its holidays."""
    clock = system.clock
    offsets = torch.from_numpy(clock.utc_offsets(first_hour, count))
    starts = torch.arange(first_hour, first_hour + count) * HOUR_SECONDS + -offsets % HOUR_SECONDS
    first_year = clock.time(first_hour - _HOLIDAY_MARGIN_HOURS).year
    last_year = clock.time(first_hour + count + _HOLIDAY_MARGIN_HOURS).year
    return Hours(starts, offsets, torch.cat([_holidays(system, year) for year in range(first_year, last_year + 1)]))


def first_hour_of(hours: Hours) -> int:
    """The number of the first hour, as `clock` counts them."""
    return int(hours.starts[0]) // 3600


@lru_cache(maxsize=256)
def _holidays(system: System, year: int) -> Tensor:
    return torch.from_numpy(np.array(sorted(system.holiday_dates([year])), "datetime64[D]").astype(np.int64))
