import numpy as np
import pytest

from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.demand.train import train
from tests.conftest import END
from tests.demand import editable


def test_the_stored_version_has_learned_all_the_data_and_carries_its_scores(trained_store):
    model = load(Store(trained_store).read("town"))
    assert model.metadata.spans.tolist() == [[END - 70 * 24, END]]
    assert model.manifest["scores"]["wql"] < model.manifest["scores"]["weekly_mean_wql"]
    assert model.manifest["data"]["synthetic"]


def test_a_version_that_loses_to_the_weekly_mean_replaces_none(city, tmp_path):
    data, store = editable(city.data), Store(tmp_path)
    # Noise that repeats each week: the weekly mean's best case, and the network's worst.
    data.history.counts[:] = np.tile(np.random.default_rng(0).integers(1, 900, (168, 1, 2)), (10, 1, 1))
    first, second = (train(data, "city", store, effort=0.05) for _ in range(2))
    assert (first.promoted, second.promoted) == (True, False)
    assert (store.versions("city"), store.current("city")) == (["1", "2"], "1")
    assert "worse than the weekly mean" in second.warnings[0]


@pytest.mark.parametrize("name", ["starter-washington", "starter-book"])
def test_a_starter_is_small_credited_and_holds_no_rows(name, tmp_path):
    stored = Store(tmp_path).read(name)
    assert sum(map(len, stored.files.values())) < 2_000_000
    assert "Fanaee-T" in stored.manifest["credit"]
    assert not {"recent.npz", "report.html"} & set(stored.files)
