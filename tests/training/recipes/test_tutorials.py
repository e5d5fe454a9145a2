"""The built-in recipes on their real tables, mostly cut short. `python -m benchmarks.recipes` runs them in full."""

from pathlib import Path

import pandas as pd
import pytest
import tomli_w

from bikecast.store.loading import load
from bikecast.store.store import STARTERS, Store
from bikecast.training.recipes.recipe import read_recipe
from bikecast.training.recipes.train import train_recipe

DATA = Path(__file__).parents[4] / "shared" / "data"
HOURS = DATA / "hourly/hour.csv"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data in ../shared")


@pytest.fixture
def run(tmp_path):
    def train(name, table, epochs):
        recipe = read_recipe(name).model_dump(exclude_none=True)
        recipe["training"]["epochs"] = epochs
        (tmp_path / "recipe.toml").write_text(tomli_w.dumps(recipe), "utf-8")
        return train_recipe(table, str(tmp_path / "recipe.toml"), name, Store(tmp_path / "store"), keep_report=False)

    return train


def test_the_starter_has_the_tutorials_error():
    test_rows = pd.read_csv(HOURS).tail(504)
    errors = test_rows.cnt - load(Store(STARTERS).read("starter-book")).predict(test_rows.to_dict("records"))
    assert 46 < errors.abs().mean() < 49
    assert 71 < (errors**2).mean() ** 0.5 < 76


def test_book_is_well_ahead_of_the_mean_after_a_tenth_of_its_epochs(run):
    trained = run("book", HOURS, epochs=100)
    assert trained.findings.facts["Network"] == "56-10-1, sigmoid"
    assert trained.scores["mae"] < 0.65 * trained.scores["baseline_mae"]


def test_the_classifier_is_ahead_of_the_commoner_class_after_50_epochs(run):
    scores = run("book-classifier", HOURS, epochs=50).scores
    assert scores["error_rate"] < 0.2 < scores["baseline_error_rate"]


def test_the_row_number_fits_its_own_rows_and_is_called_out(run):
    trained = run("book-index", HOURS, epochs=3000)
    assert trained.scores["training_mae"] < 10 < 50 < trained.scores["mae"]
    assert trained.warnings[0].startswith("This model overfits")


def test_temperature_owns_up_to_losing_to_yesterday(run):
    trained = run("temperature", DATA / "tables/temps.csv", epochs=60)
    assert trained.findings.facts["Network"] == "14-128-256-1, sigmoid"
    assert trained.scores["baseline_mae"] == pytest.approx(3.2, abs=0.05)
    assert "A plain guess does better" in trained.warnings[-1]


def test_housing_is_cross_validated_to_the_tutorials_error(run):
    trained = run("housing", DATA / "tables/housing.csv", epochs=40)
    assert "404 training rows, 102 test rows" in trained.findings.facts["Data"]
    assert trained.scores["mae"] < 2.7
