"""A data set as the tensors that a demand model learns from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import DataSet
from bikecast.model.demand.corrections.screening import known_counts
from bikecast.model.demand.corrections.station_status import StationLifecycle
from bikecast.model.demand.inputs.calendar import Calendar, CalendarEncoder
from bikecast.model.demand.inputs.hours import hours_of
from bikecast.model.demand.inputs.observance import Observance
from bikecast.model.demand.inputs.weather import WeatherEncoder
from bikecast.model.demand.settings import DemandSettings
from bikecast.model.scaling import Scaling
from bikecast.training.demand.climate import YEAR_HOURS, fit_weather_encoder, weather_inputs
from bikecast.training.demand.events import allow_for_events, excuse_absences
from bikecast.training.demand.observance import fit_observance
from bikecast.training.demand.outages import mask_outages
from bikecast.training.demand.pretrained import MEMBERS, SharedInputs

_SEASONS_NEED_HOURS = 1.5 * YEAR_HOURS  # with less, the time of year cannot be told from growth


@dataclass(frozen=True)
class Examples:
    """Each tensor has a row for each hour."""

    calendar_encoder: CalendarEncoder
    calendar: Calendar
    weather_encoder: WeatherEncoder
    scaling: Scaling
    weather: Tensor
    status: StationLifecycle
    counts: Tensor
    """hours x stations x flows, like `exposure`. Both are 0 where a count says nothing about demand."""
    exposure: Tensor
    held_out_by: Tensor
    """The member that does not learn from each hour."""

    @property
    def hours_counted(self) -> int:
        return int(self.exposure.flatten(1).any(1).sum())


def learned_by(held_out_by: Tensor) -> Tensor:
    """Marks the rows that each member learns from: members x rows."""
    return held_out_by != torch.arange(MEMBERS)[:, None]


def examples(data: DataSet, flows: list[int], settings: DemandSettings, shared: SharedInputs) -> Examples:
    """Fits the encoders of the inputs to a data set, and returns them with its hours."""
    history, length = data.history, len(data.history.counts)
    hours = hours_of(data.system, history.first_hour, length)
    every_holiday_off = CalendarEncoder(data.system, Observance({})).forward(hours)
    counts, exposure = known_counts(history, flows)
    allow_for_events(data, counts, exposure, settings)
    status = mask_outages(history.first_hour, counts, exposure, every_holiday_off, settings)
    excuse_absences(data, status)
    observance = fit_observance(every_holiday_off, counts.sum((1, 2)).numpy(), exposure.sum((1, 2)).numpy())

    columns = CalendarEncoder(data.system, observance).columns(hours)
    names = [
        name for name, column in columns.items() if name in shared.calendar or np.ptp(column.double().numpy()) > 0.1
    ]
    if length < _SEASONS_NEED_HOURS or exposure.any((1, 2)).sum() < 0.6 * _SEASONS_NEED_HOURS:
        names = [name for name in names if not name.startswith(("year_sin", "year_cos"))]
    calendar_encoder = CalendarEncoder(data.system, observance, names)
    calendar = calendar_encoder.forward(hours)
    weather_encoder, scaling = fit_weather_encoder(history, shared)

    # Whole runs of days are held out, because an hour's error is much like its neighbours'. The last is learned by all
    # but one member, like any other.
    block = 24 * int(np.clip(length // 24 // (4 * MEMBERS), 1, 6))
    return Examples(
        calendar_encoder=calendar_encoder,
        calendar=calendar,
        weather_encoder=weather_encoder,
        scaling=scaling,
        weather=weather_inputs(weather_encoder, history),
        status=status,
        counts=counts,
        exposure=exposure,
        held_out_by=(torch.arange(length) + calendar.hour[0]) // block % MEMBERS,
    )
