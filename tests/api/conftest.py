import shutil

import pytest

from bikecast.store.store import STARTERS
from tests.servers import serving


@pytest.fixture(scope="session")
def server(trained_store):
    """Shared: tests that post observations start one of their own."""
    with serving(trained_store) as running:
        yield running


@pytest.fixture(scope="session")
def mixed_store(tmp_path_factory, trained_store):
    """Both kinds of model, under names of the user's: town, city and the table model rows."""
    store = shutil.copytree(trained_store, tmp_path_factory.mktemp("api") / "store")
    shutil.copytree(STARTERS / "starter-book", store / "rows")
    return store
