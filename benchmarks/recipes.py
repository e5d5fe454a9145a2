"""Training each built-in recipe, beside a plain PyTorch loop, and the routes that predict and inspect.

python -m benchmarks.recipes [--quick]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import orjson
import pandas as pd
import torch

from benchmarks.serving import make_store, next_day
from bikecast.store.store import Store
from bikecast.training.recipes.descent import Descent
from bikecast.training.recipes.examples import examples
from bikecast.training.recipes.recipe import read_recipe
from tests.servers import COMMAND, serving

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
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
    began = time.perf_counter()
    command = [*COMMAND, "train", TABLES[name], "--recipe", name, "--name", name, "--store", store]
    subprocess.run(command, check=True, capture_output=True)
    seconds, scores = time.perf_counter() - began, Store(store).manifest(name, "1")["scores"]
    return {"command_s": round(seconds, 1), "test_error": scores.get("mae", scores.get("error_rate"))}


def requests(server, table_model):
    """By what is printed: the path and the body."""
    hours = pd.read_csv(HOURS).assign(row=lambda rows: rows.instant % 100)
    rows = hours.drop(columns=[] if table_model == "book-index" else "row").to_dict("records")
    asked = {}
    for route, most in (("predict", len(rows)), ("activations", len(rows)), ("explain", 5000)):
        for count in (1, 504, most):
            asked[f"{table_model} {route}, {count} rows"] = f"{table_model}/{route}", {"rows": rows[-count:]}
    for name in ("small", "large"):
        station = [station["station_id"] for station in server.get(f"/v1/models/{name}").json()["stations"][:1]]
        for count in (24, 336):
            window = next_day(server, name) | {"hours": count, "stations": station}
            blame = {"top": 5, "actual": {"departures": [3] * count}}
            asked[f"{name} activations, {count} hours"] = f"{name}/activations", window
            asked[f"{name} blame, {count} hours"] = f"{name}/activations", window | blame
            asked[f"{name} explain, {count} hours"] = f"{name}/explain", window
    return asked | {f"{name} neurons": (f"{name}/neurons", None) for name in (table_model, "small", "large")}


def route_time(server, path, body, repeats):
    method, content = ("POST", orjson.dumps(body)) if body else ("GET", None)
    request = server.build_request(method, f"/v1/models/{path}", content=content)
    return milliseconds(lambda: server.send(request).raise_for_status(), repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one recipe and small sizes, to see that it works")
    names, stations, repeats = (["book-index"], 20, 1) if parser.parse_args().quick else (list(TABLES), 2000, 15)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as store:
        trained = {name: train(name, store) | epoch_times(name, repeats) for name in names}
        print(pd.DataFrame(trained).T.to_string(), end="\n\n", flush=True)
        print(f"Milliseconds. `small` is a simulated system's total, and `large` has {stations:,} stations.")
        with serving(make_store(store, stations)) as server:
            times = {label: route_time(server, *asked, repeats) for label, asked in requests(server, names[0]).items()}
        print(pd.Series(times).to_string())


if __name__ == "__main__":
    main()
