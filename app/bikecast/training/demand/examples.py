"""A data set as the tensors that a demand model learns from."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import DataSet, Floats
from bikecast.model.demand import outages
from bikecast.model.demand.calendar import Calendar, calendar
from bikecast.model.demand.observance import Observance
from bikecast.model.demand.outages import both_flows
from bikecast.model.demand.recent import RECENT_HOURS
from bikecast.model.demand.stored import NEVER
from bikecast.model.demand.weather import CHANNELS, DAMPING, Climate, channel_values, climate_terms, padded
from bikecast.model.scaling import Scaling
from bikecast.training.demand.observance import fit_observance

MEMBERS = 5
_YEAR_HOURS = 8766
_SHOWERY = ("cloud", "rain", "rain_amount")  # typically the same at any hour and season
_SEASONS_NEED_HOURS = 1.5 * _YEAR_HOURS  # with less, the time of year cannot be told from growth


@dataclass(frozen=True)
class Examples:
    hours: Calendar
    calendar_inputs: list[str]
    calendar: Tensor
    climate: Climate
    observance: Observance
    scaling: Scaling
    weather: Tensor
    counts: Tensor
    """hours x stations x flows, like `exposure`; both are 0 where a count says nothing about demand."""
    exposure: Tensor
    held_out_by: Tensor
    """For each hour, the member that does not learn from it."""
    opened: NDArray[np.int64]
    quiet_since: NDArray[np.int64]

    @property
    def damping_inputs(self) -> int:
        return sum(channel in DAMPING for channel in self.climate.input_channels.values())


def learned_by(held_out_by: Tensor) -> Tensor:
    """members x rows."""
    return held_out_by != torch.arange(MEMBERS)[:, None]


def examples(data: DataSet, flows: list[int]) -> Examples:
    history = data.history
    first, length = history.first_hour, len(history.counts)
    hours = calendar(data.system, first, length)
    counts, exposure = outages.counts_and_exposure(history, flows)
    opened, quiet_since = _mask_outages(counts, exposure, hours)
    observance = fit_observance(hours, counts.sum(axis=(1, 2)), exposure.sum(axis=(1, 2)))
    hours = calendar(data.system, first, length, observance)

    names = [name for topic in hours.topics.values() for name, column in topic.items() if np.ptp(column * 1.0) > 0.1]
    if exposure.any(axis=(1, 2)).sum() < _SEASONS_NEED_HOURS * 0.6 or length < _SEASONS_NEED_HOURS:
        names = [name for name in names if not name.startswith("year_") or name == "year_end"]
    climate = fit_climate(history.weather, first)
    inputs = climate.inputs(padded(history.weather), climate.typical(first, length))[0][0]
    centred = [name for name, channel in climate.input_channels.items() if channel not in DAMPING]
    scaling = Scaling.fit(centred, inputs[:, : len(centred)]).of(list(climate.input_channels))

    # Whole runs of days are held out, because an hour's error is much like its neighbours'. The last is learned by all
    # but one member, like any other.
    block = 24 * int(np.clip(length // 24 // (4 * MEMBERS), 1, 6))
    return Examples(
        hours=hours,
        calendar_inputs=names,
        calendar=torch.from_numpy(hours.inputs(names)),
        climate=climate,
        observance=observance,
        scaling=scaling,
        weather=torch.from_numpy(scaling.apply(inputs)),
        counts=torch.from_numpy(counts),
        exposure=torch.from_numpy(exposure),
        held_out_by=(torch.arange(length) + int(hours.hour[0])) // block % MEMBERS,
        opened=np.where(opened == NEVER, NEVER, opened + first),
        quiet_since=np.where(quiet_since == NEVER, NEVER, quiet_since + first),
    )


def fit_climate(weather: Floats, first_hour: int) -> Climate:
    values, terms = channel_values(weather), climate_terms(first_hour, len(weather))
    coefficients, limits = np.zeros((len(CHANNELS), len(terms)), np.float32), np.zeros((len(CHANNELS), 2), np.float32)
    known = (~np.isnan(values)).sum(axis=1) >= min(len(weather) / 4, 28 * 24)
    for row, channel in enumerate(CHANNELS):
        if not known[row]:
            continue
        seen = np.flatnonzero(~np.isnan(values[row]))
        low, high = values[row, seen].min(), values[row, seen].max()
        limits[row] = (0, np.inf) if channel in DAMPING else (low - (high - low) / 10, high + (high - low) / 10)
        used = 1 if channel in _SHOWERY else len(terms)
        if used > 1 and len(np.unique(seen % _YEAR_HOURS // 168)) < 30:
            # Too little of the year for its cycle: the last weeks are the best guess at the coming ones.
            seen, used = seen[-28 * 24 :], used - 2
        coefficients[row, :used] = np.linalg.lstsq(terms[:used, seen].T, values[row, seen], rcond=1e-2)[0]
    return Climate(known, coefficients, limits)


def _mask_outages(counts: Floats, exposure: Floats, hours: Calendar) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Makes outages and absurd counts unknown. Returns each station's first row, and where the quiet ones stopped."""
    trips, covered = both_flows(counts), both_flows(exposure)
    counted = covered > 0
    opened = np.where(counted.any(axis=0), counted.argmax(axis=0), NEVER)
    busiest = np.quantile(trips, 0.999, axis=0, method="lower")
    absurd = trips > 20 * busiest + 200
    trips[absurd], covered[absurd] = 0, 0

    due = covered * (trips.sum(axis=0) / np.maximum(covered.sum(axis=0), 1))
    total, total_due = trips.sum(axis=1), due.sum(axis=1)
    by_hour = np.bincount(hours.hour, total, 24) / np.maximum(np.bincount(hours.hour, total_due, 24), 1e-9)
    month = np.ones(min(29 * 24, len(total)))
    level = np.convolve(total, month, "same") / np.maximum(np.convolve(total_due, month, "same"), 1e-9)
    idle = outages.shut_hours(total, total_due * by_hour[hours.hour] * np.maximum(level, 0.25))[:, None] | absurd
    quiet = np.zeros(trips.shape[1], bool)
    if trips.shape[1] > 1:
        due *= ~idle * (total / np.maximum(total_due, 1e-9))[:, None]
        silent = outages.silent_hours(trips, due)
        lately = counted[-RECENT_HOURS:]
        quiet = silent[-1] | outages.absent_stations(lately, np.asarray(lately.any(axis=0)))
        quiet |= (opened != NEVER) & ~trips[-RECENT_HOURS:].any(axis=0)
        idle = idle | silent
    counts[idle], exposure[idle] = 0, 0
    last_trip = np.where(trips.any(axis=0), len(trips) - (trips[::-1] > 0).argmax(axis=0), 0)
    return opened, np.where(quiet, last_trip, NEVER)
