import pytest

from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store


@pytest.fixture(scope="session")
def forecaster(trained_store):
    return Forecaster(load(Store(trained_store).read("town")))
