"""A planning problem in numbers. Times are minutes from the plan's start.

Places are numbered: first the stations, then the depot (also when there is none), then where each van starts.
"""

from dataclasses import dataclass

from bikecast.data.arrays import Flags, Integers, Reals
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
    unlimited: Flags
    failure_weights: Reals
    """stations x (what a failed pickup counts for, and a failed return)."""
    least: Integers
    most: Integers

    @property
    def all_docks(self) -> Integers:
        return self.docks + self.broken + self.flat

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
    allowed: Flags | None = None
    """For each station, whether the van may stop there. None is all."""
    ends_at_depot: bool = False
    heading: int | None = None
    """The place that the last plan sent it to."""


@dataclass(frozen=True)
class DepotStock:
    bikes: int
    room: int


@dataclass(frozen=True)
class RoutingProblem:
    stations: Stations
    demand: Demand
    boundaries: Reals
    """The start of each of the demand's periods, and the end of the last."""
    vans: tuple[Van, ...]
    depot: DepotStock | None
    travel: Travel
    pace: Pace
    costs: VanCosts
    minutes: int
    """No leg begins after these."""

    @property
    def depot_place(self) -> int:
        return len(self.stations)

    @property
    def reach(self) -> int:
        """The most bikes that one leg moves at one station: two full loads."""
        return min(int(self.stations.all_docks.max(initial=0)), 2 * max((van.capacity for van in self.vans), default=0))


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
    net_worth: float
    """What the stop gains by the planner's measure, less the cost of the stop and of the drive to it."""


@dataclass(frozen=True)
class Tuning:
    """The planner's settings. `python -m benchmarks.vans --set NAME=VALUE` shows what a change does."""

    fade_hours: float = 40
    """A failure so far ahead counts for 1/e. No van comes back soon, so looking less far is much worse."""
    rest_hours: float = 8
    """After a shift, no van is expected for so long."""
    offers_an_hour: float = 2
    """How often a station could have a later visit, if it paid."""
    nearby_stations: float = 12
    """A later visit takes the mean drive from so many of the nearest stations."""
    price_markup: float = 1.4
    """A real van is not at every station's call, so its minutes are dearer than those that stations could buy."""
    bike_markup: float = 4
    """A bike costs more than its handling, since the van's room limits what each drive achieves."""
    lookahead_minutes: float = 75
    haste_an_hour: float = 0.4
    """How fast worth fades within a leg. A new plan may replace its later stops, so the first ones matter most."""
    jobs: int = 90
    """How many a van chooses from."""
    beam_width: int = 2
