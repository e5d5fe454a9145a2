"""Whole shifts, planned an hour at a time: each leg looks further ahead than the stops that it settles."""

import math
from dataclasses import replace

from bikecast.dispatch.plans.driving import after, way_home
from bikecast.dispatch.plans.leg import Effort, Leg
from bikecast.dispatch.plans.problem import RoutingProblem, Stop, Tuning, Van
from bikecast.dispatch.plans.search import Beam
from bikecast.dispatch.plans.stock_ahead import StockAhead
from bikecast.dispatch.plans.values import Values

LEG_MINUTES = 60

# Effort is counted in work and not in seconds, so that the same request gives the same plan.
_FEWEST_JOBS, _JOBS_OF_LATER_LEGS = 24, 2000
_SPARE_WORK = 36_000  # jobs x loads x loads: a town under this gets a wider beam, and retries
_WIDEST_BEAM, _MOST_RETRIES = 16, 40
_ROUNDING_MINUTES = 1e-6


def plan_routes(problem: RoutingProblem, tuning: Tuning) -> list[list[Stop]]:
    """Returns each van's stops."""
    vans = list(problem.vans)
    if not (len(problem.stations) and any(van.spells for van in vans)):
        return [_settle(problem, van, [], math.inf, math.inf)[0] if van.spells else [] for van in vans]
    routes: list[list[Stop]] = [[] for _ in vans]
    values = Values(problem, tuning)
    stock, effort = StockAhead(problem, values, tuning), _first_effort(problem, tuning)
    for begin in range(0, problem.minutes, LEG_MINUTES):
        end, horizon = begin + LEG_MINUTES, begin + tuning.lookahead_minutes
        working = [number for number, van in enumerate(vans) if van.spells and van.spells[0].begin < end]
        settled: list[Stop] = []
        if working:
            offer = stock.offer(horizon, earliest=min(vans[number].spells[0].begin for number in working))
            leg = Leg(problem, offer, [vans[number] for number in working], horizon, effort)
            for number, stops in zip(working, leg.solve(), strict=True):
                stops, vans[number] = _settle(problem, vans[number], stops, end, horizon)
                routes[number] += stops
                settled += stops
            effort = _later_effort(problem, tuning)
        if not any(van.spells for van in vans):
            break
        stock.advance(settled, end)
    return routes


def _first_effort(problem: RoutingProblem, tuning: Tuning) -> Effort:
    """The first leg is the one that is sure to be driven."""
    jobs = min(len(problem.stations), tuning.jobs)
    spare = _SPARE_WORK // (jobs * (max(van.capacity for van in problem.vans) + 1) ** 2)
    width = min(max(spare, tuning.beam_width), _WIDEST_BEAM)
    return Effort(tuning.jobs, Beam(spans=18, width=width), retries=min(spare, _MOST_RETRIES))


def _later_effort(problem: RoutingProblem, tuning: Tuning) -> Effort:
    """Later legs share a fixed amount of work."""
    legs = sum(spell.end - spell.begin for van in problem.vans for spell in van.spells) / LEG_MINUTES
    jobs = min(max(int(_JOBS_OF_LATER_LEGS / legs), _FEWEST_JOBS), tuning.jobs)
    return Effort(jobs, Beam(spans=12, width=1), retries=0)


def _settle(problem: RoutingProblem, van: Van, stops: list[Stop], end: float, horizon: float) -> tuple[list[Stop], Van]:
    """Returns those of a leg's stops that stand, and the van as the next leg finds it.

    The leg ends at `end`, and has looked as far as `horizon`. A van that owes the depot a stop makes it when its
    shift ends, or sooner if it would otherwise be too late.
    """
    spell_ends = van.spells[0].end <= horizon
    if not spell_ends:
        count = sum(stop.arrive - stop.drive_minutes < end for stop in stops)
        # A stop that only pays through later ones stands or falls with them.
        while 0 < count < len(stops) and stops[count - 1].net_worth <= 0:
            count += 1
        stops = stops[:count]
    van = replace(after(van, stops), heading=None)
    spell, *later = van.spells
    home = way_home(problem, van)
    needed = home[0].depart - spell.begin if home else 0
    can_go_later = any(needed <= other.end - other.begin + _ROUNDING_MINUTES for other in later)
    free = max(spell.begin, end)
    if not spell_ends and (can_go_later or free + needed <= spell.end):
        return stops, replace(van, spells=(replace(spell, begin=free), *later))
    if home and not can_go_later and home[0].depart <= spell.end + _ROUNDING_MINUTES:
        stops, van = stops + home, after(van, home)
    spell, *later = van.spells
    return stops, replace(
        van, spells=tuple(later) if spell_ends else (replace(spell, begin=max(spell.begin, end)), *later)
    )
