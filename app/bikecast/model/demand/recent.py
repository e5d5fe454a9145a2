"""What the last weeks of counts say, boiled down to what a forecast needs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import History
from bikecast.model.demand import drift, outages
from bikecast.model.demand.fading import fading_weights
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.net_flow import NetRecord
from bikecast.model.demand.outages import Mask, both_flows
from bikecast.model.demand.roster import Roster
from bikecast.model.demand.station_correction import StationRecord, share_out, slots, station_record
from bikecast.model.demand.weather import HOURS_BEFORE, padded

RECENT_HOURS = 8 * 168
_CAP_TIMES, _CAP_TRIPS = 5, 15
_BALANCE_HOURS, _BALANCE_TRIPS = 250, 200


@dataclass(frozen=True)
class Recent:
    end_hour: int
    coefficients: Tensor
    unrest: Tensor
    balance: Tensor
    """For each flow, the log of how far it ran above the other. Stock targets rest on their difference."""
    record: StationRecord | None
    net_record: NetRecord | None
    quiet: Mask


def believable(counts: Tensor, expected: Tensor) -> Tensor:
    """Caps each count at several times what its station has been doing. One far past even that is a typing error."""
    suspects = torch.add(counts, expected, alpha=-_CAP_TIMES).amax(0) > _CAP_TRIPS
    if not suspects.any():
        return counts
    seen, due = counts[:, suspects], expected[:, suspects]
    level = (torch.minimum(seen, 30 * due + 30).sum(0) + 5) / (due.sum(0) + 5)
    cap, counts = _CAP_TIMES * due * level.clamp(min=1) + _CAP_TRIPS, counts.clone()
    counts[:, suspects] = torch.where(seen > 20 * cap, due * level, torch.minimum(seen, cap))
    return counts


def summarise(model: DemandModel, roster: Roster, history: History) -> Recent:
    """`history` ends with the last count, and begins HOURS_BEFORE early for the sake of its weather."""
    window = history.between(history.first_hour + HOURS_BEFORE, history.end_hour)
    first, length = window.first_hour, len(window.counts)
    hours = model.calendar(first, length)
    weather, _ = model.scaled_weather(padded(history.weather, before=0), model.climate.typical(first, length))
    run = model.run(torch.from_numpy(hours.inputs(model.calendar_inputs)), weather)
    counts, exposure = map(torch.from_numpy, outages.counts_and_exposure(window, model.flow_positions))
    expected = run.log_total[0, :, None].exp() * roster.shares(run.logits[0]) * exposure
    counts = believable(counts, expected)

    trips, due = both_flows(counts.numpy()), both_flows(expected.numpy())
    telling = ~outages.shut_hours(trips.sum(axis=1), due.sum(axis=1))[:, None]
    quiet, record, net_record = np.zeros(len(roster.columns), bool), None, None
    if model.stations:
        silent = outages.silent_hours(trips, both_flows(share_out(counts, expected).numpy()) * telling)
        gone = roster.quiet_since < window.end_hour - outages.SILENT_HOURS
        gone &= ~((trips > 0) & (np.arange(first, window.end_hour)[:, None] >= roster.quiet_since)).any(axis=0)
        has_opened = (roster.opened < window.end_hour) | (due > 0).any(axis=0)
        quiet = gone | silent[-1] | outages.absent_stations(due > 0, has_opened & ~gone)
        telling = telling & ~silent & ~gone
    for values in (counts, expected, exposure):
        values.mul_(torch.from_numpy(telling[..., None]))
    if model.stations:
        slot, week_hour = slots(hours)
        record = station_record(counts, share_out(counts, expected), slot, week_hour)
        net_record = NetRecord.of(counts, exposure, slot, week_hour) if len(model.flows) > 1 else None

    last = slice(-drift.DRIFT_HOURS, None)
    by_weather = drift.weather_features(run.damped[0], weather[0], model.climate.has_temperature)
    features = torch.cat([torch.from_numpy(drift.calendar_features(hours)), by_weather], -1)
    total, total_due = counts[last].sum((1, 2)), expected[last].sum((1, 2))
    coefficients, unrest = model.network.drift(features[last], drift.surprise(total, total_due), total_due)
    return Recent(window.end_hour, coefficients, unrest, _balance(counts, expected), record, net_record, quiet)


def _balance(counts: Tensor, expected: Tensor) -> Tensor:
    fading = fading_weights(len(counts), (_BALANCE_HOURS,))[0]
    seen, due = torch.tensordot(fading, counts, 1).sum(0), torch.tensordot(fading, expected, 1).sum(0)
    return torch.log((seen + _BALANCE_TRIPS) / (due * seen.sum() / due.sum().clamp(min=1e-9) + _BALANCE_TRIPS))
