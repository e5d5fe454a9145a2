import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bikecast.cli.main import main
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.store.store import Store
from bikecast.training.recipes.recipe import read_recipe
from tests.tables import DEPOTS, repairs, train_on

ROW = {"depot": "Harbour", "trips": 1000, "rain_mm": 1.5}
BRIEF = {"epochs": 2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("own"))[1]


def test_it_learns_the_rule_of_the_table(model):
    assert model.predict([ROW, ROW | {"depot": "Zürich West", "trips": 500}]) == pytest.approx([42, 14], abs=1.5)
    assert model.manifest["scores"]["mae"] < 1.2 < 7 < model.manifest["scores"]["baseline_mae"]


def test_a_whole_row_of_text_predicts_like_a_clean_one(model):
    as_read = {"date": "2026-01-01", "depot": " harbour", "trips": "1000", "rain_mm": "1.5", "repairs": ""}
    assert model.predict([as_read]) == model.predict([ROW])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depot": "South"}, r"rows\[1\].depot is 'South', a category never seen in training; those seen are Harbour"),
        ({"trips": "many"}, r"rows\[1\].trips is 'many', but must be a number"),
        ({"trips": None}, r"rows\[1\].trips has no value"),
        ({"trips": 1e6}, r"rows\[1\].trips is 1e\+06, but ran from"),
        ({"rain": 2}, r"rows\[1\].rain is not a column"),
    ],
)
def test_a_bad_cell_is_named(model, change, message):
    with pytest.raises(InvalidInputError, match=message):
        model.predict([ROW, ROW | change])


def test_classes_keep_their_own_names(tmp_path):
    table = repairs().assign(repairs=lambda days: np.where(days.repairs > 30, "overtime", "usual"))
    trained, model = train_on(tmp_path, table, target={"classes": "values"})
    assert model.predict([ROW, ROW | {"depot": "North", "trips": 300}]) == ["overtime", "usual"]
    assert trained.scores["error_rate"] < 0.1


def test_the_floor_holds(tmp_path):
    _, model = train_on(tmp_path, target={"floor": 20})
    assert model.predict([ROW | {"depot": "North", "trips": 200}]) == [20]


