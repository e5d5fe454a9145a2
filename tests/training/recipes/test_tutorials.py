"""The built-in recipes on their real tables."""

from pathlib import Path

import pandas as pd
import pytest

from bikecast.store.loading import load
from bikecast.store.store import STARTERS, Store
from bikecast.training.recipes.train import train_recipe

DATA = Path(__file__).parents[4] / "shared" / "data"
HOURS = DATA / "hourly/hour.csv"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data in ../shared")


@pytest.fixture
def run(tmp_path):
    return lambda recipe, table: train_recipe(table, recipe, recipe, Store(tmp_path), keep_report=False)


def test_book_reaches_the_tutorials_error_and_is_the_starter(run):
    trained, starter = run("book", HOURS), load(Store(STARTERS).read("starter-book"))
    assert trained.findings.facts["Network"] == "56-10-1, sigmoid"
    assert 46 < trained.scores["mae"] < 49
    assert 71 < trained.scores["rmse"] < 76
    test_rows = pd.read_csv(HOURS).tail(504).to_dict("records")
    assert starter.predict(test_rows) == pytest.approx(trained.findings.held_out.predicted, abs=0.5)


def test_the_classifier_gets_one_hour_in_eight_wrong(run):
    assert run("book-classifier", HOURS).scores["error_rate"] == pytest.approx(0.125, abs=0.01)


def test_the_row_number_fits_its_own_rows_and_is_called_out(run):
    trained = run("book-index", HOURS)
    assert trained.scores["training_mae"] < 6 < 50 < trained.scores["mae"]
    assert trained.warnings[0].startswith("This model overfits")


def test_temperature_keeps_an_early_epoch_and_owns_up_to_losing(run):
    trained = run("temperature", DATA / "tables/temps.csv")
    assert trained.findings.facts["Network"] == "14-128-256-1, sigmoid"
    assert trained.scores["baseline_mae"] == pytest.approx(3.2, abs=0.05)
    assert trained.scores["mae"] < 4.3 < 6 < trained.scores["last_epoch_mae"]
    assert "A plain guess does better" in trained.warnings[-1]


def test_housing_is_cross_validated_to_the_tutorials_error(run):
    trained = run("housing", DATA / "tables/housing.csv")
    assert "404 training rows, 102 test rows" in trained.findings.facts["Data"]
    assert trained.scores["mae"] < 2.7
