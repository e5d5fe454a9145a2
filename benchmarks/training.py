"""`bikecast train` beside the LightGBM peer, one thread each: on two years of a synthetic town, and on two real sets.

python -m benchmarks.training [--quick]

On the synthetic town the peer gets a tenth of the stations, and is stopped once it has taken twice as long as bikecast
took for all of them.
"""

import tempfile
from pathlib import Path

from benchmarks.measuring import BIKECAST, PEER_FOLDER, measure, parser_for

# Prints the seconds that the peer's features and fits take, without reading the files.
PEER = """
import os, pathlib, sys, threading, time
sys.path.insert(0, sys.argv[1])
from cases import Case
from peers import boosted_trees
case, limit = Case(sys.argv[3], pathlib.Path(sys.argv[2])), float(sys.argv[4])
stop = threading.Timer(limit, lambda: (print(f"over {limit:.0f}", flush=True), os._exit(0)))
stop.daemon, began = True, time.perf_counter()
stop.start()
boosted_trees(case)
print(round(time.perf_counter() - began))
"""
TEST_STARTS = {"manhattan": "2018-10-01", "jersey": "2025-10-01"}


def train(label, data, folder, *options):
    run = measure(*BIKECAST, "train", data, "--name", "timed", "--no-promote", "--store", folder / "store", *options)
    print(f"{label:<24}bikecast {run.seconds:.0f} s, {run.peak_mb:.0f} MB", flush=True)
    return run.seconds


def peer(label, cases, name, limit=3600):
    run = measure("-B", "-c", PEER, PEER_FOLDER, cases, name, limit)
    print(f"{label:<24}LightGBM {run.printed.strip()} s, {run.peak_mb:.0f} MB", flush=True)


def main():
    quick = parser_for(__doc__).parse_args().quick
    sizes, days = ((2, 20), 60) if quick else ((200, 2000), 730)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stations in sizes:
            town = "--out", folder / str(stations), "--stations", stations, "--days", days, "--until", "2025-06-03"
            measure(*BIKECAST, "simulate", *town)
            seconds = train(f"{stations} stations", folder / str(stations), folder)
        (folder / "cases.toml").write_text(
            f'[tenth]\nset = "{folder / str(sizes[0])}"\nstart = "2025-06-02"\ndays = 1\n'
        )
        peer(f"{sizes[0]} stations", folder / "cases.toml", "tenth", 2 * seconds)
        for case, start in {} if quick else TEST_STARTS.items():
            train(case, PEER_FOLDER / "sets" / case, folder, "--until", start)
            peer(case, PEER_FOLDER / "cases.toml", case)


if __name__ == "__main__":
    main()
