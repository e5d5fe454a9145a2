import pytest

from tests.servers import serving


@pytest.fixture(scope="session")
def server(trained_store):
    """Shared: tests that post observations start one of their own."""
    with serving(trained_store) as running:
        yield running
