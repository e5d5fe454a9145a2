"""A demand model of a system that has no counts yet: an average system, with very wide intervals."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from bikecast.data.history import FLOWS
from bikecast.data.system import Station, System
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.corrections.dispersion import DispersionModel
from bikecast.model.demand.corrections.state import Corrections
from bikecast.model.demand.corrections.station_status import NEVER, StationLifecycle
from bikecast.model.demand.corrections.system import SystemCorrection
from bikecast.model.demand.inputs.calendar import CalendarEncoder
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.inputs.hours import Hours, hours_of
from bikecast.model.demand.inputs.observance import Observance
from bikecast.model.demand.inputs.weather import ChannelClimate, WeatherEncoder, climate_terms
from bikecast.model.demand.metadata import TrainingMetadata
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.model.demand.network.expectation import Expectation
from bikecast.model.demand.network.whole import DemandNetwork
from bikecast.model.demand.settings import default_settings
from bikecast.training.demand.climate import weather_ranges
from bikecast.training.demand.fit import station_corrections
from bikecast.training.demand.fitted import Fitted
from bikecast.training.demand.pretrained import Pretrained, shipped
from bikecast.training.demand.youth import settings_for
from bikecast.training.report.findings import Losses

# A temperature means nothing without the climate: a level learned in winter would be lowered again for a cold day.
_CHANNELS = ("rain", "rain_amount")
_UNKNOWN_RAIN_DISPERSION = 0.02
_ASSUMED_STATIONS = 50  # of a system that is counted as a whole


def untrained(
    system: System,
    stations: Sequence[Station],
    hour: int,
    flows: Sequence[int] = range(len(FLOWS)),
    pretrained: Pretrained | None = None,
) -> Fitted:
    """Returns a model as of `hour`, whose corrections learn the system from what is observed."""
    pretrained, flows = pretrained or shipped(), list(flows)
    about, week = pretrained.about, hours_of(system, hour, 168)
    settings, scaling = settings_for(default_settings(), 0, about), about.inputs.scaling
    known = CalendarEncoder(system, Observance({})).columns(week)
    calendar = CalendarEncoder(system, Observance({}), [name for name in about.inputs.calendar if name in known])
    dry = [0.0] * len(climate_terms(hour, 1))
    weather = WeatherEncoder(
        [ChannelClimate(one, dry, (0, np.inf)) for one in CHANNELS if one.name in _CHANNELS], scaling
    )

    shares = station_correction = net_flow = None
    usual_total = about.departures_an_hour * (len(stations) or _ASSUMED_STATIONS)
    with torch.random.fork_rng(devices=[]):  # new modules draw starting weights
        totals = pretrained.system_network(calendar.names, weather, flows)
        if stations:
            shares = pretrained.station_network(calendar.names, weather.names, len(stations) * len(flows))
            station_correction, net_flow = station_corrections(settings, pretrained, len(flows))
    _set_level(totals, calendar, week, len(weather.names), usual_total)
    dispersion = DispersionModel(settings.dispersion, len(weather.channels))
    dispersion.usual_log_total.fill_(math.log(usual_total))
    dispersion.unknown_weather.fill_(_UNKNOWN_RAIN_DISPERSION)

    always_open = torch.zeros(len(stations) or 1, dtype=torch.int64)
    status = StationLifecycle(settings.screening, always_open, always_open + NEVER)
    system_correction = SystemCorrection(settings.system, settings.prior(has_temperature=False))
    corrections = Corrections(settings, status, system_correction, station_correction, net_flow)
    metadata = TrainingMetadata(system, tuple(stations), np.array([[hour, hour]]), None)
    network = DemandNetwork(
        settings, metadata.trained_hours, calendar, weather, Expectation(totals, shares), corrections, dispersion
    )
    ranges = weather_ranges(np.zeros((0, len(WEATHER_COLUMNS)), np.float32), about.inputs)
    return Fitted.of(network, settings, flows, metadata, scaling.of(weather.names), ranges, Losses((), (), ()))


@torch.no_grad()
def _set_level(network: Ensemble, calendar: CalendarEncoder, week: Hours, weather_inputs: int, trips: float) -> None:
    """Makes the network expect so many trips an hour over a dry week."""
    inputs = calendar.forward(week).inputs
    expected = network.forward(network.hidden(inputs, torch.zeros(1, len(inputs), weather_inputs))[1]).exp()
    network.output_bias.add_((trips / expected.mean(0)).log())
