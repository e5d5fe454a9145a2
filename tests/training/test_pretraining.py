import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bikecast.data.folder import write_data_set
from bikecast.data.simulation import simulate
from bikecast.training.backtest import replay
from bikecast.training.demand.pretrained import SHIPPED, Pretrained, shipped
from bikecast.training.demand.untrained import untrained
from bikecast.training.pretraining.periods import read_without_periods
from tests.conftest import END

SCRIPT = Path(__file__).parents[2] / "scripts" / "pretrain.py"


@pytest.fixture
def periods(tmp_path):
    path = tmp_path / "periods.toml"
    path.write_text('[test]\nset = "town"\nstart = "2025-05-05"\ndays = 7\n', "utf-8")
    return path


def test_the_shipped_weights_are_small_and_credited():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 300_000
    assert all(source in " ".join(shipped().about.credit) for source in ("Fanaee-T", "Seoul", "Citi Bike", "POGOH"))


def test_a_test_period_is_left_out_of_its_own_set_alone(town, periods, tmp_path):
    for name, hours_left_out in {"town": range(END - 4 * 168, END - 3 * 168), "other": []}.items():
        write_data_set(town.data, tmp_path / name)
        history = read_without_periods(tmp_path / name, periods).history
        assert list(history.first_hour + np.flatnonzero(np.isnan(history.counts).all((1, 2)))) == list(hours_left_out)


def test_the_script_learns_a_day_that_another_town_has_too(town, periods, tmp_path):
    write_data_set(simulate(4, 80, seed=1, end=END).data, tmp_path / "town")
    write_data_set(simulate(0, 28, seed=2, end=END).data, tmp_path / "city")
    options = "--leave-out", periods, "--credit", "synthetic", "--effort", "0.04", "--out", tmp_path / "out"
    subprocess.run([sys.executable, SCRIPT, tmp_path / "town", tmp_path / "city", *options], check=True)
    model = untrained(town.data.system, town.data.stations, END - 168, pretrained=Pretrained.read(tmp_path / "out"))
    week = replay(model.load(), town.data, range(END - 168, END, 168), hours=168, live=False)
    assert np.corrcoef(week.mean[0, :, 0, 0], town.rates[-168:, :, 0].sum(1))[0, 1] > 0.8
