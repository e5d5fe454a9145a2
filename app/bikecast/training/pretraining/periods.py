"""Keeps test periods out of pretraining."""

import tomllib
from datetime import datetime
from pathlib import Path

import numpy as np

from bikecast.data.folder import read_data_set
from bikecast.data.history import DataSet
from bikecast.training.demand.train import prepared


def read_without_periods(folder: Path, periods: Path | None) -> DataSet:
    """Reads a data set without the counts of some periods.

    `periods` is a TOML file with a table for each: the folder's name as `set`, a local `start`, and `days`.
    """
    data = prepared(read_data_set(folder))
    for period in tomllib.loads(periods.read_text("utf-8")).values() if periods else ():
        if period["set"] == folder.name:
            first = data.system.clock.hour(datetime.fromisoformat(period["start"]))
            data.history.between(first, first + 24 * period["days"]).counts[:] = np.nan
    return data
