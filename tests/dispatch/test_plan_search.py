"""The plan, beside every possible plan in small towns."""

import itertools
from collections import Counter

import numpy as np
import pytest

from bikecast.dispatch.demand import Demand
from bikecast.dispatch.plans.problem import RoutingProblem, Spell, Stations, Tuning, Van
from bikecast.dispatch.plans.request import Pace, VanCosts
from bikecast.dispatch.plans.routes import plan_routes
from bikecast.dispatch.plans.stock_ahead import StockAhead
from bikecast.dispatch.plans.travel import Travel
from bikecast.dispatch.plans.values import Values

PACE, COSTS = Pace(), VanCosts()


def small_town(seed, size, vans, capacity, minutes):
    random = np.random.default_rng(seed)
    docks, none = random.integers(3, 8, size), np.zeros(size, np.int64)
    boundaries = np.r_[0:120:15, 120:601:60].astype(float)
    mean = random.gamma(1, 0.7, (1, size, 2)) * np.diff(boundaries)[:, None, None] / 60
    stations = Stations(random.integers(docks + 1), docks, none, none, none > 0, np.ones((size, 2)), none, docks)
    fleet = tuple(
        Van(capacity, int(random.integers(capacity + 1)), int(random.integers(size)), (Spell(0, minutes),))
        for _ in range(vans)
    )
    travel = Travel(random.uniform(0, 2 / 111, (size + 1, 2)), PACE.speed_kmh)
    return RoutingProblem(
        stations, Demand.of(mean, np.full_like(mean, 0.1)), boundaries, fleet, None, travel, PACE, COSTS, 60
    )


class Referee:
    """Scores plans by the planner's measure. A visit is (arrival, place, bikes, cost)."""

    def __init__(self, problem):
        self.problem, places = problem, np.arange(len(problem.stations))
        jobs = StockAhead(problem, Values(problem, Tuning()), Tuning()).offer(90, 0).jobs
        self.drive = problem.travel.minutes(places, places).tolist()
        self.worths, self.spare, self.room = (table.tolist() for table in (jobs.worth, jobs.spare, jobs.room))
        self.middle = jobs.worth.shape[2] // 2

    def routes(self, van, place, minute, load, visits=()):
        """Yields every route that the van can drive."""
        yield visits
        for to, bikes in itertools.product(range(len(self.drive)), range(load - van.capacity, load + 1)):
            arrive = minute + self.drive[place][to]
            done = arrive + PACE.stop_minutes + PACE.minutes_per_bike * abs(bikes)
            if bikes and done <= van.spells[0].end and not (visits and to == place):
                longer = (*visits, (arrive, to, bikes, COSTS.per_stop + COSTS.per_minute * (done - minute)))
                if self.worth(longer) > -np.inf:
                    yield from self.routes(van, to, done, load - bikes, longer)

    def worth(self, visits):
        total, added = 0, Counter()
        for arrive, place, bikes, cost in sorted(visits):
            before, time = added[place], round(arrive / 15)
            added[place] += bikes
            if before * bikes < 0 or not -self.spare[place][time] <= added[place] <= self.room[place][time]:
                return -np.inf
            worths, (period, minutes) = self.worths[place], divmod(arrive, 15)
            for time, part in ((int(period), 1 - minutes / 15), (int(period) + 1, minutes / 15)):
                total += part * (worths[time][self.middle + added[place]] - worths[time][self.middle + before])
            total -= cost
        return total

    def best(self):
        routes = [list(self.routes(van, van.place, 0, van.bikes)) for van in self.problem.vans]
        return max(self.worth(sum(plan, ())) for plan in itertools.product(*routes))


@pytest.mark.parametrize(("stations", "vans", "capacity", "minutes"), [(4, 1, 4, 27), (4, 2, 3, 17)])
def test_in_small_towns_the_plan_is_within_3_percent_of_the_best(stations, vans, capacity, minutes):
    bests = []
    for seed in range(12):
        problem = small_town(seed, stations, vans, capacity, minutes)
        referee = Referee(problem)
        visits = [
            (s.arrive, s.place, s.bikes, COSTS.per_stop + COSTS.per_minute * (s.drive_minutes + s.depart - s.arrive))
            for route in plan_routes(problem, Tuning())
            for s in route
        ]
        bests.append(referee.best())
        assert 0.97 * bests[-1] - 1e-6 <= referee.worth(visits) <= bests[-1] + 1e-5, seed
    assert np.count_nonzero(bests) >= 10
