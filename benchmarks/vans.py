"""Vans on the plans: the trips that still fail with other settings, and how long a plan takes.

python -m benchmarks.vans [--quick]                  # times plans for synthetic towns
python -m benchmarks.vans --data DATA --vans N [--days 7] [--set NAME=VALUE,NAME=VALUE]...
"""

import time
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.measuring import parser_for
from bikecast.data.simulation import simulate
from bikecast.dispatch.plans.planner import plan
from bikecast.dispatch.plans.problem import Tuning
from bikecast.dispatch.plans.request import PlanRequest
from bikecast.dispatch.simulator import Simulator
from bikecast.importing import read_data
from bikecast.model.demand.forecaster import Forecaster
from bikecast.training.backtest import until
from bikecast.training.demand.fit import fit
from bikecast.training.van_backtest import Replay, planning, rule_of_thumb


def fitted(data, effort):
    return fit(data, 0, effort, lambda done: None).load()


def time_plans(stations, vans, repeats):
    """Prints the CPU seconds of a plan from 06:00 for a random stock, forecast included, by the length of the shift."""
    data = simulate(stations, 14).data
    forecaster, clock, end = Forecaster(fitted(data, 0.05)), data.system.clock, data.history.end_hour
    town = Simulator(data.stations, clock, end + int(6 - clock.wall_hours(end, 1)[0]) % 24, [], vans)
    town.stock = np.random.default_rng(0).integers(town.docks + 1)
    for hours in (1, 8, 16):
        request, seconds = PlanRequest.model_validate(town.plan_request(town.now + 3600 * hours)), []
        for _ in range(1 + repeats):  # the first may compile
            began = time.process_time()
            stops = sum(len(route["stops"]) for route in plan(forecaster, request)["routes"])
            seconds.append(time.process_time() - began)
        print(f"{stations} stations, {vans} vans, {hours} h: {stops} stops in {median(seconds[1:]):.2f} s", flush=True)


def compare_settings(data, vans, days, settings):
    """Prints the replay of the last days with the rule of thumb, the default settings, and each of `settings`."""
    first = data.history.end_hour - 24 * days
    model, replay = fitted(until(data, first), 1.0), Replay(data, first, seed=0)
    print("rule of thumb", replay.run(vans, rule_of_thumb), flush=True)
    for setting in ["", *settings]:
        changes = dict(change.split("=") for change in setting.split(",") if change)
        tuning = Tuning(**{name: Tuning.__annotations__[name](value) for name, value in changes.items()})
        with planning(model, data, tuning=tuning) as dispatcher:
            print(setting or "defaults", replay.run(vans, dispatcher), flush=True)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--vans", type=int, default=1)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--set", action="append", default=[], help="fields of bikecast.dispatch.plans.problem.Tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.data:
        compare_settings(read_data(options.data), options.vans, options.days, options.set)
        return
    for stations, vans in [(30, 1)] if options.quick else [(250, 4), (2000, 30)]:
        time_plans(stations, vans, repeats=1 if options.quick else 3)


if __name__ == "__main__":
    main()
