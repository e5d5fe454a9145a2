"""The size of a day's kept forecast, and the time to keep and to score a week, for a synthetic city.

python -m benchmarks.scores [--quick]
"""

import tempfile
import time
from contextlib import closing

import torch
from sqlalchemy import func, select

from benchmarks.measuring import parser_for
from bikecast.data.simulation import simulate
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.live.scores import recording
from bikecast.live.scores.archive import FORECASTS, KEPT_DAYS
from bikecast.live.scores.days import Day
from bikecast.live.scores.scorecard import read_scores
from bikecast.model.demand.forecaster import Forecaster
from bikecast.training.backtest import until
from bikecast.training.demand.fit import fit


def counts_of(data, day):
    history = data.history.between(day.first, day.end)
    rows = [
        {"time": day.clock.time(hour), "station_id": station_id, "departures": int(out), "arrivals": int(back)}
        for hour, counts in enumerate(history.counts.tolist(), day.first)
        for station_id, (out, back) in zip(history.station_ids, counts, strict=True)
    ]
    return ObservationsRequest(counts=rows)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main():
    stations = 30 if parser_for(__doc__).parse_args().quick else 3000
    torch.set_num_threads(1)
    data = simulate(stations, days=43).data
    week = Day.of(data.system.clock, data.history.end_hour).plus(-1).last_days(7)
    model = fit(until(data, week[0].first), 0, 0.02, lambda done: None).load()
    with tempfile.TemporaryDirectory() as folder, closing(Observations(f"sqlite:///{folder}/db")) as observations:
        forecaster = Forecaster(model, observations.of(model))
        for day in week:
            observations.add(model, counts_of(data, day))
        keeping = seconds(lambda: recording.record(observations, forecaster, week)) / len(week)
        scoring = seconds(lambda: read_scores(observations, forecaster))
        with observations.reading(model, FORECASTS) as scope:
            size = scope.connection.scalar(select(func.max(func.length(FORECASTS.c.arrays))))
    print(
        f"{stations:,} stations: a day takes {size / 1e6:.2f} MB, and {KEPT_DAYS} days {KEPT_DAYS * size / 1e6:.0f} MB"
    )
    print(f"keeping a day: {keeping:.2f} s; scoring a week: {scoring:.2f} s")


if __name__ == "__main__":
    main()
