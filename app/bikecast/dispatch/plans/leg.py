"""One leg of a plan: all vans' routes over the next hour or two, on fixed worths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bikecast.dispatch.arrays import Integers, Reals
from bikecast.dispatch.plans.problem import Problem, Stop, Tuning, Van
from bikecast.dispatch.plans.search import Beam, Claims, Rates, Start, best_route
from bikecast.dispatch.plans.worth import Offer

_NEAR_MINUTES = 15  # within these, a job's promise counts for more than its distance
_FARTHER = 4  # how much longer a van looks ahead when it finds nothing to do
_LOYALTY = 0.85  # a van keeps its heading if that route is worth this much of the best


class Visit(NamedTuple):
    job: int
    bikes: int


Route = list[Visit]


@dataclass(frozen=True)
class Effort:
    """How hard a leg is searched."""

    jobs: int
    beam: Beam
    retries: int


class Leg:
    """`vans` are as they stand when next free, which is when the first of their spells begins."""

    def __init__(
        self, problem: Problem, tuning: Tuning, offer: Offer, vans: Sequence[Van], horizon: float, minute_price: float
    ) -> None:
        self._problem, self._tuning, self._offer, self._jobs = problem, tuning, offer, offer.jobs
        self._vans, self._horizon, self._minute_price = vans, horizon, minute_price
        self._claims = Claims(*np.zeros((3, problem.depot_place + 1), np.int64))
        self._routes: list[Route] = [[] for _ in vans]
        self._promise = _promise(offer, max(van.capacity for van in vans))
        self._offers: dict[int, tuple[Integers, Reals, Reals]] = {}

    def solve(self, effort: Effort) -> list[list[Stop]]:
        """Returns each van's stops. The van that is free first chooses first; then neighbours try to do better."""
        for number in sorted(range(len(self._vans)), key=lambda number: self._vans[number].spells[0].begin):
            self._assign(number, self._route_for(number, effort))
        random = np.random.default_rng(0)
        for _ in range(effort.retries if len(self._vans) > 1 else 0):
            self._retry(random, effort)
        return self._timed(range(len(self._vans)))

    def _retry(self, random: np.random.Generator, effort: Effort) -> None:
        """Plans two vans anew, the first without one of its stops, and keeps their routes if together they gain."""
        first = int(random.integers(len(self._vans)))
        places = np.array([van.place for van in self._vans])
        apart = self._problem.travel.minutes(places[[first]], places)[0]
        order = np.argsort((apart + _NEAR_MINUTES) * random.exponential(size=len(places)), kind="stable")
        second = int(order[order != first][0])
        old, before = (self._routes[first], self._routes[second]), self._worth()
        given_up = [visit.job for visit in old[0] if random.random() < 1 / 3]
        self._assign(second, [])
        self._assign(first, [])
        self._assign(first, self._route_for(first, effort, self._jobs.place[given_up]))
        self._assign(second, self._route_for(second, effort))
        if given_up:
            self._assign(first, [])
            self._assign(first, self._route_for(first, effort))
        if self._worth() <= before:
            self._assign(first, old[0])
            self._assign(second, old[1])

    def _assign(self, number: int, route: Route) -> None:
        jobs = self._jobs
        for visits, sign in ((self._routes[number], -1), (route, 1)):
            for job, bikes in visits:
                self._claims.taken[jobs.place[job]] += sign * max(-bikes, 0)
                self._claims.left[jobs.place[job]] += sign * max(bikes, 0)
                self._claims.repairs[jobs.place[job]] += sign * (jobs.collect[job] + jobs.swap[job])
        self._routes[number] = route

    def _route_for(self, number: int, effort: Effort, barred: Integers | None = None) -> Route:
        van = self._vans[number]
        if number not in self._offers:
            self._offers[number] = self._offer_to(van, effort.jobs)
        offered, drive, home = self._offers[number]
        if barred is not None:
            drive = np.where(np.isin(self._jobs.place[offered], barred), np.inf, drive)
        horizon = self._horizon
        route = self._search(van, offered, drive, home, horizon, effort.beam)
        if not route and horizon < min(van.spells[0].end, self._problem.minutes):
            horizon += (_FARTHER - 1) * self._tuning.lookahead_minutes
            route = self._search(van, offered, drive, home, horizon, effort.beam)
        if van.heading is None or not route or self._jobs.place[route[0].job] == van.heading:
            return route
        onward = drive.copy()
        onward[-1, self._jobs.place[offered] != van.heading] = np.inf
        loyal = self._search(van, offered, onward, home, horizon, effort.beam)
        if loyal and self._worth_with(number, loyal) >= _LOYALTY * self._worth_with(number, route):
            return loyal if self._needs_first_stop(number, loyal) else route
        return route

    def _needs_first_stop(self, number: int, route: Route) -> bool:
        """Whether a route would be worth less without its first stop. One that loads for later stops is needed."""
        van, first = self._vans[number], route[0]
        loads = van.bikes - np.cumsum([0, *(visit.bikes for visit in route[1:])])
        if (
            loads.min() < 0
            or loads.max() + van.broken > van.capacity
            or self._jobs.place[first.job] == self._jobs.depot_place
        ):
            return True
        return self._worth_with(number, route) > self._worth_with(number, route[1:])

    def _offer_to(self, van: Van, count: int) -> tuple[Integers, Reals, Reals]:
        """Returns the jobs that promise most for their distance, the drives between them, and those to the depot."""
        problem, place = self._problem, self._jobs.place
        start = np.array([van.place])
        allowed = np.append(np.ones(problem.depot_place, bool) if van.allowed is None else van.allowed, False)
        allowed[[other.heading for other in self._vans if other.heading not in (None, van.heading)]] = False
        claimed = self._claims.taken + self._claims.left + self._claims.repairs > 0
        nearness = (1 - 0.75 * claimed[place]) / (problem.travel.minutes(start, place)[0] + _NEAR_MINUTES)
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
        return offered, drive[:, :-1].copy(), home

    def _search(self, van: Van, offered: Integers, drive: Reals, home: Reals, horizon: float, beam: Beam) -> Route:
        problem, pace, spell = self._problem, self._problem.pace, van.spells[0]
        horizon = min(horizon, spell.end, problem.minutes)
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
        detour = min(2 * home[-1] + pace.stop_minutes, self._tuning.lookahead_minutes)
        rates = Rates(
            stop_minutes=float(pace.stop_minutes),
            minutes_per_bike=float(pace.minutes_per_bike),
            minutes_per_battery=float(pace.minutes_per_battery),
            per_stop=float(problem.costs.per_stop),
            per_minute=float(problem.costs.per_minute),
            minute_price=self._minute_price * self._tuning.key_price,
            broken_price=(self._minute_price + problem.costs.per_minute)
            * (pace.minutes_per_bike + detour / van.capacity),
            end_price=self._minute_price * self._tuning.end_price,
        )
        stops = best_route(self._jobs, offered, drive, home, self._claims, start, rates, beam)
        return [Visit(int(offered[choice]), bikes) for choice, bikes in stops[::-1].tolist()]

    def _worth(self) -> float:
        """Returns the net worth of all routes, with the drives to the depot that end shifts."""
        total = 0.0
        for van, stops in zip(self._vans, self._timed(range(len(self._vans))), strict=True):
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

    def _timed(self, numbers: range) -> list[list[Stop]]:
        """Returns the routes as stops. Where several come to one place, each is worth what it adds to those before."""
        routes = [drive(self._problem, self._offer, self._vans[number], self._routes[number]) for number in numbers]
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


