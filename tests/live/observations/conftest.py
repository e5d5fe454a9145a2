from contextlib import ExitStack, closing

import pytest

from bikecast.live.observations import Observations


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'observations.sqlite'}"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else request.getfixturevalue("postgres").new_schema()


@pytest.fixture
def connect():
    """Opens a database as one more worker would."""
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(Observations(url)))


@pytest.fixture
def observations(connect, sqlite_url):
    return connect(sqlite_url)
