"""Keeps events and closures out of the ordinary demand that a model learns, and then learns the events' own."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from bikecast.clock import HOUR_SECONDS
from bikecast.data.history import DataSet
from bikecast.data.system import Station, station_index
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.corrections.screening import level_of
from bikecast.model.demand.corrections.station_status import NEVER, StationLifecycle
from bikecast.model.demand.events.spans import EventSpan, columns_of, during, event_spans, hour_bounds, touched
from bikecast.model.demand.events.substitution import Substitution
from bikecast.model.demand.inputs.hours import Hours, hours_of
from bikecast.model.demand.inputs.neighbours import station_positions
from bikecast.model.demand.network.whole import DemandNetwork, Past
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE
from bikecast.model.demand.settings import DemandSettings

_HOURS_AT_ONCE = 8 * 168
_LEAST_ORDINARY = 0.2  # of the counts; with less, as in a first week that is all festival, they must all serve


def allow_for_events(data: DataSet, counts: Tensor, exposure: Tensor, settings: DemandSettings) -> None:
    """Makes the counts of events and closures unknown, and raises the exposure of closed stations' neighbours.

    It works in place. No network exists yet, so each station's average stands in for the trips that were due.
    """
    if not (events := _spans(data)):
        return
    hours = hours_of(data.system, data.history.first_hour, len(counts))
    crowded = touched(hour_bounds(hours), during(hours, events, closures=False), counts.size(1))[..., None]
    if (exposure * ~crowded).sum() >= _LEAST_ORDINARY * exposure.sum():
        exposure.masked_fill_(crowded, 0)
    is_open = ~touched(hour_bounds(hours), during(hours, events, closures=True), counts.size(1))[..., None]
    usual = (counts * (is_open & (exposure > 0))).sum(0) / (exposure * is_open).sum(0).clamp(min=1)

    substitution, positions = Substitution(settings.substitution), _positions(data)
    for rows, part in _parts(data):
        if closures := during(part, events, closures=True):
            in_service = ((counts[rows].sum((0, 2)) > 0) | ~is_open[rows, :, 0]).float()
            closing = substitution.closing(part, closures, positions, in_service)
            exposure[rows] *= substitution.exposure(usual.expand_as(counts[None, rows]), closing)[0]
    counts.masked_fill_(exposure == 0, 0)


def excuse_absences(data: DataSet, status: StationLifecycle) -> None:
    """Revives the stations that seem to have gone quiet only because an event or a closure hid their last days."""
    settings, quiet_since = status.settings, status.quiet_since
    for event in _spans(data):
        if event.until > (data.history.end_hour - settings.absent_hours) * HOUR_SECONDS:
            columns = columns_of(event, len(quiet_since))
            quiet_since[columns[quiet_since[columns] + settings.silent_hours >= event.start // HOUR_SECONDS]] = NEVER


@torch.no_grad()
def learn_crowds(data: DataSet, flows: list[int], network: DemandNetwork) -> None:
    """Gives a finished network the extra trips of each kind of event, as it would find them in recent counts."""
    events, crowds, history = _spans(data), network.events.crowds, data.history
    if not events:
        return
    added = network.add_stations(_positions(data), torch.zeros(0, dtype=torch.int64))
    fields = [WEATHER_COLUMNS.index(field) for field in network.weather.fields]
    for rows, hours in _parts(data):
        if not during(hours, events, closures=False):
            continue
        around = history.exactly(
            history.first_hour + rows.start - HOURS_BEFORE, history.first_hour + rows.stop + HOURS_AFTER
        )
        arrays = (
            around.weather.take(fields, -1),
            history.counts[rows].take(flows, -1),
            history.shares[rows].take(flows, -1),
        )
        checkpoint = network.advance(None, Past(hours, *map(torch.from_numpy, arrays)), added, events)
        weight = float(np.exp((rows.stop - len(history.counts)) / crowds.settings.lifetime_hours))
        for kind, sums in crowds.at_level(checkpoint.crowds, level_of(checkpoint.state.volumes)).items():
            crowds.trained[kind] = weight * sums + crowds.trained.get(kind, 0)


def _spans(data: DataSet) -> list[EventSpan]:
    return event_spans(data.events, station_index(data.stations))


def _positions(data: DataSet) -> Tensor:
    return station_positions(data.stations or [Station(station_id="")])


def _parts(data: DataSet) -> Iterator[tuple[slice, Hours]]:
    """Yields the history's rows in parts of equal length, each with its hours."""
    length = len(data.history.counts)
    for rows in np.array_split(np.arange(length), -(-length // _HOURS_AT_ONCE)):
        first = int(rows[0])
        yield slice(first, first + len(rows)), hours_of(data.system, data.history.first_hour + first, len(rows))
