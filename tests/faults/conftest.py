import pytest

from bikecast.store.store import Store


@pytest.fixture
def store(tmp_path):
    """Has two versions of "town", of which the first is current."""
    store = Store(tmp_path / "store")
    for _ in range(2):
        store.add("town", {"model.pt": bytes(7)}, {})
    store.promote("town", "1")
    return store


@pytest.fixture
def hours(town):
    """The times of the day after training, oldest first."""
    data = town.data
    return [data.system.clock.iso(hour) for hour in range(data.history.end_hour, data.history.end_hour + 24)]
