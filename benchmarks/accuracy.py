"""Every case of cases.toml, replayed in one process with the weather that happened, beside the best peer.

python -m benchmarks.accuracy [--harder] [--leave-city-out] [CASE...]

A young system starts from weights that are pretrained without its city, which takes some minutes for each city.
"""

import argparse
import json
import tomllib
from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np
import torch

from benchmarks.measuring import PEER_FOLDER
from bikecast.data.folder import read_data_set
from bikecast.progress import ignore_progress
from bikecast.training.backtest import replay, until
from bikecast.training.demand.fit import fit
from bikecast.training.demand.pretrained import shipped
from bikecast.training.demand.train import prepared
from bikecast.training.pretraining.fit import pretrain
from bikecast.training.pretraining.periods import read_without_periods
from bikecast.training.scores import Errors

CASES, SETS = PEER_FOLDER / "cases.toml", PEER_FOLDER / "sets"


@cache
def pretrained_without(city):
    others = [
        read_without_periods(folder, CASES) for folder in sorted(SETS.iterdir()) if not folder.name.startswith(city)
    ]
    return pretrain([data for data in others if not data.system.synthetic], credit=[])


def last_days(data, first, days):
    """The data from `days` before `first` on, at the stations that were counted in those days."""
    history = data.history.between(first - 24 * days, data.history.end_hour)
    kept = np.flatnonzero(~np.isnan(history.between(history.first_hour, first).counts).all(axis=(0, 2)))
    ids = tuple(history.station_ids[column] for column in kept)
    history = replace(history, station_ids=ids, counts=history.counts[:, kept], shares=history.shares[:, kept])
    return replace(data, stations=tuple(s for s in data.stations if s.station_id in ids), history=history)


def replays(case, harder, leave_city_out):
    data = read_data_set(SETS / case["set"])
    first = data.system.clock.hour(datetime.fromisoformat(case["start"]))
    end, step = first + 24 * case["days"], case.get("step", 24)
    data = last_days(until(data, end), first, case.get("history", len(data.history.counts) // 24))
    start = pretrained_without(case["set"]) if leave_city_out or "history" in case else shipped()
    model = fit(prepared(until(data, first)), 0, 1, ignore_progress, pretrained=start).load()
    origins = range(first, end, step)
    yield "as in the case", replay(model, data, origins, hours=step, live=case.get("live", True))
    if harder and not {"history", "step", "live"} & set(case):
        yield "at midday", replay(model, data, range(first + 12, end, 24))
        week = replay(model, data, origins[:-6], hours=168)
        last_day = {name: values[:, -24:] for name, values in vars(week).items() if name != "origins"}
        yield "seventh day", replace(week, **last_day)
        yield "no weather", replay(model, data, origins, with_weather=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--harder", action="store_true", help="also from midday, a week ahead, and without weather")
    parser.add_argument("--leave-city-out", action="store_true", help="for long histories too")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cases, peers = tomllib.loads(CASES.read_text()), json.loads((PEER_FOLDER / "peers.json").read_text())
    for name in arguments.names or cases:
        for number, (condition, replayed) in enumerate(
            replays(cases[name], arguments.harder, arguments.leave_city_out)
        ):
            scores = Errors(replayed).headline()
            told = "loss {wql:.4f}, error {mae:.3g}, system outside 80% {system_outside_80:.2f}".format(**scores)
            if number:
                told += f", gain over the weekly mean {scores['gain']:.0%}"
            elif name in peers:
                best = min(peer["wql"] for peer in peers[name].values() if "wql" in peer)
                told += f", {scores['wql'] / best:.3f} of the best peer's"
            print(f"{name:<22}{condition:<16}{told}", flush=True)


if __name__ == "__main__":
    main()
