"""Every number that shapes a demand model and is not learned from the system's own data.

A version holds its settings in `model.pt` and lists them in its manifest, so a change here reaches only new versions.
The defaults below were chosen by hand. `scripts/fit_settings.py` fits those in `fitted.toml`.
"""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from bikecast.model.demand.events.settings import CrowdSettings, SubstitutionSettings, fitted_substitution

FITTED_FILE = Path(__file__).with_name("fitted.toml")


class StateSettings(NamedTuple):
    """Which hours a forecast reads."""

    window_hours: int = 8 * 168
    checkpoint_lags: tuple[int, int] = (56, 12)
    """A day's checkpoints lie so many hours before it begins. A late count costs the hours since the one before."""


class ScreeningSettings(NamedTuple):
    """When one station's counts say nothing about demand, and when a station counts as open."""

    cap_times: float = 5.0
    cap_trips: float = 15.0
    """A count is capped at `cap_times` what its station has been doing, plus this."""
    absurd_times: float = 20.0
    """A count this many times past its cap is a typing error."""
    silent_hours: int = 72
    silent_trips: float = 30.0
    """A station is silent after `silent_hours` without a trip, in which this many were due."""
    absent_hours: int = 168
    """A station without rows for this long, while most others have them, was removed."""
    quiet_weight: float = 0.002
    new_hours: int = 14 * 24
    proving_hours: float = 24.0
    """How long an id that nobody announced must have trips before it weighs as much as a station."""


class DoubtSettings(NamedTuple):
    """When the whole system's counts of an hour cannot be true. Evidence is a log likelihood ratio."""

    shut_share: float = 0.01
    shut_hours: int = 6
    shut_trips: float = 50.0
    """The system is shut after `shut_hours` with under `shut_share` of this many trips or more that were due."""
    lowest_share: float = 0.25
    """Of the trips that were due, in dry weather on an ordinary day."""
    damping_power: float = 1.5
    """Where rain or snow is expected to leave a share x of the riders, `lowest_share` shrinks by x to this power."""
    least_weather_factor: float = 0.1
    festive_factor: float = 0.5
    unknown_rain_factor: float = 0.7
    """What `lowest_share` shrinks by on a holiday, and in an hour that may have had rain."""
    highest_times: float = 2.5
    """The trips that were due, beside those of an average hour."""
    missing_share: float = 0.2
    """The share of the trips that may be due at stations that counted none, beyond what chance explains."""
    evidence: float = 6.0
    lasting_hours: int = 56
    """A fall or a rise that goes on for this long is real."""
    level_shift_times: float = 2.8
    """One that is this steep starts a new level, which the system's correction learns afresh."""
    usual_misfit: float = 0.025
    """How far a true day's shape may be from the expected one, in nats a trip, beside chance."""
    shifted_times: float = 3.0
    """A day is shifted if moving it leaves the usual misfit, and it had this many times more, and more than usual."""


class ResidualPrior(NamedTuple):
    """The prior of the system's Gaussian process."""

    deviations: dict[str, list[float]]
    """For each group of features, a coefficient's deviation at each of `SystemSettings.lifetimes`."""
    noise: dict[str, float]
    """The variance that each cause adds to one hour."""
    persistence: float = 0.0
    """The share of the last hour's noise, chance aside, that lasts into each next hour: a shower, or a jam."""


class SystemSettings(NamedTuple):
    """The correction of the system's total. Lifetimes are in hours."""

    window_hours: int = 5 * 168
    lifetimes: tuple[float, float, float, float, float] = (2.5, 12.0, 72.0, 500.0, 1e7)
    level_shift_variance: float = 1.0
    most_correction: float = 4.0
    most_rain_relief: float = 0.6
    """Recent counts may say that rain matters less than was learned, never that it helps."""
    balance_lifetime: float = 250.0
    balance_trips: float = 200.0
    youth: float = 0.0
    """How much of the system training left unknown, from 0 to 1. The interval is the wider for it."""
    unknown_level: float = 1.2
    """The deviation of the log level of a system that has no counts."""


class StationSettings(NamedTuple):
    """The correction of each station's share."""

    lifetimes: tuple[float, float, float, float, float] = (600.0, 168.0, 48.0, 12.0, 3.0)
    last_hour_lifetime: float = 0.6
    """In hours: that of the station's level, then those of `corrections.stations.SPANS`."""
    prior_trips: float = 4.0
    """Pads each ratio, so that a handful of trips moves it little."""
    dispersion_without_counts: float = 0.25
    youth: float = 0.0
    """As in `SystemSettings`. The less a network has learned, the more recent counts weigh."""


class NetFlowSettings(NamedTuple):
    """The correction of each station's arrivals less departures."""

    usual_hours: float = 500.0
    same_hour_days: float = 1.5
    same_week_hour_weeks: float = 6.0
    surplus_days: tuple[float, float, float, float] = (0.25, 1.0, 3.0, 12.0)
    release_days: tuple[float, float] = (0.25, 1.0)
    """These days pass with the system's trips, not with the clock: a bike left at night is there in the morning."""
    most_one_sided: float = 0.9


class DispersionSettings(NamedTuple):
    """How the system's interval widens beyond what training can show."""

    longest_lead: int = 336
    """What the corrections are trained for. Later hours are treated as this one."""
    yearly_variance: float = 0.06
    """Systems grow and shrink: a year after the last count, the level is unsure by about a quarter."""
    ageing: float = 0.25
    """What the dispersion gains each time that a model outlives the length of its history, up to three times."""


class DemandSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    state: StateSettings = StateSettings()
    screening: ScreeningSettings = ScreeningSettings()
    doubts: DoubtSettings = DoubtSettings()
    system: SystemSettings = SystemSettings()
    stations: StationSettings = StationSettings()
    net_flow: NetFlowSettings = NetFlowSettings()
    dispersion: DispersionSettings = DispersionSettings()
    crowds: CrowdSettings = CrowdSettings()
    substitution: SubstitutionSettings = fitted_substitution()
    prior_with_weather: ResidualPrior
    prior_without_weather: ResidualPrior
    """Without the temperature a network explains less of the seasons, so more is left to the correction."""
    net_flow_weights: list[float]
    """Where learning starts: the weight of the usual net flow, then of each of `NetFlowCorrection.terms`."""

    def prior(self, has_temperature: bool) -> ResidualPrior:
        return self.prior_with_weather if has_temperature else self.prior_without_weather

    def document(self) -> dict[str, Any]:
        """The settings by name, as a manifest lists them."""
        return {name: value._asdict() if hasattr(value, "_asdict") else value for name, value in self}


@cache
def default_settings() -> DemandSettings:
    return DemandSettings.model_validate(tomllib.loads(FITTED_FILE.read_text("utf-8")))
