"""The replayed test weeks under harder conditions than a midnight forecast of one day, beside the weekly mean.

python -m benchmarks.accuracy [CASE...]
"""

import sys
import tomllib
from dataclasses import replace
from datetime import datetime

from benchmarks.measuring import PEER_FOLDER
from bikecast.data.folder import read_data_set
from bikecast.training.backtest import replay, until
from bikecast.training.demand.fit import fit
from bikecast.training.demand.train import prepared
from bikecast.training.scores import Errors


def replays(case):
    data = read_data_set(PEER_FOLDER / "sets" / case["set"])
    first = data.system.clock.hour(datetime.fromisoformat(case["start"]))
    end = first + 24 * case["days"]
    data, midnights = until(data, end), range(first, end, 24)
    short = replace(data, history=data.history.between(first - 28 * 24, end))
    model, young = (fit(prepared(until(part, first)), 0, 1, lambda done: None).load() for part in (data, short))
    yield "at midday", replay(model, data, range(first + 12, end, 24))
    week = replay(model, data, midnights[:-6], hours=168)
    yield (
        "seventh day",
        replace(week, **{name: values[:, -24:] for name, values in vars(week).items() if name != "origins"}),
    )
    yield "no weather", replay(model, data, midnights, with_weather=False)
    yield "four weeks' history", replay(young, short, midnights)


def main():
    cases = tomllib.loads((PEER_FOLDER / "cases.toml").read_text())
    for name in sys.argv[1:] or [name for name, case in cases.items() if case.get("live", True)]:
        for condition, replayed in replays(cases[name]):
            scores = Errors(replayed).headline()
            told = "loss {wql:.3f}, gain over the weekly mean {gain:.0%}, system outside 80% {system_outside_80:.2f}"
            print(f"{name:<12}{condition:<21}{told.format(**scores)}", flush=True)


if __name__ == "__main__":
    main()
