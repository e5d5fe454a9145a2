"""A planning problem in numbers. Times are minutes from the plan's start.

Places are numbered: first the stations, then the depot (also when there is none), then where each van starts.
"""

from dataclasses import dataclass

from bikecast.dispatch.arrays import Integers, Mask, Reals
from bikecast.dispatch.demand import Demand
from bikecast.dispatch.plans.request import Pace, VanCosts
from bikecast.dispatch.plans.travel import Travel


@dataclass(frozen=True)
class Stations:
    """What the stations hold now, and what the operator asks of each."""

    bikes: Integers
    docks: Integers
    """Usable ones. Each broken or flat bike fills a further dock."""
    broken: Integers
    flat: Integers
    failure_weights: Reals
    """stations x (what a failed pickup counts for, and a failed return)."""
    least: Integers
    most: Integers

    def __len__(self) -> int:
        return len(self.bikes)


@dataclass(frozen=True)
class Spell:
    """A part of a shift between breaks."""

    begin: float
    end: float


@dataclass(frozen=True)
class Van:
    capacity: int
    bikes: int
    place: int
    spells: tuple[Spell, ...]
    broken: int = 0
    batteries: int = 0
    allowed: Mask | None = None
    """For each station, whether the van may stop there. None is all."""
    ends_at_depot: bool = False
    heading: int | None = None
    """The place that the last plan sent it to."""


@dataclass(frozen=True)
class DepotStock:
    bikes: int
    room: int


@dataclass(frozen=True)
class Problem:
    stations: Stations
    demand: Demand
    boundaries: Reals
    """The start of each of the demand's periods, and the end of the last."""
    vans: tuple[Van, ...]
    depot: DepotStock | None
    travel: Travel
    pace: Pace
    costs: VanCosts
    minutes: float
    """How far the routes go."""

    @property
    def depot_place(self) -> int:
        return len(self.stations)


@dataclass(frozen=True)
class Stop:
    place: int
    arrive: float
    depart: float
    drive_minutes: float
    bikes: int
    """Left at the place; negative if taken."""
    collected: int
    """Broken bikes put on the van; negative at the depot."""
    swapped: int
    load: int
    broken_load: int
    expected_bikes: int
    """At the place, when the van arrives."""
    failures_avoided: float
    net_worth: float
    """The failures avoided and what contracts gain, less the cost of the stop and of the drive to it."""


@dataclass(frozen=True)
class Tuning:
    """The planner's settings. `python -m benchmarks.vans --set NAME=VALUE` shows what a change does."""

    fade_hours: float = 24
    visits_an_hour: float = 0.65
    visit_minutes: float = 8
    rest_hours: float = 8
    minute_price: float = 0.3
    lookahead_minutes: float = 90
    key_price: float = 1.0
    end_price: float = 0.0
    shortfall: float = 0.5
    first_jobs: int = 80
    first_width: int = 2
    retries: int = 0
    present: bool = True
    overflow: float = 0.0
    lost: float = 0.0
    hurry: float = 0.0
    bike_share: float = 1.0
