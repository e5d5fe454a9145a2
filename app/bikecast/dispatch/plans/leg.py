"""One leg of a plan: all vans' routes over the next hour or two, on fixed worths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.dispatch.plans.driving import Route, Visit, after, drive, valued, way_home
from bikecast.dispatch.plans.problem import RoutingProblem, Stop, Van
from bikecast.dispatch.plans.search import Beam, Claims, Rates, Start, best_route
from bikecast.dispatch.plans.stock_ahead import Offer

_NEAR_MINUTES = 15  # within these, a job's promise counts for more than its distance
_FARTHER_MINUTES = 270  # how much further a van looks when it finds nothing to do
_LOYALTY = 0.85  # a van keeps its heading if that route is worth this much of the best
_CLAIMED_PROMISE = 0.25  # what is left of a station's promise once another van goes there
_SUPPLY_PROMISE = 0.1  # for every bike and dock, so that a station that gains nothing itself can still supply others
_SHUNNED = 0.3  # the part of all places that a retry bars
_LONGEST_DETOUR_MINUTES = 90


@dataclass(frozen=True)
class Effort:
    """How hard a leg is searched."""

    jobs: int
    beam: Beam
    retries: int


class Choices(NamedTuple):
    """The jobs that one van chooses from. `drive` and `home` have a last row for where it starts."""

    jobs: Integers
    drive: Reals
    """Minutes from each job to each."""
    home: Reals
    """Minutes from each job to the depot."""


class Leg:
    """`vans` are as they stand when next free, which is when the first of their spells begins."""

    def __init__(
        self, problem: RoutingProblem, offer: Offer, vans: Sequence[Van], horizon: float, effort: Effort
    ) -> None:
        self._problem, self._offer, self._jobs = problem, offer, offer.jobs
        self._vans, self._horizon, self._effort = vans, horizon, effort
        self._claims = Claims(*np.zeros((3, problem.depot_place + 1), np.int64))
        self._routes: list[Route] = [[] for _ in vans]
        self._promise = _promise(offer, max(van.capacity for van in vans))
        self._choices: dict[int, Choices] = {}

    def solve(self) -> list[list[Stop]]:
        """Returns each van's stops. The van that is free first chooses first; then neighbours try to do better."""
        for number in sorted(range(len(self._vans)), key=lambda number: self._vans[number].spells[0].begin):
            self._assign(number, self._route_for(number))
        if len(self._vans) > 1 and self._effort.retries:
            random = np.random.default_rng(0)
            for _ in range(self._effort.retries):
                self._retry(random)
        return self._stops()

    def _retry(self, random: np.random.Generator) -> None:
        """Plans two vans anew, the first modestly to begin with, and keeps the routes if together they gain."""
        first = int(random.integers(len(self._vans)))
        places = np.array([van.place for van in self._vans])
        apart = self._problem.travel.minutes(places[[first]], places)[0]
        order = np.argsort((apart + _NEAR_MINUTES) * random.exponential(size=len(places)), kind="stable")
        second = int(order[order != first][0])
        old_routes, old_worth = {number: self._routes[number] for number in (first, second)}, self._worth()
        self._assign(first, [])
        self._assign(second, [])
        self._assign(first, self._modest_route(first, random))
        for number in (second, first, second):
            self._assign(number, [])
            self._assign(number, self._route_for(number))
        if self._worth() <= old_worth:
            for number, route in old_routes.items():
                self._assign(number, route)

    def _modest_route(self, number: int, random: np.random.Generator) -> Route:
        """Returns a route that leaves work for others: it shuns some places, and may end early with fewer bikes."""
        places = np.arange(self._problem.depot_place)
        route = self._route_for(number, barred=places[random.random(len(places)) < _SHUNNED])
        route = route[: random.integers(1, len(route) + 2)]
        if route and (bikes := route[-1].bikes) > 1 and not self._jobs.collect[route[-1].job]:
            route[-1] = route[-1]._replace(bikes=int(random.integers(1, bikes + 1)))
        elif route and bikes < -1:
            route[-1] = route[-1]._replace(bikes=int(random.integers(bikes, 0)))
        return route

    def _assign(self, number: int, route: Route) -> None:
        jobs = self._jobs
        for visits, sign in ((self._routes[number], -1), (route, 1)):
            for job, bikes in visits:
                self._claims.taken[jobs.place[job]] += sign * max(-bikes, 0)
                self._claims.left[jobs.place[job]] += sign * max(bikes, 0)
                self._claims.repairs[jobs.place[job]] += sign * (jobs.collect[job] + jobs.swap[job])
        self._routes[number] = route

    def _route_for(self, number: int, barred: Integers | None = None) -> Route:
        """Returns the best route for a van that has none, beside the others' routes and without `barred` places."""
        van = self._vans[number]
        if number not in self._choices:
            self._choices[number] = self._choices_for(van)
        choices = self._choices[number]
        places = self._jobs.place[choices.jobs]
        if barred is not None:
            choices = choices._replace(drive=np.where(np.isin(places, barred), np.inf, choices.drive))
        horizon = self._horizon
        route = self._search(van, choices, horizon)
        if not route and horizon < van.spells[0].end:
            horizon += _FARTHER_MINUTES
            route = self._search(van, choices, horizon)
        if van.heading is None or not route or self._jobs.place[route[0].job] == van.heading:
            return route

        only_onward = choices.drive.copy()
        only_onward[-1, places != van.heading] = np.inf
        loyal = self._search(van, choices._replace(drive=only_onward), horizon)
        if not (loyal and self._needs_first_stop(number, loyal)):
            return route
        return loyal if self._worth_with(number, loyal) >= _LOYALTY * self._worth_with(number, route) else route

    def _needs_first_stop(self, number: int, route: Route) -> bool:
        """Whether a route's first stop pays for itself, or provides bikes or room without which later ones fail."""
        van = self._vans[number]
        stops = drive(self._problem, self._offer, van, route)
        without = [stop.load + route[0].bikes for stop in stops[1:]]
        if any(not 0 <= load <= van.capacity - stop.broken_load for load, stop in zip(without, stops[1:], strict=True)):
            return True
        return valued(self._offer, stops[0], route[0].job, 0).net_worth > 0 or stops[0].collected < 0

    def _choices_for(self, van: Van) -> Choices:
        """Returns the jobs that promise most for their distance: half for taking bikes, half for leaving them."""
        problem, place, count = self._problem, self._jobs.place, self._effort.jobs
        start = np.array([van.place])
        allowed = np.append(np.ones(problem.depot_place, bool) if van.allowed is None else van.allowed, False)
        allowed[[other.heading for other in self._vans if other.heading not in (None, van.heading)]] = False
        claimed = self._claims.taken + self._claims.left + self._claims.repairs > 0
        away = problem.travel.minutes(start, place)[0] + _NEAR_MINUTES
        nearness = np.where(claimed[place], _CLAIMED_PROMISE, 1) / away
        offered = np.flatnonzero(allowed[place])
        if len(offered) > count:
            promise = self._promise[:, offered] * nearness[offered]
            heading = offered[place[offered] == van.heading]
            offered = np.union1d(offered[np.argpartition(-promise, count // 2)[:, : count // 2]], heading)
        if problem.depot:
            offered = np.append(offered, len(place) - 1)
        origins = np.append(place[offered], start)
        drive = problem.travel.minutes(origins, np.append(place[offered], problem.depot_place))
        home = drive[:, -1].copy() if problem.depot else np.zeros(len(origins))
        return Choices(offered, drive[:, :-1].copy(), home)

    def _search(self, van: Van, choices: Choices, horizon: float) -> Route:
        problem, pace, spell = self._problem, self._problem.pace, van.spells[0]
        horizon = min(horizon, spell.end)
        if horizon <= spell.begin:
            return []
        # With no depot, broken bikes on board only take room.
        stuck = 0 if problem.depot else van.broken
        start = Start(
            minute=float(spell.begin),
            capacity=van.capacity - stuck,
            bikes=van.bikes,
            broken=van.broken - stuck,
            batteries=van.batteries,
            ends_at_depot=van.ends_at_depot,
            horizon=float(horizon),
            deadline=float(spell.end),
            later_spell=float(max((later.end - later.begin for later in van.spells[1:]), default=0)),
        )
        detour = min(2 * choices.home[-1] + pace.stop_minutes, _LONGEST_DETOUR_MINUTES)
        minutes_per_broken_bike = pace.minutes_per_bike + detour / van.capacity
        rates = Rates(
            stop_minutes=float(pace.stop_minutes),
            minutes_per_bike=float(pace.minutes_per_bike),
            minutes_per_battery=float(pace.minutes_per_battery),
            per_stop=float(problem.costs.per_stop),
            per_minute=float(problem.costs.per_minute),
            minute_price=self._offer.minute_price,
            broken_price=float((self._offer.minute_price + problem.costs.per_minute) * minutes_per_broken_bike),
        )
        stops = best_route(self._jobs, *choices, self._claims, start, rates, self._effort.beam)
        return [Visit(int(choices.jobs[choice]), bikes) for choice, bikes in stops[::-1].tolist()]

    def _worth(self) -> float:
        """Returns the net worth of all routes, with the drives to the depot that end shifts."""
        total = 0.0
        for van, stops in zip(self._vans, self._stops(), strict=True):
            if van.spells[-1].end <= self._horizon:
                stops += way_home(self._problem, after(van, stops))
            total += sum(stop.net_worth for stop in stops)
        return total

    def _worth_with(self, number: int, route: Route) -> float:
        """Returns what a route would add, for a van that has none."""
        without = self._worth()
        self._assign(number, route)
        worth = self._worth() - without
        self._assign(number, [])
        return worth

    def _stops(self) -> list[list[Stop]]:
        """Returns the routes as stops. Where several come to one place, each is worth what it adds to those before."""
        routes = [
            drive(self._problem, self._offer, van, route) for van, route in zip(self._vans, self._routes, strict=True)
        ]
        visits = [
            (stop.arrive, number, position)
            for number, stops in enumerate(routes)
            for position, stop in enumerate(stops)
        ]
        so_far: dict[int, int] = {}
        for _, number, position in sorted(visits):
            stop, job = routes[number][position], self._routes[number][position].job
            routes[number][position] = valued(self._offer, stop, job, so_far.get(stop.place, 0))
            so_far[stop.place] = so_far.get(stop.place, 0) + stop.bikes
        return routes


def _promise(offer: Offer, capacity: int) -> Reals:
    """Returns (taking, leaving) x jobs: the most that each could gain, with what its bikes or docks gain elsewhere."""
    jobs = offer.jobs
    middle, time = jobs.worth.shape[2] // 2, len(jobs.times) // 3
    worth, bikes = jobs.worth[:, time], np.arange(min(capacity, middle) + 1)
    usual = float(np.median(worth[:, middle + 1] - worth[:, middle - 1])) / 2
    taking = worth[:, middle - bikes] + (max(usual, 0) + _SUPPLY_PROMISE) * bikes
    leaving = worth[:, middle + bikes] + (max(-usual, 0) + _SUPPLY_PROMISE) * bikes
    taking[bikes > jobs.spare[:, time, None]] = 0
    leaving[bikes > jobs.room[:, time, None]] = 0
    return np.stack([taking.max(axis=1), leaving.max(axis=1)])
