"""From a choice of jobs to stops with their times, loads and worth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bikecast.dispatch.plans.problem import RoutingProblem, Stop, Van
from bikecast.dispatch.plans.stock_ahead import Offer


class Visit(NamedTuple):
    job: int
    bikes: int


Route = list[Visit]


def drive(problem: RoutingProblem, offer: Offer, van: Van, route: Route) -> list[Stop]:
    """Returns a route's stops with their times, loads and costs, but not yet what they gain."""
    stops: list[Stop] = []
    jobs = offer.jobs
    for job, bikes in route:
        stops.append(next_stop(problem, van, int(jobs.place[job]), bikes, int(jobs.collect[job]), int(jobs.swap[job])))
        van = after(van, stops[-1:])
    return stops


def next_stop(problem: RoutingProblem, van: Van, place: int, bikes: int = 0, collect: int = 0, swap: int = 0) -> Stop:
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
        net_worth=-costs.per_stop - costs.per_minute * (driven + work),
    )


def way_home(problem: RoutingProblem, van: Van) -> list[Stop]:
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
    # A station's own number is also that of its job without repairs.
    gains = jobs.worth[job, :, before + stop.bikes] - jobs.worth[stop.place, :, before]
    gain = float(np.interp(stop.arrive, jobs.times, gains))
    return replace(stop, expected_bikes=expected, net_worth=stop.net_worth + gain)