def drive(problem: Problem, offer: Offer, van: Van, route: Route) -> list[Stop]:
    """Returns a route's stops with their times, loads and costs, but not yet what they gain."""
    stops: list[Stop] = []
    jobs = offer.jobs
    for job, bikes in route:
        stops.append(next_stop(problem, van, int(jobs.place[job]), bikes, int(jobs.collect[job]), int(jobs.swap[job])))
        van = after(van, stops[-1:])
    return stops


def next_stop(problem: Problem, van: Van, place: int, bikes: int = 0, collect: int = 0, swap: int = 0) -> Stop:
    """Returns the stop that a van would make if it set off now. At the depot it unloads its broken bikes."""
    pace, costs = problem.pace, problem.costs
    collect = -van.broken if place == problem.depot_place else collect
    driven = float(problem.travel.minutes(np.array([van.place]), np.array([place]))[0, 0])
    work = pace.stop_minutes + pace.minutes_per_bike * (abs(bikes) + abs(collect)) + pace.minutes_per_battery * swap
    arrive = van.spells[0].begin + driven
    return Stop(
        place=place,
        arrive=arrive,
        depart=arrive + work,
        drive_minutes=driven,
        bikes=bikes,
        collected=collect,
        swapped=swap,
        load=van.bikes - bikes,
        broken_load=van.broken + collect,
        expected_bikes=0,
        failures_avoided=0.0,
        net_worth=-costs.per_stop - costs.per_minute * (driven + work),
    )


