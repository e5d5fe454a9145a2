"""Fits the ways in which stations differ, and how recent counts should correct them in systems of any age."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from bikecast.data.history import DataSet
from bikecast.model.demand.corrections.stations import StationCorrection, StationRatios
from bikecast.model.demand.inputs.calendar import Calendar
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.model.demand.settings import default_settings
from bikecast.progress import ignore_progress
from bikecast.training.demand.descent import descend
from bikecast.training.demand.examples import Examples
from bikecast.training.demand.pretrained import Pretrained, SharedInputs, new_station_network
from bikecast.training.demand.station_correction import fit_station_correction
from bikecast.training.demand.station_days import StationDays, StationSample, held_out_sample, station_days
from bikecast.training.demand.stations import StationLoss, fit_stations
from bikecast.training.demand.youth import youth

# Each system is replayed as if it had been trained on only so many days, and then used for three weeks.
_YOUNG_DAYS, _DAYS_IN_USE = (0, 0, 1, 3, 3, 7, 14, 14, 28, 56), 21
_GROWN_ORIGINS, _YOUNG_ORIGINS = 300, 25


def fit_station_neurons(systems: Sequence[Examples], shared: SharedInputs, effort: float) -> Ensemble:
    """Fits one network with outputs for all systems' stations. Only its hidden layers carry over."""
    losses, sizes = [StationLoss(system) for system in systems], [system.counts[0].numel() for system in systems]
    network, outputs = new_station_network(shared.calendar, shared.weather, sum(sizes)), torch.arange(sum(sizes))

    def loss() -> Tensor:
        return torch.stack([one(network, own) for one, own in zip(losses, outputs.split(sizes), strict=True)]).sum()

    others = [network.first_bias, network.second_bias, network.output, network.output_bias]
    groups = [
        {"params": [network.from_calendar, network.from_weather, network.second], "lr": 0.015, "weight_decay": 0.7},
        {"params": others, "lr": 0.015, "eps": 1e-12},
    ]
    for _ in descend(groups, int(1000 * effort), loss, ignore_progress):
        pass
    return network.requires_grad_(False)


def fit_shared_correction(
    systems: Sequence[tuple[DataSet, Examples]], pretrained: Pretrained, effort: float
) -> StationCorrection:
    """Fits one correction to the errors of networks that have learned from anything between nothing and years."""
    settings, drawn = default_settings(), []
    for data, rows in systems:
        for sample, hours_learned, origins in _samples(data, rows, pretrained, effort):
            young = settings.stations._replace(youth=youth(hours_learned))
            ratios, window = StationRatios(young, settings.dispersion.longest_lead), settings.state.window_hours
            drawn.append(station_days(sample, ratios, None, window, max(int(origins * effort), 1), ignore_progress))
    arrays = zip(*((one.inputs, one.counts, one.expected, one.exposure) for one in drawn), strict=True)
    days = StationDays(1, *map(torch.cat, arrays))
    correction = StationCorrection(ratios)
    fit_station_correction(days, correction, int(4000 * effort), batch=128, pull=0.05, progress=ignore_progress)
    return correction


def _samples(
    data: DataSet, rows: Examples, pretrained: Pretrained, effort: float
) -> Iterator[tuple[StationSample, int, int]]:
    """Yields samples of a system, each with the hours that its network learned and the origins to draw from it."""

    def start() -> Ensemble:
        shared = pretrained.about.inputs
        return pretrained.station_network(shared.calendar, shared.weather, rows.counts[0].numel())

    grown = fit_stations(rows, data.stations, start(), effort, ignore_progress)
    yield held_out_sample(rows, grown), rows.hours_counted, _GROWN_ORIGINS
    for days in _YOUNG_DAYS:
        learned, hours = 24 * days, 24 * (days + _DAYS_IN_USE)
        counted = rows.exposure.any((1, 2)).float().unfold(0, hours, 1).mean(1)
        first = int(torch.multinomial((counted >= 0.95 * counted.max()).float(), 1))
        part, network = _hours(rows, first, first + hours), start()
        if days:
            fit_stations(_hours(part, 0, learned), data.stations, network, effort, ignore_progress)
        with torch.no_grad():
            logits = network(network.hidden(part.calendar.inputs, part.weather[None])[1]).view_as(part.counts)
        one_week, origins = torch.zeros(hours, dtype=torch.int64), torch.arange(max(learned, 1), hours - 24)
        sample = part.counts, part.exposure, part.calendar, logits.exp(), one_week, torch.zeros_like(logits[:1])
        yield StationSample(*sample, origins), learned, _YOUNG_ORIGINS


def _hours(rows: Examples, first: int, end: int) -> Examples:
    by_hour = {name: values[first:end] for name, values in vars(rows).items() if isinstance(values, Tensor)}
    return replace(rows, calendar=Calendar(*(values[first:end] for values in rows.calendar)), **by_hour)  # type: ignore[arg-type]