def test_torch_alone_predicts_as_the_recipe_page_says(tmp_path):
    _, model = train_on(tmp_path, training=BRIEF)
    (tmp_path / "store").rename(tmp_path / "model_store")
    page = (Path(__file__).parents[3] / "docs/recipes.md").read_text("utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    code += "import sys; assert 'bikecast' not in sys.modules; print(prediction)"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout
    assert model.predict([ROW]) == [round(float(printed), 6)]


@pytest.mark.parametrize("target", [{"floor": 28}, {"classes": "above_mean"}])
def test_model_pt_holds_the_floor_and_the_classes(tmp_path, target):
    _, model = train_on(tmp_path, target=target, training=BRIEF)
    module = torchscript.load((tmp_path / "store/repairs/1/model.pt").read_bytes())
    table = repairs(50)
    inputs = table.assign(**{f"depot={name}": table.depot == name for name in DEPOTS})[module.input_names]
    outputs, predictions = module(torch.tensor(inputs.to_numpy(float))), model.predict(table.to_dict("records"))
    if "classes" in target:
        assert [int(module.output_names[position]) for position in outputs.argmax(1)] == predictions
        assert outputs.sum(1).tolist() == pytest.approx([1] * 50)
    else:
        assert outputs[:, 0].tolist() == pytest.approx(predictions, abs=1e-6)
        assert min(predictions) == 28 < max(predictions)


@pytest.mark.parametrize("keep", ["best", "cross_validated"])
def test_the_test_rows_shape_neither_the_scaling_nor_the_weights(tmp_path, keep):
    altered = repairs()
    altered.loc[240:, ["trips", "repairs"]] *= 3
    models = [train_on(tmp_path, table, training={"keep": keep, "epochs": 12})[1] for table in (repairs(), altered)]
    assert models[0].predict([ROW]) == models[1].predict([ROW])
    scaling = json.loads((tmp_path / "store/repairs/2/scaling.json").read_text())
    assert scaling["trips"]["mean"] == pytest.approx(altered.trips[:240].mean())


def test_another_seed_gives_another_model(tmp_path):
    first, again, other = (train_on(tmp_path, seed=seed, training=BRIEF)[1].predict([ROW]) for seed in (1, 1, 2))
    assert first == again != other


def test_a_constant_column_has_no_say(tmp_path):
    _, model = train_on(tmp_path, repairs().assign(rain_mm=2016), training=BRIEF)
    assert model.predict([ROW | {"rain_mm": 2016}]) == model.predict([ROW | {"rain_mm": 2030}])


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_model(tmp_path):
    typed = repairs().assign(trips=lambda days: days.trips.map("{:,}".format).str.replace(",", "."))
    typed.loc[:20, "depot"] = typed.depot.str.replace(" ", "\N{NO-BREAK SPACE}")
    saved = "Workshop log\r\n\r\n" + typed.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    clean, other = (train_on(tmp_path, table, training=BRIEF)[1] for table in (repairs(), saved.encode("cp1252")))
    assert clean.manifest["data"] == other.manifest["data"]
    assert clean.predict([ROW | {"depot": "Zürich West"}]) == other.predict([ROW | {"depot": "Zu\u0308rich West"}])


def test_a_point_that_may_group_thousands_is_not_guessed(tmp_path):
    table = repairs().round().assign(trips=lambda days: days.trips.map("{:,}".format).str.replace(",", "."))
    with pytest.raises(InvalidInputError, match=r"column 'trips': '1\.\d+' may be a fraction or thousands"):
        train_on(tmp_path, table)


def test_a_total_row_is_not_an_example(tmp_path):
    table = repairs()
    table.loc[300] = ["Total", "North", *table[["trips", "rain_mm", "repairs"]].sum()]
    trained, model = train_on(tmp_path, table, training=BRIEF)
    assert model.manifest["data"]["test_rows"] == 60
    assert "1 of 301 rows were left out as the total of the others" in " ".join(trained.warnings)


def test_rows_that_are_left_out_are_counted(tmp_path):
    table = repairs()
    table.loc[[4, 9], "rain_mm"], table.loc[299, "depot"] = np.nan, "South"
    table.loc[20, "depot"] = "Harbour."
    warnings = " ".join(train_on(tmp_path, table, training=BRIEF)[0].warnings)
    assert "2 of 300 rows were left out for an empty cell, in rain_mm; the first is row 6" in warnings
    assert "1 of 60 test rows were left out for a category that no training row has, in depot" in warnings
    assert "depot is 'Harbour.' in row 22 alone" in warnings


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"training": {"epoch": 5}}, "recipe.toml: training.epoch: is not a key"),
        ({"network": {"activation": "gelu"}}, "network.activation: Input should be 'sigmoid'"),
        ({"inputs": {"unchanged": ["repairs"]}}, "'repairs' is named twice"),
        ({"inputs": {"unchanged": ["wind"]}}, "table.csv has no column 'wind'; its columns are date, depot"),
        ({"inputs": {"one_hot": [], "unchanged": ["depot"]}}, "table.csv, row 2: depot is .*, but must be a number"),
        ({"split": {"test": 298}}, "300 rows are too few to test on 298"),
        ({"training": {"optimiser": "sgd", "learning_rate": 900}}, "diverged; lower learning_rate"),
    ],
)
def test_a_bad_recipe_names_the_cause_and_stores_nothing(tmp_path, sections, message):
    with pytest.raises(InvalidInputError, match=message):
        train_on(tmp_path, **sections)
    assert "repairs" not in Store(tmp_path / "store").names()


def test_an_unknown_recipe_lists_the_built_in_ones():
    with pytest.raises(InvalidInputError, match="book-classifier, book-index, book, housing, temperature"):
        read_recipe("boook")


def test_a_recipe_cannot_take_a_demand_models_name(tmp_path, trained_store):
    shutil.copytree(trained_store / "city", tmp_path / "store/city")
    with pytest.raises(InvalidInputError, match="city is a demand model"):
        train_on(tmp_path, name="city")


def test_a_shareable_version_holds_no_rows(tmp_path):
    train_on(tmp_path, training=BRIEF, report={"name_rows_by": ["date"]})
    files = [str(tmp_path / "table.csv"), "--recipe", str(tmp_path / "recipe.toml"), "--store", str(tmp_path / "store")]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["train", *files, "--name", "repairs", "--shareable"])
    whole, shared = (b"".join(file.read_bytes() for file in tmp_path.glob(f"store/repairs/{v}/*")) for v in "12")
    assert b"2025-10-01" in whole
    assert b"2025-10-01" not in shared