def way_home(problem: Problem, van: Van) -> list[Stop]:
    """Returns the stop at the depot that a van still owes, if it owes one."""
    away = van.ends_at_depot and van.place != problem.depot_place
    return [next_stop(problem, van, problem.depot_place)] if problem.depot and (away or van.broken) else []


def after(van: Van, stops: Sequence[Stop]) -> Van:
    """Returns a van as it stands after these stops."""
    if not stops:
        return van
    last = stops[-1]
    return replace(
        van,
        place=last.place,
        bikes=last.load,
        broken=last.broken_load,
        batteries=van.batteries - sum(stop.swapped for stop in stops),
        spells=(replace(van.spells[0], begin=last.depart), *van.spells[1:]),
        heading=None,
    )


def valued(offer: Offer, stop: Stop, job: int, so_far: int) -> Stop:
    """Returns a stop with what it gains, after earlier stops have left `so_far` bikes at its place."""
    jobs = offer.jobs
    expected = int(offer.expected[stop.place, np.abs(jobs.times - stop.arrive).argmin()]) + so_far
    if stop.place == jobs.depot_place:
        return replace(stop, expected_bikes=expected)
    before = jobs.worth.shape[2] // 2 + so_far

    def gain(table: np.ndarray) -> float:
        # A station's own number is also that of its job without repairs.
        return float(
            np.interp(stop.arrive, jobs.times, table[job, :, before + stop.bikes] - table[stop.place, :, before])
        )

    net_worth = stop.net_worth + gain(jobs.worth)
    return replace(stop, expected_bikes=expected, failures_avoided=gain(offer.avoided), net_worth=net_worth)


def _promise(offer: Offer, capacity: int) -> Reals:
    """Returns (taking, leaving) x jobs: the most that each could gain, with what its bikes or docks gain elsewhere."""
    jobs = offer.jobs
    middle, time = jobs.worth.shape[2] // 2, len(jobs.times) // 3
    worth, bikes = jobs.worth[:, time], np.arange(min(capacity, middle) + 1)
    usual = float(np.median(worth[:, middle + 1] - worth[:, middle - 1])) / 2
    # A little for every bike and dock, so that a station that gains nothing itself can still be a supplier.
    taking = worth[:, middle - bikes] + (max(usual, 0) + 0.1) * bikes
    leaving = worth[:, middle + bikes] + (max(-usual, 0) + 0.1) * bikes
    taking[bikes > jobs.spare[:, time, None]] = 0
    leaving[bikes > jobs.room[:, time, None]] = 0
    return np.stack([taking.max(axis=1), leaving.max(axis=1)])
