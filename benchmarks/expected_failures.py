"""Expected failures beside a replay of recorded trips, on real days and on simulated days whose truth is known.

python -m benchmarks.expected_failures DATA --start 2023-08-28 [--days 28]

The simulated riders are drawn from the real days' forecasts. They meet stations that run empty and full, and only
the trips that they make are recorded, as in a trip file.
"""

import argparse
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import torch

from bikecast.dispatch.demand import Demand
from bikecast.dispatch.risk import Risk
from bikecast.importing import read_data
from bikecast.training.backtest import replay, until
from bikecast.training.demand.fit import fit
from bikecast.training.stock_backtest import failures_by_stock


def simulate_days(mean, dispersion, docks, random):
    """Returns the trips that riders wanted and those that they made, like `mean`: days x hours x stations x flows."""
    shared = dispersion.mean(axis=-1, keepdims=True)
    wanted = random.poisson(mean * random.gamma(1 / shared, shared))
    made, stock = np.zeros_like(wanted), docks // 2
    for day, hour, station in np.argwhere(wanted.any(axis=-1)).tolist():
        for flow in random.permutation(np.repeat([0, 1], wanted[day, hour, station])).tolist():
            if 0 <= stock[station] + 2 * flow - 1 <= docks[station]:
                stock[station] += 2 * flow - 1
                made[day, hour, station, flow] += 1
    return wanted, made


def totals(mean, dispersion, docks, replayed, random):
    """Returns the expected failures and those of each of `replayed`, with every day begun at its targets."""
    sums, stations = np.zeros(1 + len(replayed)), np.arange(len(docks))
    for day in range(len(mean)):
        curves = Risk(Demand.of(mean[day], dispersion[day]), docks).curves()
        by_stock = [curves.failures.sum(axis=-1), *(failures_by_stock(trips[day], docks, random) for trips in replayed)]
        sums += [failures[stations, curves.targets()].sum() for failures in by_stock]
    return sums


def report(counted, mean, dispersion, docks):
    random = np.random.default_rng(0)
    expected, replayed = totals(mean, dispersion, docks, [counted], random)
    print(f"real days: expected {expected:.0f}, replayed {replayed:.0f}, ratio {expected / replayed:.2f}")
    wanted, made = simulate_days(mean, dispersion, docks, random)
    # A model that is not told when stations were empty or full learns the recorded rates, which are too low.
    learnt = mean * made.sum(axis=0) / np.maximum(wanted.sum(axis=0), 1)
    for label, rates in (("true rates", mean), ("recorded rates", learnt)):
        expected, true, replayed = totals(rates, dispersion, docks, [wanted, made], random)
        figures = f"true {true:.0f}, expected {expected:.0f}, replayed {replayed:.0f}, ratio {expected / replayed:.2f}"
        print(f"simulated days, forecast from the {label}: {figures}")
    # Quiet stations seldom run out, so there a variance under the simulated one is the riders' own habit.
    quiet = (mean.sum(axis=(0, 1, 3)) / docks**2).argsort()[: len(docks) // 3]
    for label, trips, rates in (("real", counted, mean), ("simulated", made, learnt)):
        errors = np.diff(trips - rates)[:, :, quiet].sum(axis=1)
        variance = np.square(errors).sum() / rates[:, :, quiet].sum()
        print(f"{label} days: a quiet station's daily net flow has {variance:.2f} of a Poisson variance")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--start", type=datetime.fromisoformat, required=True)
    parser.add_argument("--days", type=int, default=28)
    options = parser.parse_args()
    torch.set_num_threads(1)
    data = read_data(options.data)
    first, history = data.system.clock.hour(options.start), data.history
    is_open = np.nansum(until(data, first).history.counts, axis=(0, 2)) > 0
    kept = [column for column, station in enumerate(data.stations) if station.capacity and is_open[column]]
    ids = tuple(history.station_ids[column] for column in kept)
    history = replace(history, station_ids=ids, counts=history.counts[:, kept], shares=history.shares[:, kept])
    data = replace(data, stations=tuple(data.stations[column] for column in kept), history=history)
    model = fit(until(data, first), 0, 0.5, lambda done: None).load()
    days = replay(model, data, range(first, first + 24 * options.days, 24))
    counted = np.nan_to_num(days.actual[:, :, 1:]).round().astype(np.int64)
    docks = np.array([station.capacity for station in data.stations])
    report(counted, days.mean[:, :, 1:], days.dispersion[:, :, 1:], docks)


if __name__ == "__main__":
    main()
