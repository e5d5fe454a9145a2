import os
from datetime import datetime

import pytest
import torch
from filelock import FileLock

from bikecast.data.simulation import SYSTEM, simulate
from bikecast.store.store import Store
from bikecast.training.demand.train import train

END = SYSTEM.clock.hour(datetime(2025, 6, 2))

torch.set_num_threads(1)  # as in a server, whose sums would otherwise differ from the tests' in the last digit


@pytest.fixture(scope="session")
def town():
    """Twelve synthetic stations over ten weeks, up to END."""
    return simulate(stations=12, days=70, end=END)


@pytest.fixture(scope="session")
def city():
    """A synthetic system's totals, without stations."""
    return simulate(stations=0, days=70, end=END)


@pytest.fixture(scope="session")
def trained_store(tmp_path_factory, town, city):
    """The path of a store with the models "town" and "city". All test processes share it, so copy it to change it."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    store = Store(shared / "trained")
    with FileLock(shared / "trained.lock"):
        for name, data in {"town": town.data, "city": city.data}.items():
            if store.current(name) is None:
                train(data, name, store, effort=0.2)
    return store.path
