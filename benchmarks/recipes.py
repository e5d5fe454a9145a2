"""Trains each built-in recipe in full, checks its error against the tutorial's range, and times its predictions.

python -m benchmarks.recipes [--quick]
"""

import sys
import tempfile
import time
from functools import partial
from statistics import median

import pandas as pd
import torch

from benchmarks.measuring import BIKECAST, DATA, measure, parser_for
from bikecast.model.table.request import MAX_ROWS
from bikecast.store.loading import load
from bikecast.store.store import Store

HOURS = DATA / "hourly/hour.csv"
TABLES = dict.fromkeys(("book", "book-classifier", "book-index"), HOURS)
TABLES |= {"temperature": DATA / "tables/temps.csv", "housing": DATA / "tables/housing.csv"}
EXPECTED_SCORES = {
    "book": {"mae": (46, 49), "rmse": (71, 76)},
    "book-classifier": {"error_rate": (0.115, 0.135)},
    "book-index": {"training_mae": (0, 6), "mae": (50, 200)},
    "temperature": {"mae": (3, 4.3), "last_epoch_mae": (6, 12)},
    "housing": {"mae": (1.8, 2.7)},
}


def milliseconds(work, repeats):
    """Returns the median time, after one run to warm up."""
    taken = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return round(1000 * median(taken[1:]), 2)


def train(name, store):
    run = measure(*BIKECAST, "train", TABLES[name], "--recipe", name, "--name", name, "--store", store)
    return {"command_s": round(run.seconds, 1), "cpu_s": round(run.cpu_seconds, 1)} | Store(store).manifest(name, "1")[
        "scores"
    ]


def predict_times(name, store, repeats):
    """Times `predict` on rows as dictionaries. `benchmarks.routes` times the same over HTTP."""
    model, table = load(Store(store).read(name)), pd.read_csv(TABLES[name])
    if "row" in model.columns.used:
        table["row"] = table.index % 100
    rows = {count: table.sample(count, replace=True, random_state=0).to_dict("records") for count in (1, 500, MAX_ROWS)}
    return {f"predict_{count}_ms": milliseconds(partial(model.predict, rows[count]), repeats) for count in rows}


def main():
    parser = parser_for(__doc__)
    names, repeats = (["book-index"], 1) if parser.parse_args().quick else (list(TABLES), 15)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as store:
        figures = {name: train(name, store) | predict_times(name, store, repeats) for name in names}
    print(pd.DataFrame(figures).to_string(na_rep=""))
    for name in names:
        for score, (low, high) in EXPECTED_SCORES[name].items():
            if not low <= figures[name][score] <= high:
                sys.exit(f"{name}: {score} is {figures[name][score]}, outside {low} to {high}")


if __name__ == "__main__":
    main()
