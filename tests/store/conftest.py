import pytest

from bikecast.store.store import Store


@pytest.fixture
def store(tmp_path):
    """Has three versions of "town", of which the first was promoted, and then the second."""
    store = Store(tmp_path / "store")
    for number in (1, 2, 3):
        store.add("town", {"model.pt": b"weights %d" % number}, {"kind": "demand", "scores": {"mae": number / 4}})
    store.promote("town", "1")
    store.promote("town", "2")
    return store
