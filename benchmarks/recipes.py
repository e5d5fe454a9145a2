"""Training each built-in recipe, beside a plain PyTorch loop, and predicting with it.

python -m benchmarks.recipes [--quick]
"""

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
from bikecast.training.recipes.descent import Descent
from bikecast.training.recipes.examples import examples
from bikecast.training.recipes.recipe import read_recipe

HOURS = DATA / "hourly/hour.csv"
TABLES = dict.fromkeys(("book", "book-classifier", "book-index"), HOURS)
TABLES |= {"temperature": DATA / "tables/temps.csv", "housing": DATA / "tables/housing.csv"}
OPTIMISERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}


def milliseconds(work, repeats):
    """The median, after one run to warm up."""
    taken = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return round(1000 * median(taken[1:]), 2)


def epoch_times(name, repeats):
    """The same network and batches, by bikecast's trainer and by autograd with torch.optim."""
    recipe = read_recipe(name)
    rows = examples(TABLES[name], recipe, 0).training
    inputs, targets = torch.from_numpy(rows.inputs), torch.from_numpy(rows.targets / rows.targets.max()).float()
    descent, plan = Descent(recipe, inputs, targets, torch.Generator()), recipe.training
    network, size = descent.network(), len(inputs) if plan.batch_size == "all" else plan.batch_size
    optimiser = OPTIMISERS[plan.optimiser](network.parameters(), plan.learning_rate)
    loss = torch.nn.CrossEntropyLoss() if recipe.target.classes else torch.nn.MSELoss()

    def plain_epoch():
        for batch, wanted in zip(inputs.split(size), targets.split(size), strict=True):
            optimiser.zero_grad()
            loss(network(batch), wanted).backward()
            optimiser.step()

    own, plain = milliseconds(torch.inference_mode()(descent.run_epoch), repeats), milliseconds(plain_epoch, repeats)
    return {"epoch_ms": own, "plain_pytorch_ms": plain, "times_as_fast": round(plain / own, 1)}


def train(name, store):
    seconds = measure(*BIKECAST, "train", TABLES[name], "--recipe", name, "--name", name, "--store", store).seconds
    scores = Store(store).manifest(name, "1")["scores"]
    return {"command_s": round(seconds, 1), "test_error": scores.get("mae", scores.get("error_rate"))}


def predict_times(name, store, repeats):
    """Through the Python API, from rows as dictionaries. `benchmarks.serving routes` times the same over HTTP."""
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
        figures = {
            name: train(name, store) | epoch_times(name, repeats) | predict_times(name, store, repeats)
            for name in names
        }
    print(pd.DataFrame(figures).to_string())


if __name__ == "__main__":
    main()
