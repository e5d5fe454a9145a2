"""Advice over HTTP, moves included, beside targets alone by one matrix exponential a station-hour. One core each.

python -m benchmarks.rebalance [--quick] [--stations N]...
"""

import multiprocessing
import os
import sys
import tempfile
import time
from datetime import timedelta
from itertools import count
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import orjson

from benchmarks.measuring import PEER_FOLDER, parser_for
from bikecast.data.simulation import simulate
from bikecast.store.store import Store
from bikecast.training.demand.train import train
from tests.servers import serving

COLUMNS = ("stations", "stock", "moves", "advice ms", "peer ms", "ratio", "same target +-1")


def stocks(stations):
    """Each way to fill the stations. The last is the hardest: every bike must cross the town."""
    docks, north = np.array([s.capacity for s in stations]), np.array([s.latitude for s in stations])
    fillings = {
        "half full": docks // 2,
        "random": np.random.default_rng(0).integers(docks + 1),
        "north full": docks * (north > np.median(north)),
    }
    for label, bikes in fillings.items():
        yield label, [{"station_id": s.station_id, "bikes": int(n)} for s, n in zip(stations, bikes, strict=True)]


def peer_targets(forecast, stations):
    """The seconds that the peer takes, given the forecast, and its targets."""
    sys.path.insert(0, str(PEER_FOLDER))
    from peers import best_stock

    rates = [np.array([row[flow]["mean"] for flow in ("departures", "arrivals")]) for row in forecast["stations"]]
    began = time.perf_counter()
    targets = [best_stock(*flows, station.capacity) for flows, station in zip(rates, stations, strict=True)]
    return time.perf_counter() - began, np.array(targets)


def on_one_thread(work, *arguments):
    """More threads only slow down matrices this small, which would flatter the product."""
    with patch.dict(os.environ, OMP_NUM_THREADS="1"), multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def measure(size, folder, repeats):
    data, name = simulate(size, 28).data, f"town-{size}"
    train(data, name, Store(folder), effort=0.1)
    start, variants = data.system.clock.time(data.history.end_hour) + timedelta(hours=1), count()
    with serving(folder) as server:

        def post(route, **fields):
            # Other weather each time, so that no answer can be reused.
            weather = [{"time": start.isoformat(), "temperature_c": 12 + next(variants) / 100}]
            body = orjson.dumps({"start": start, "hours": 24, "weather": weather, **fields})
            began = time.perf_counter()
            reply = server.post(
                f"/v1/models/{name}/{route}", content=body, headers={"Content-Type": "application/json"}
            )
            return time.perf_counter() - began, reply.raise_for_status().json()

        peer_seconds, targets = on_one_thread(peer_targets, post("forecast")[1], data.stations)
        for label, stock in stocks(data.stations):
            _, advice = post("rebalance", stations=stock)
            seconds = median(post("rebalance", stations=stock)[0] for _ in range(repeats))
            agreeing = np.mean(abs(targets - [station["target"] for station in advice["stations"]]) <= 1)
            times = f"{1000 * seconds:.1f}", f"{1000 * peer_seconds:.0f}", f"{peer_seconds / seconds:.1f}"
            yield size, label, len(advice["moves"]), *times, f"{agreeing:.0%}"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--stations", type=int, action="append")
    options = parser.parse_args()
    print("".join(f"{column:>16}" for column in COLUMNS))
    for size in options.stations or ([30] if options.quick else [30, 200, 2000]):
        with tempfile.TemporaryDirectory() as folder:
            for row in measure(size, Path(folder), 2 if options.quick else 9):
                print("".join(f"{cell:>16}" for cell in row), flush=True)


if __name__ == "__main__":
    main()
