"""What stock targets would have led to: each window's real trips, replayed from each starting stock."""

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.data.history import Floats
from bikecast.dispatch.demand import Demand
from bikecast.dispatch.risk import Risk
from bikecast.dispatch.stock_request import MAX_DOCKS


def failed_trips(
    actual: Floats, mean: Floats, dispersion: Floats, weekly_mean: Floats, capacities: Integers
) -> dict[str, int]:
    """Counts failed trips by how each window's stock was set. Arrays are windows x hours x stations x flows."""
    docks, random = np.minimum(capacities, MAX_DOCKS), np.random.default_rng(0)
    totals = dict.fromkeys(("half full", "weekly-mean targets", "bikecast targets", "best in hindsight"), 0)
    for trips, ours, spread, usual in zip(actual, mean, dispersion, weekly_mean, strict=True):
        failed = failures_by_stock(np.nan_to_num(trips).round().astype(np.int64), docks, random)
        stocks = (
            docks // 2,
            _targets(usual, np.zeros_like(usual), docks),
            _targets(ours, spread, docks),
            failed.argmin(1),
        )
        for label, stock in zip(totals, stocks, strict=True):
            totals[label] += int(failed[np.arange(len(docks)), stock].sum())
    return totals


def failures_by_stock(trips: Integers, docks: Integers, random: np.random.Generator) -> Integers:
    """Counts the failures of hours x stations x flows, as stations x starting stock. Each hour's order is drawn."""
    stock = np.minimum(np.arange(docks.max() + 1), docks[:, None])
    failed = np.zeros_like(stock)
    for hour in trips:
        left = hour.copy()
        while (busy := np.flatnonzero(left.any(axis=1))).size:
            is_return = (random.integers(left[busy].sum(axis=1)) < left[busy, 1]).astype(np.int64)
            left[busy, is_return] -= 1
            moved = (stock[busy] + 2 * is_return[:, None] - 1).clip(0, docks[busy, None])
            failed[busy] += moved == stock[busy]
            stock[busy] = moved
    return failed


def _targets(mean: Floats, dispersion: Floats, docks: Integers) -> Integers:
    return Risk(Demand.of(mean, dispersion), docks).curves().targets()
