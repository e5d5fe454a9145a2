"""From several systems' data sets to the weights that every training starts from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor, nn

from bikecast.data.history import DataSet
from bikecast.progress import ignore_progress
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.pretrained import About, Pretrained
from bikecast.training.demand.stations import fit_stations
from bikecast.training.demand.system import SystemLoss
from bikecast.training.pretraining.inputs import shared_examples, shared_inputs
from bikecast.training.pretraining.stations import fit_shared_correction, fit_station_neurons
from bikecast.training.pretraining.totals import fit_average_system, fit_deviations


def pretrain(data_sets: Sequence[DataSet], credit: Sequence[str], effort: float = 1) -> Pretrained:
    """Fits every shared part. At least one system needs temperatures, and one stations with both flows."""
    torch.manual_seed(0)
    shared = shared_inputs(data_sets)
    systems = [(data, shared_examples(data, shared)) for data in data_sets]
    with_stations = [(data, rows) for data, rows in systems if data.stations and rows.counts.size(-1) == 2]
    rates = [float(rows.counts[..., 0].sum() / rows.exposure[..., 0].sum()) for _, rows in with_stations]
    rate = round(math.exp(fmean(map(math.log, rates))), 2)

    weights = _named("stations", fit_station_neurons([rows for _, rows in with_stations], shared, effort))
    del weights["stations.output"], weights["stations.output_bias"]
    so_far = Pretrained(About(credit=list(credit), inputs=shared, departures_an_hour=rate, deviations={}), weights)
    totals = [SystemLoss(rows, _coverage(data, rows, so_far, effort)) for data, rows in systems]
    network = fit_average_system(totals, shared, effort)
    about = so_far.about.model_copy(update={"deviations": fit_deviations(totals, shared, effort)})
    correction = fit_shared_correction(with_stations, so_far, effort)
    weights = weights | _named("system", network) | _named("station_correction", correction)
    return replace(so_far, about=about, weights=weights)


def _coverage(data: DataSet, rows: Examples, pretrained: Pretrained, effort: float) -> Tensor:
    if not data.stations:
        return rows.exposure[:, 0]
    shared = pretrained.about.inputs
    network = pretrained.station_network(shared.calendar, shared.weather, rows.counts[0].numel())
    return fit_stations(rows, data.stations, network, effort / 10, ignore_progress).coverage


def _named(part: str, module: nn.Module) -> dict[str, Tensor]:
    return {f"{part}.{name}": values for name, values in module.state_dict().items()}
