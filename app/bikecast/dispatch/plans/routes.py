"""Whole shifts, planned an hour at a time: each leg looks further ahead than the stops that it settles."""

from dataclasses import replace

from bikecast.dispatch.plans.leg import Effort, Leg, after, way_home
from bikecast.dispatch.plans.problem import Problem, Stop, Tuning, Van
from bikecast.dispatch.plans.search import Beam
from bikecast.dispatch.plans.values import Values
from bikecast.dispatch.plans.worth import Outlook

LEG_MINUTES = 60


def plan_routes(problem: Problem, tuning: Tuning = Tuning()) -> list[list[Stop]]:
    """Returns each van's stops."""
    vans, routes = list(problem.vans), [list[Stop]() for _ in problem.vans]
    if not any(van.spells for van in vans):
        return routes
    values = Values(problem, tuning)
    outlook = Outlook(problem, values, tuning)
    for begin in range(0, int(problem.minutes), LEG_MINUTES):
        end, horizon = begin + LEG_MINUTES, begin + tuning.lookahead_minutes
        if not any(van.spells for van in vans):
            break
        working = [number for number, van in enumerate(vans) if van.spells and van.spells[0].begin < end]
        settled: list[Stop] = []
        if working:
            offer = outlook.offer(horizon, min(vans[number].spells[0].begin for number in working))
            leg = Leg(problem, tuning, offer, [vans[number] for number in working], horizon, values.minute_price)
            effort = (
                Effort(tuning.first_jobs, Beam(18, tuning.first_width), tuning.retries)
                if begin == 0
                else Effort(24, Beam(12, 1), 0)
            )
            for number, stops in zip(working, leg.solve(effort), strict=True):
                stops, vans[number] = _settle(problem, vans[number], stops, end, horizon)
                routes[number] += stops
                settled += stops
        outlook.advance(settled, end)
    return routes


def _settle(problem: Problem, van: Van, stops: list[Stop], end: float, horizon: float) -> tuple[list[Stop], Van]:
    """Returns the stops of a leg that stand, and the van as the next leg finds it."""
    spell_ends = van.spells[0].end <= min(horizon, problem.minutes)
    if not spell_ends and end < problem.minutes:
        count = sum(stop.arrive - stop.drive_minutes < end for stop in stops)
        # A stop that only pays through later ones stands or falls with them.
        while 0 < count < len(stops) and stops[count - 1].net_worth <= 0:
            count += 1
        stops = stops[:count]
    van = replace(after(van, stops), heading=None)
    spell, *later = van.spells
    home = way_home(problem, van)
    needed = sum(stop.depart - spell.begin for stop in home)
    can_go_later = any(needed <= other.end - other.begin for other in later)
    if not spell_ends and (can_go_later or max(spell.begin, end) + needed <= spell.end):
        return stops, replace(van, spells=(replace(spell, begin=max(spell.begin, end)), *later))
    if home and not can_go_later and home[0].depart <= spell.end + 1e-6:
        stops, van = stops + home, after(van, home)
    return stops, replace(van, spells=van.spells[1:] if spell_ends else van.spells)
