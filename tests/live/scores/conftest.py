from contextlib import closing

import pytest

from bikecast.data.simulation import simulate
from bikecast.live.observations import Observations
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.live.scores.replaying import FIRST, LAST, Replay


@pytest.fixture(scope="session")
def model(trained_store):
    return load(Store(trained_store).read("town"))


@pytest.fixture(scope="session")
def data(town):
    """The town's counts, and one more week of them."""
    longer = simulate(stations=12, days=77, end=LAST).data
    trained_on = longer.history.between(0, FIRST)
    trained_on.counts[:], trained_on.weather[:] = town.data.history.counts, town.data.history.weather
    return longer


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'observations.sqlite'}"
    return request.getfixturevalue("postgres").new_schema()


@pytest.fixture
def replay(url, model, data):
    with closing(Observations(url)) as observations:
        yield Replay(observations, model, data)
