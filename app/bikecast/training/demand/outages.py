"""Takes out of the training data what says nothing about demand, by the rules that a served model applies."""

import numpy as np
import torch
from torch import Tensor

from bikecast.model.demand.corrections.plausibility import Plausibility
from bikecast.model.demand.corrections.screening import Screening, both_flows
from bikecast.model.demand.corrections.station_status import NEVER, StationLifecycle
from bikecast.model.demand.inputs.calendar import Calendar
from bikecast.model.demand.settings import DemandSettings

_MONTH_HOURS = 29 * 24
_STATIONS_AT_ONCE = 128  # bounds the memory that years of a large city take


def mask_outages(
    first_hour: int, counts: Tensor, exposure: Tensor, calendar: Calendar, settings: DemandSettings
) -> StationLifecycle:
    """Makes absurd counts, a shut system and silent stations unknown, in place. Returns the stations' status.

    No network exists yet, so plain averages stand in for the trips that were due.
    """
    screening, has_row = Screening(settings.screening), both_flows(exposure) > 0
    opened = torch.where(has_row.any(0), first_hour + has_row.byte().argmax(0), NEVER)
    for columns in _parts(counts):
        _make_unknown(
            counts[:, columns], exposure[:, columns], screening.absurd_counts(counts[:, columns], exposure[:, columns])
        )

    trips, covered = both_flows(counts).clone(), both_flows(exposure)
    due = covered * (trips.sum(0) / covered.sum(0).clamp(min=1))
    total, total_due = trips.sum(1), due.sum(1)
    shut = Plausibility(settings.doubts).shut_hours(total, _due_by_hour_and_month(total, total_due, calendar))
    _make_unknown(counts, exposure, shut[:, None, None])
    status = StationLifecycle(settings.screening, opened, torch.full_like(opened, NEVER))
    if len(opened) == 1:
        return status

    due *= (~shut * total / total_due.clamp(min=1e-9))[:, None]
    quiet = torch.zeros(len(opened), dtype=torch.bool)
    for columns in _parts(counts):
        silent, silence = screening.silent_hours(trips[:, columns], due[:, columns])
        _make_unknown(counts[:, columns], exposure[:, columns], silent[..., None])
        quiet[columns] = silence.is_long
    end_hour, window = first_hour + len(trips), min(settings.state.window_hours, len(trips))
    listed = StationLifecycle(settings.screening, opened.where(has_row[-window:].any(0), NEVER), status.quiet_since)
    lately = listed.advance(listed.no_activity(len(opened)), end_hour - window, trips[-window:] > 0, has_row[-window:])
    quiet |= listed.absent(lately, end_hour) | (opened != NEVER) & (lately.hours_with_trips == 0)
    after_last_trip = torch.where(trips.any(0), end_hour - (trips > 0).flip(0).byte().argmax(0), first_hour)
    return StationLifecycle(settings.screening, opened, torch.where(quiet, after_last_trip, NEVER))


def _due_by_hour_and_month(total: Tensor, flat_due: Tensor, calendar: Calendar) -> Tensor:
    """Returns `flat_due`, given the shape of the average day and the level of the month around each hour."""
    by_hour = calendar.hour.bincount(total, 24) / calendar.hour.bincount(flat_due, 24).clamp(min=1e-9)
    month = np.ones(min(_MONTH_HOURS, len(total)))
    seen, due = (torch.from_numpy(np.convolve(values.numpy(), month, "same")) for values in (total, flat_due))
    return (flat_due * by_hour[calendar.hour] * (seen / due.clamp(min=1e-9)).clamp(min=0.25)).float()


def _parts(counts: Tensor) -> list[slice]:
    return [slice(first, first + _STATIONS_AT_ONCE) for first in range(0, counts.size(1), _STATIONS_AT_ONCE)]


def _make_unknown(counts: Tensor, exposure: Tensor, marked: Tensor) -> None:
    counts.masked_fill_(marked, 0)
    exposure.masked_fill_(marked, 0)
