import os

import pytest

import bikecast


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("BIKECAST_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def predictor(trained_store):
    with bikecast.load("town", store=trained_store) as predictor:
        yield predictor
