from contextlib import closing

import pytest

from bikecast.live.observations import Observations
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.live.scores.replaying import Replay, with_another_week


@pytest.fixture(scope="session")
def model(trained_store):
    return load(Store(trained_store).read("town"))


@pytest.fixture(scope="session")
def data(town):
    return with_another_week(town)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'observations.sqlite'}"
    return request.getfixturevalue("postgres").new_schema()


@pytest.fixture
def replay(url, model, data):
    with closing(Observations(url)) as observations:
        yield Replay(observations, model, data)
