"""The next match in synthetic towns that have had one every Saturday evening, against its true mean.

python -m benchmarks.events [--towns 5]
"""

import argparse
from dataclasses import replace
from datetime import datetime

import numpy as np

from bikecast.data.events import Event
from bikecast.data.hourly_weather import Weather
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.training.backtest import ObservedHistory, until
from bikecast.training.demand.fit import fit

END = SYSTEM.clock.hour(datetime(2025, 6, 2))
NEXT_MATCH = END + 5 * 24 + 18
# Riders come before the match and leave after it: hours x stations x (departures, arrivals).
CROWD = np.array([[2, 50], [2, 10], [5, 2], [55, 2]])[:, None] * np.array([[1], [0.5]])


def errors(seed):
    """Returns, by what training knew, the worst relative error of a match and that of a Saturday without one."""
    town, random = simulate(stations=12, days=77, seed=seed, end=END + 168), np.random.default_rng(seed)
    history, stadium = town.data.history, town.data.history.station_ids[:2]
    starts = range(NEXT_MATCH - 10 * 168, NEXT_MATCH + 1, 168)
    for first in starts:
        history.between(first, first + 4).counts[:, :2] += random.poisson(CROWD * random.lognormal(-0.02, 0.2))
    events = tuple(Event(str(first), "match", first * 3600, (first + 4) * 3600, stadium) for first in starts)
    usual = town.rates[NEXT_MATCH - history.first_hour :][:4, :2]
    weather = Weather.of(np.arange(history.first_hour, history.end_hour), history.weather)
    rows = tuple(weather.rows(SYSTEM.clock, NEXT_MATCH, NEXT_MATCH + 4))
    request = ForecastRequest(start=SYSTEM.clock.time(NEXT_MATCH), hours=4, weather=rows, stations=stadium)
    figures = {}
    for label, known in {"events in training": events, "events stored after it": ()}.items():
        model = fit(replace(until(town.data, END), events=known), seed, 1.0, lambda done: None).load()
        match, ordinary = (
            Forecaster(model, ObservedHistory(history, told)).forecast(request).mean for told in (events, events[:-1])
        )
        figures[label] = abs(match.sum(0) / (usual + CROWD).sum(0) - 1).max(), ordinary.sum() / usual.sum() - 1
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--towns", type=int, default=5)
    for seed in range(parser.parse_args().towns):
        for label, (match, ordinary) in errors(seed).items():
            print(f"town {seed}, {label}: match off by {match:.0%} at most, no match {ordinary:+.0%}", flush=True)


if __name__ == "__main__":
    main()
