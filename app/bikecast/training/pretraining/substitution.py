"""Fits where riders go instead, to the daily departures around stations that opened or closed.

Within four weeks, a station's departures are its size times the day's level, plus its part of the riders of the
stations that are missing on that day. Sizes and levels are free, so only a change in who is open says anything.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import xlogy
from torch import Tensor

from bikecast.data.arrays import Flags, Reals
from bikecast.data.history import DataSet
from bikecast.model.demand.events.settings import SubstitutionSettings
from bikecast.model.demand.events.substitution import Substitution
from bikecast.model.demand.inputs.neighbours import station_positions

_BLOCK_DAYS = 28
_MISSED_TRIPS = 30  # days without a departure are a closure if this many were due
# Where this part of the stations opens within the weeks, riders gain so many destinations that all stations grow.
_LAUNCH = 0.1
_ROUNDS = 10


class Block(NamedTuple):
    """Some weeks of one system, in which a station opened or closed. Each is days x stations, but the positions."""

    departures: Reals
    is_open: Flags
    closed: Flags
    unopened: Flags
    positions: Tensor


class BlockFit(NamedTuple):
    deviance: float
    missing: Reals
    """The trips that closed stations, and then unopened ones, would have had."""
    moved: Reals
    """Those of them that the neighbours had."""


def blocks(data: DataSet) -> Iterator[Block]:
    """Yields overlapping runs of weeks in which some station was open only for a part."""
    days = data.system.clock.wall_hours(data.history.first_hour, len(data.history.counts)) // 24
    departures = np.zeros((days[-1] - days[0] + 1, len(data.stations)))
    np.add.at(departures, days - days[0], np.nan_to_num(data.history.counts[..., 0]))
    unopened = departures.cumsum(axis=0) == 0
    closed = np.stack([_closed_days(own, departures.sum(axis=1)) for own in departures.T], axis=1) & ~unopened
    for first in range(0, len(departures) - _BLOCK_DAYS // 2, _BLOCK_DAYS // 2):
        rows = first + np.flatnonzero(departures[first : first + _BLOCK_DAYS].any(axis=1))
        columns = np.flatnonzero(departures[rows].any(axis=0))
        cells = np.ix_(rows, columns)
        is_open, is_launch = ~(closed | unopened)[cells], unopened[cells].any(axis=0).mean() >= _LAUNCH
        missing = closed[cells], unopened[cells] & ~is_launch
        if np.any(missing):
            yield Block(departures[cells], is_open, *missing, station_positions(data.stations)[columns])


def fit_block(block: Block, settings: SubstitutionSettings) -> BlockFit:
    """Fits the sizes and levels by Poisson likelihood, with expectation-maximisation."""
    seen, is_open = block.departures, block.is_open
    everyone, substitution = torch.arange(seen.shape[1]), Substitution(settings)
    pulls = np.array(
        [substitution.pull(block.positions, everyone, *law) for law in (settings[:2], settings[2:4])], float
    )
    missing, back = np.array([block.closed, block.unopened]), pulls.transpose(0, 2, 1)
    leaving = missing / (1 + is_open @ back)

    def by_origin(values: Reals) -> Reals:
        """Sums values of days x stations over the places to which each station's riders go."""
        return np.asarray((is_open * values + (leaving * ((is_open * values) @ back)).sum(axis=0)).sum(axis=0))

    size = seen.sum(axis=0) / is_open.sum(axis=0)
    for _ in range(_ROUNDS):
        shape = is_open * (size + ((leaving * size) @ pulls).sum(axis=0))
        level = seen.sum(axis=1, keepdims=True) / shape.sum(axis=1, keepdims=True)
        size = size * by_origin(seen / np.maximum(shape, 1e-9)) / by_origin(level)
    deviance = 2 * xlogy(seen, seen / np.maximum(shape * level, 1e-9)).sum()
    return BlockFit(deviance, *((part * size * level).sum(axis=(1, 2)) for part in (missing, missing - leaving)))


def fit_substitution(systems: Sequence[Sequence[Block]]) -> SubstitutionSettings:
    """Returns the likeliest distances and powers. A system whose days scatter more counts for less."""
    start = SubstitutionSettings(closure_km=0.2, closure_power=2.0, opening_km=0.2, opening_power=2.0)

    def deviances(settings: SubstitutionSettings) -> Reals:
        return np.array([sum(fit_block(block, settings).deviance for block in system) for system in systems])

    cells = [sum(np.count_nonzero(block.departures) for block in system) for system in systems]
    weights = np.array(cells) / deviances(start)
    best = minimize(
        lambda logs: weights @ deviances(SubstitutionSettings(*np.exp(logs).tolist())),
        np.log(start[:4]),
        method="Nelder-Mead",
        options={"xatol": 0.01, "fatol": 0.1},
    )
    return SubstitutionSettings(*np.exp(best.x).round(3).tolist())


def _closed_days(own: Reals, total: Reals) -> Flags:
    """Marks a station's runs of days without a departure in which enough were due, by the weeks around them."""
    closed = np.zeros(len(own), bool)
    for first, end in np.flatnonzero(np.diff(own == 0, prepend=False, append=False)).reshape(-1, 2):
        around = np.r_[max(first - 14, 0) : first, end : min(end + 14, len(own))]
        closed[first:end] = own[around].sum() * total[first:end].sum() >= _MISSED_TRIPS * max(total[around].sum(), 1)
    return closed
