"""All that a forecast of some hours needs before their weather is known. Requests for the same hours share it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.model.demand import drift, spread
from bikecast.model.demand.fading import faded
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.net_flow import NetFlow
from bikecast.model.demand.outages import SILENT_HOURS
from bikecast.model.demand.recent import Recent
from bikecast.model.demand.roster import Roster
from bikecast.model.demand.station_correction import slots
from bikecast.model.demand.weather import padded

NEW_HOURS = 14 * 24
_QUIET_FACTOR = 0.002
_DISPERSION_WITHOUT_COUNTS = 0.25
_MOST_RAIN_RELIEF = 0.6  # recent counts may say that rain matters less than was learned, never that it helps
_CELLS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Outlook:
    roster: Roster
    first_hour: int
    times: list[str]
    observed_until: str | None
    calendar: Tensor
    typical: Floats
    weather: Floats
    """The window with its margins, known only before the start."""
    drift_by_hour: Tensor
    """hours x flows."""
    drift_by_weather: Tensor
    spread_by_hour: Tensor
    ageing: Tensor
    staleness: Tensor
    statuses: list[str]
    presence: Tensor
    """stations x 1: nearly 0 for a quiet one."""
    factors: Tensor
    """hours x stations x flows, like `dispersion`: what recent counts multiply each share by."""
    dispersion: Tensor
    net_flow: NetFlow | None


def outlook(
    model: DemandModel, roster: Roster, recent: Recent | None, until: int | None, first: int, count: int, before: Floats
) -> Outlook:
    """`until` is the end of the latest counts, and `before` the weather of the HOURS_BEFORE hours up to `first`."""
    hours, clock, spans = model.calendar(first, count), model.system.clock, model.facts.spans
    ahead = torch.arange(count) + 1.0 + (first - until if until is not None else 0)
    lead = ahead if recent else torch.full((count,), float(spread.LONGEST_LEAD))
    features = torch.from_numpy(drift.calendar_features(hours))
    coefficients = torch.zeros(count, features.size(1) + drift.WEATHER_FEATURES)
    if recent:
        coefficients = faded(lead[:, None] / model.network.drift.fading) @ recent.coefficients
    by_calendar, by_weather = coefficients.split([features.size(1), drift.WEATHER_FEATURES], -1)
    by_weather[:, 0].clamp_(min=-_MOST_RAIN_RELIEF)
    unrest = (recent.unrest if recent else torch.zeros(())).expand(count)
    off, festive = torch.from_numpy(hours.off).float(), torch.from_numpy(hours.festive).float()

    cells = (count, len(roster.columns), len(model.flows))
    factors, dispersion = torch.ones(cells), torch.full(cells, _DISPERSION_WITHOUT_COUNTS)
    slot, week_hour = slots(hours)
    if recent and recent.record:
        for rows in torch.arange(count).split(max(_CELLS_AT_ONCE // (cells[1] * cells[2]), 1)):
            inputs = recent.record.features(slot[rows], week_hour[rows], lead[rows])
            factors[rows], dispersion[rows] = map(torch.exp, model.network.station_correction(*inputs))
    net_flow = None
    if recent and recent.net_record:
        net_flow = recent.net_record.ahead(model.network.net_weights, slot, week_hour, lead)
    quiet = recent.quiet if recent else roster.quiet_since < first - SILENT_HOURS
    new = roster.opened > max((until or first) - NEW_HOURS, roster.opened.min() + 24)
    return Outlook(
        roster=roster,
        first_hour=first,
        times=[clock.iso(hour) for hour in range(first, first + count)],
        observed_until=None if until is None else clock.iso(until),
        calendar=torch.from_numpy(hours.inputs(model.calendar_inputs)),
        typical=model.climate.typical(first, count),
        weather=padded(before, before=0, unknown=count),
        drift_by_hour=(features * by_calendar).sum(-1, keepdim=True) + (recent.balance if recent else 0),
        drift_by_weather=by_weather,
        spread_by_hour=spread.hour_features(lead, unrest, off, festive),
        ageing=spread.ageing(torch.arange(count) + first - int(spans[-1, 1]), int(np.diff(spans).sum())),
        staleness=spread.staleness(ahead),
        statuses=np.where(quiet, "quiet", np.where(new, "new", "active")).tolist(),
        presence=torch.where(torch.from_numpy(quiet), _QUIET_FACTOR, 1.0)[:, None],
        factors=factors,
        dispersion=dispersion,
        net_flow=net_flow,
    )
