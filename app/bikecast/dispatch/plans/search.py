"""One van's best route over the next hour or two, by a beam search.

A label is a route so far. Labels are extended in order of time, and only the best few are kept for each span of
minutes and each load, since routes that agree in those two have much the same future.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bikecast.data.arrays import Integers, Reals
from bikecast.dispatch.compiled import compiled

_LOAD_CLASSES = 21


class Jobs(NamedTuple):
    """What can be done at a stop. A place has a job for each choice of repairs, and any job can also move bikes."""

    place: Integers
    collect: Integers
    """Broken bikes to load."""
    swap: Integers
    """Flat batteries to replace."""
    worth: NDArray[np.float32]
    """jobs x `times` x bikes left there, from -R to R, by all stops together."""
    spare: Integers
    """jobs x `times`: the most bikes that can be taken, like `room` for those left."""
    room: Integers
    times: Reals
    depot_place: int


class Claims(NamedTuple):
    """What routes already do at each place."""

    taken: Integers
    left: Integers
    repairs: Integers


class Start(NamedTuple):
    """A van as the search finds it, and the time that it has."""

    minute: float
    capacity: int
    bikes: int
    broken: int
    batteries: int
    ends_at_depot: bool
    horizon: float
    """Every stop ends by then."""
    deadline: float
    """The next break, or the end of the shift."""
    later_spell: float
    """The minutes of the longest spell after `deadline`, in which it could still go to the depot."""


class Rates(NamedTuple):
    """Minutes of work, and costs in failed trips."""

    stop_minutes: float
    minutes_per_bike: float
    minutes_per_battery: float
    per_stop: float
    per_minute: float
    minute_price: float
    """What a minute would gain elsewhere."""
    broken_price: float
    """The part of a later drive to the depot that each broken bike on board stands for."""


class Beam(NamedTuple):
    spans: int
    width: int


@compiled
def best_route(
    jobs: Jobs, offered: Integers, drive: Reals, home: Reals, claims: Claims, van: Start, rates: Rates, beam: Beam
) -> Integers:
    """Returns stops x (position in `offered`, bikes left), last stop first.

    `drive` is the minutes between offered jobs and `home` those to the depot; each has a last row for the van's start.
    """
    classes = min(van.capacity + 1, _LOAD_CLASSES)
    spans = 2 * beam.spans  # each stop moves a label on by a span at least, which quick stops need room for
    cells = spans * classes
    # Two more labels: the empty route, and a copy of the best one, which may since have lost its place in the beam.
    root, best = cells * beam.width, cells * beam.width + 1
    key, score, minute = np.full(best + 1, -np.inf), np.zeros(best + 1), np.zeros(best + 1)
    parent, job, moved = np.zeros(best + 1, np.int64), np.zeros(best + 1, np.int64), np.zeros(best + 1, np.int64)
    load, broken, batteries = np.zeros(best + 1, np.int64), np.zeros(best + 1, np.int64), np.zeros(best + 1, np.int64)
    worst_key = np.full(cells, -np.inf)

    key[root], minute[root], job[root] = 0.0, van.minute, len(offered)
    load[root], broken[root], batteries[root] = van.bikes, van.broken, van.batteries
    key[best], parent[best] = _ending(van, rates, home[len(offered)], van.broken), -1
    spans_a_minute = beam.spans / (van.horizon - van.minute)
    middle = jobs.worth.shape[2] // 2

    for turn in range(-1, root):
        label = root if turn < 0 else turn
        if key[label] == -np.inf:
            continue
        next_span = 0 if turn < 0 else turn // (classes * beam.width) + 1
        _claim_route(jobs, offered, claims, parent, job, moved, label, root, 1)
        for choice in range(len(offered)):
            row, driven = offered[choice], drive[job[label], choice]
            place, arrive = jobs.place[row], minute[label] + driven
            if arrive + rates.stop_minutes > van.horizon or (turn >= 0 and place == jobs.place[offered[job[label]]]):
                continue
            at_depot, swap = place == jobs.depot_place, jobs.swap[row]
            collect = -broken[label] if at_depot else jobs.collect[row]
            taken, left, repairs = claims.taken[place], claims.left[place], collect != 0 or swap > 0
            if swap > batteries[label] or claims.repairs[place] > 0 or (repairs and taken + left > 0 and not at_depot):
                continue

            before, part = _between(jobs.times, arrive)
            nearest = before + 1 if part > 0.5 else before
            aboard = broken[label] + collect
            # A station either gives or takes, so that it makes no difference which van comes first.
            lowest = 0 if left > 0 and not at_depot else min(taken - jobs.spare[row, nearest], 0)
            highest = 0 if taken > 0 and not at_depot else max(jobs.room[row, nearest] - left, 0)
            lowest, highest = max(lowest, load[label] + aboard - van.capacity), min(highest, load[label])

            early, late = jobs.worth[row, before], jobs.worth[row, before + 1]
            so_far = middle if at_depot else middle + left - taken
            earned = 0.0 if repairs else early[so_far] + part * (late[so_far] - early[so_far])
            repaired = arrive + rates.stop_minutes + rates.minutes_per_bike * abs(collect)
            repaired += rates.minutes_per_battery * swap
            latest = van.horizon
            way_home = 0.0 if at_depot else home[choice] + rates.stop_minutes + rates.minutes_per_bike * aboard
            if (van.ends_at_depot or aboard > 0) and way_home > van.later_spell:
                latest = min(latest, van.deadline - way_home)
            ending = 0.0 if at_depot else _ending(van, rates, home[choice], aboard)

            for bikes in range(lowest, highest + 1):
                done = repaired + rates.minutes_per_bike * abs(bikes)
                if done > latest or (bikes == 0 and not repairs):
                    continue
                total = score[label] - rates.per_stop - rates.per_minute * (done - minute[label])
                if not at_depot:
                    total += early[so_far + bikes] + part * (late[so_far + bikes] - early[so_far + bikes]) - earned
                if total + ending > key[best]:
                    key[best], parent[best], job[best], moved[best] = total + ending, label, choice, bikes

                span = max(int((done - van.minute) * spans_a_minute), next_span)
                cell = span * classes + (load[label] - bikes) * classes // (van.capacity + 1)
                merit = total - rates.minute_price * (done - van.minute) - rates.broken_price * aboard
                if span >= spans or merit <= worst_key[cell]:
                    continue
                new = _worst(key, cell * beam.width, beam.width)
                key[new], score[new], minute[new] = merit, total, done
                parent[new], job[new], moved[new] = label, choice, bikes
                load[new], broken[new], batteries[new] = load[label] - bikes, aboard, batteries[label] - swap
                worst_key[cell] = key[_worst(key, cell * beam.width, beam.width)]
        _claim_route(jobs, offered, claims, parent, job, moved, label, root, -1)

    stops, count, label = np.zeros((spans + 1, 2), np.int64), 0, best
    while label != root and parent[label] >= 0:
        stops[count, 0], stops[count, 1] = job[label], moved[label]
        count, label = count + 1, parent[label]
    return stops[:count]


@compiled
def _ending(van: Start, rates: Rates, home: float, broken: int) -> float:
    """Returns what it is worth to end a route so far from the depot, with these broken bikes on board."""
    if van.deadline > van.horizon or van.later_spell > 0:
        return -rates.broken_price * broken
    if broken == 0 and (home == 0 or not van.ends_at_depot):
        return 0.0
    return -rates.per_stop - rates.per_minute * (home + rates.stop_minutes + rates.minutes_per_bike * broken)


@compiled
def _claim_route(
    jobs: Jobs,
    offered: Integers,
    claims: Claims,
    parent: Integers,
    job: Integers,
    moved: Integers,
    label: int,
    root: int,
    sign: int,
) -> None:
    """Adds a label's stops to the claims, or with a `sign` of -1 takes them out again."""
    while label != root:
        row = offered[job[label]]
        claims.taken[jobs.place[row]] += sign * max(-moved[label], 0)
        claims.left[jobs.place[row]] += sign * max(moved[label], 0)
        claims.repairs[jobs.place[row]] += sign * (jobs.collect[row] + jobs.swap[row])
        label = parent[label]


@compiled
def _between(times: Reals, minute: float) -> tuple[int, float]:
    """Returns which two of `times` a minute lies between, as the first's position and the part of the way."""
    before = 0
    while before < len(times) - 2 and times[before + 1] <= minute:
        before += 1
    return before, min(max((minute - times[before]) / (times[before + 1] - times[before]), 0.0), 1.0)


@compiled
def _worst(key: Reals, first: int, count: int) -> int:
    worst = first
    for label in range(first + 1, first + count):
        if key[label] < key[worst]:
            worst = label
    return worst
