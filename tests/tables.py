"""A synthetic table whose rule is known, and recipes for it."""

import numpy as np
import pandas as pd
import tomli_w

from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.recipes.train import train_recipe

RECIPE = {
    "target": {"column": "repairs"},
    "inputs": {"one_hot": ["depot"], "standardised": ["trips", "rain_mm"]},
    "network": {"hidden": [12, 6], "activation": "tanh"},
    "training": {"epochs": 40, "learning_rate": 0.01, "keep": "last"},
}
DEPOTS = {"North": 0, "Harbour": 12, "Zürich West": -6}


def repairs(days=300):
    """Each depot has its own level, to which 100 trips add 2 repairs. Rain adds nothing. The noise is about 1."""
    random = np.random.default_rng(0)
    depot, trips = random.choice(list(DEPOTS), days), random.integers(200, 1500, days)
    counted = 10 + np.array([DEPOTS[name] for name in depot]) + trips / 50 + random.normal(size=days)
    dates = pd.date_range("2025-01-01", periods=days).strftime("%Y-%m-%d")
    rain = random.exponential(3, days).round(1)
    return pd.DataFrame({"date": dates, "depot": depot, "trips": trips, "rain_mm": rain, "repairs": counted.round(1)})


def train_on(folder, table=None, name="repairs", seed=0, **sections):
    """Trains RECIPE, with some keys changed, into `folder`/store. `table` is a frame or a file's bytes."""
    recipe = {key: RECIPE.get(key, {}) | sections.get(key, {}) for key in RECIPE | sections}
    (folder / "recipe.toml").write_text(tomli_w.dumps(recipe), "utf-8")
    table = repairs() if table is None else table
    (folder / "table.csv").write_bytes(table if isinstance(table, bytes) else table.to_csv(index=False).encode())
    store = Store(folder / "store")
    trained = train_recipe(folder / "table.csv", str(folder / "recipe.toml"), name, store, seed)
    return trained, load(store.read(name))
