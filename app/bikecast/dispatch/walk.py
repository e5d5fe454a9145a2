"""A station's stock as a random walk: one step down for each pickup, one step up for each return.

A station's two flows are busy and slack together, so within a period they share one unknown factor, which has the
forecast's dispersion. The number of trips is then negative binomial, and each is a return with a known chance.
Periods are independent. Averaging over the number of steps replaces a matrix exponential.

Stations differ in size, so their stock levels lie end to end on one axis: a station with 20 docks has 21 places
there, from `offsets[station]` on.
"""

from typing import NamedTuple, Self

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.data.history import Floats
from bikecast.dispatch.compiled import compiled
from bikecast.dispatch.demand import Demand

_NEGLIGIBLE = 1e-4  # the chance of a number of trips, beside that of the likeliest number


class Future(NamedTuple):
    """What else is expected in each period: a van may come at its end and offer to set any stock, at a price."""

    discount: Reals
    """What a failure at the period's end counts for at its start."""
    visit_chance: Reals
    visit_price: Reals
    """stations x periods."""
    bike_price: Reals
    """For each bike that the van leaves or takes."""

    @classmethod
    def without_vans(cls, demand: Demand) -> Self:
        """Returns the future in which no van comes and every failure counts in full."""
        periods = demand.trips.shape[1]
        return cls(np.ones(periods), np.zeros(periods), np.zeros(demand.trips.shape), np.zeros(periods))


class PeriodFigures(NamedTuple):
    """Expected values, as periods x stations."""

    empty: Floats
    """At the period's end, like `full`."""
    full: Floats
    failed_pickups: Floats
    failed_returns: Floats
    visits: Floats
    """Those bought from a `Future`, like `bikes_moved`."""
    bikes_moved: Floats


def level_offsets(docks: Integers) -> Integers:
    """Returns where each station's stock levels begin, and last their total number."""
    return np.concatenate([[0], np.cumsum(docks + 1)])


def certain_stock(offsets: Integers, bikes: Integers) -> Floats:
    """Returns the chances of each level at stations that hold these bikes."""
    chances = np.zeros(offsets[-1], np.float32)
    chances[offsets[:-1] + bikes] = 1
    return chances


def failures_to_come(demand: Demand, docks: Integers, weights: Reals, future: Future, kept: Integers) -> Floats:
    """Returns the expected failures by stock from the start of each `kept` period on, as kept x levels.

    `weights` is stations x periods x (what a failed pickup counts for, and a failed return).
    """
    offsets = level_offsets(docks)
    rows = _rows(kept, demand.trips.shape[1])
    failures = np.zeros((len(kept), offsets[-1]), np.float32)
    _walk_backward(demand, docks, offsets, weights, future, rows, _room_for_chances(demand), failures)
    return failures


def stock_to_come(
    demand: Demand,
    docks: Integers,
    offsets: Integers,
    chances: Floats,
    delivered: Integers | None = None,
    kept: Integers | None = None,
    offers: tuple[Future, Floats] | None = None,
) -> tuple[Floats, PeriodFigures]:
    """Follows the `chances` of each stock level forward, while vans add stations x periods `delivered` bikes.

    Those come at a period's start. Returns the chances just after them in each `kept` period (kept x levels; one past
    the last period stands for its end), and each period's figures. With `offers`, a future and all its failures to
    come, stations also buy the visits that pay.
    """
    stations, periods = demand.trips.shape
    future, failures = offers or (Future.without_vans(demand), np.zeros((0, 0), np.float32))
    delivered = np.zeros((stations, 0), np.int64) if delivered is None else np.ascontiguousarray(delivered)
    kept = np.zeros(0, np.int64) if kept is None else kept
    later = np.zeros((len(kept), offsets[-1]), np.float32)
    figures = PeriodFigures(*np.zeros((len(PeriodFigures._fields), periods, stations), np.float32))
    rows, room = _rows(kept, periods), _room_for_chances(demand)
    _walk_forward(demand, docks, offsets, chances, delivered, future, failures, rows, room, later, figures)
    return later, figures


def _rows(kept: Integers, periods: int) -> Integers:
    """Returns the place among `kept` of each period boundary, or -1."""
    rows = np.full(periods + 1, -1)
    rows[kept] = np.arange(len(kept))
    return rows


def _room_for_chances(demand: Demand) -> Reals:
    return np.zeros(int(demand.most_trips().max(initial=1)))


@compiled
def _trip_chances(mean: float, dispersion: float, chances: Reals) -> int:
    """Fills in the chance of 0, 1, 2... trips, and returns how many numbers are worth following."""
    excess = mean * dispersion
    likeliest = int(max(mean - excess, 0.0))
    # Going outward from the likeliest number needs no logarithms, and nothing that matters can underflow.
    chances[likeliest] = total = 1.0
    for n in range(likeliest, 0, -1):
        chances[n - 1] = chances[n] * n * (1 + excess) / (mean + (n - 1) * excess)
        total += chances[n - 1]
    count = likeliest + 1
    while count < len(chances) and chances[count - 1] > _NEGLIGIBLE:
        chances[count] = chances[count - 1] * (mean + (count - 1) * excess) / (count * (1 + excess))
        total += chances[count]
        count += 1
    for n in range(count):
        chances[n] /= total
    return count


@compiled
def _step(values: Reals, levels: int, up: float, chance: float, stepped: Reals, average: Reals) -> None:
    """Takes one step, and adds its part to the average. Places 0 and `levels + 1` stand for the two failures."""
    for place in range(levels):
        value = values[place] + up * (values[place + 2] - values[place])
        stepped[place + 1] = value
        average[place + 1] += chance * value


@compiled
def _walk_backward(
    demand: Demand,
    docks: Integers,
    offsets: Integers,
    weights: Reals,
    future: Future,
    rows: Integers,
    chances: Reals,
    failures: Floats,
) -> None:
    for station in range(len(docks)):
        levels = docks[station] + 1
        to_come, values, stepped = np.zeros(levels + 2), np.zeros(levels + 2), np.zeros(levels + 2)
        target = np.zeros(levels + 2, np.int64)
        for period in range(len(rows) - 2, -1, -1):
            count = _trip_chances(demand.trips[station, period], demand.dispersion[station, period], chances)
            if future.visit_chance[period] > 0:
                _best_visits(
                    to_come, levels, future.visit_price[station, period], future.bike_price[period], values, target
                )
                for place in range(1, levels + 1):
                    to_come[place] -= future.visit_chance[period] * values[place]
            for place in range(1, levels + 1):
                values[place] = future.discount[period] * to_come[place]
                to_come[place] = chances[0] * values[place]
            for n in range(1, count):
                values[0] = values[1] + weights[station, period, 0]
                values[levels + 1] = values[levels] + weights[station, period, 1]
                _step(values, levels, demand.return_chance[station, period], chances[n], stepped, to_come)
                values, stepped = stepped, values
            if rows[period] >= 0:
                for level in range(levels):
                    failures[rows[period], offsets[station] + level] = to_come[level + 1]


@compiled
def _best_visits(to_come: Reals, levels: int, price: float, bike_price: float, gain: Reals, target: Integers) -> None:
    """Fills in what a visit would gain at each stock beyond its price, or 0, and the stock that it would leave."""
    best = gain  # first the least failures to come, with the price of the bikes moved
    for place in range(1, levels + 1):
        best[place], target[place] = to_come[place], place
        if place > 1 and best[place - 1] + bike_price < best[place]:
            best[place], target[place] = best[place - 1] + bike_price, target[place - 1]
    for place in range(levels - 1, 0, -1):
        if best[place + 1] + bike_price < best[place]:
            best[place], target[place] = best[place + 1] + bike_price, target[place + 1]
    for place in range(1, levels + 1):
        gain[place] = max(to_come[place] - best[place] - price, 0.0)


@compiled
def _walk_forward(
    demand: Demand,
    docks: Integers,
    offsets: Integers,
    first_chances: Floats,
    delivered: Integers,
    future: Future,
    failures: Floats,
    rows: Integers,
    chances: Reals,
    later: Floats,
    figures: PeriodFigures,
) -> None:
    periods = len(rows) - 1
    for station in range(len(docks)):
        levels = docks[station] + 1
        stock, values, stepped = np.zeros(levels + 2), np.zeros(levels + 2), np.zeros(levels + 2)
        target = np.zeros(levels + 2, np.int64)
        to_come, gain = np.zeros(levels + 2), np.zeros(levels + 2)
        for level in range(levels):
            stock[level + 1] = first_chances[offsets[station] + level]
        for period in range(periods + 1):
            bikes = delivered[station, period] if period < delivered.shape[1] else 0
            for place in range(1, levels + 1):
                values[place] = 0.0
            for place in range(1, levels + 1):
                values[min(max(place + bikes, 1), levels)] += stock[place]
            if rows[period] >= 0:
                for level in range(levels):
                    later[rows[period], offsets[station] + level] = values[level + 1]
            if period == periods:
                break
            count = _trip_chances(demand.trips[station, period], demand.dispersion[station, period], chances)
            up = demand.return_chance[station, period]
            for place in range(1, levels + 1):
                stock[place] = chances[0] * values[place]
            more_trips, failed_pickups, failed_returns = 1 - chances[0], 0.0, 0.0
            for n in range(1, count):
                stays_empty, stays_full = (1 - up) * values[1], up * values[levels]
                failed_pickups += more_trips * stays_empty
                failed_returns += more_trips * stays_full
                more_trips -= chances[n]
                # Chances flow the other way than values do, and a failed trip leaves the stock as it was.
                _step(values, levels, 1 - up, chances[n], stepped, stock)
                stepped[1] += stays_empty
                stepped[levels] += stays_full
                stock[1] += chances[n] * stays_empty
                stock[levels] += chances[n] * stays_full
                values, stepped = stepped, values
            figures.empty[period, station], figures.full[period, station] = stock[1], stock[levels]
            figures.failed_pickups[period, station] = failed_pickups
            figures.failed_returns[period, station] = failed_returns
            if future.visit_chance[period] == 0:
                continue
            for level in range(levels):
                to_come[level + 1], values[level + 1] = failures[period + 1, offsets[station] + level], stock[level + 1]
            _best_visits(to_come, levels, future.visit_price[station, period], future.bike_price[period], gain, target)
            for place in range(1, levels + 1):
                if gain[place] > 0:
                    visited = future.visit_chance[period] * values[place]
                    stock[place] -= visited
                    stock[target[place]] += visited
                    figures.visits[period, station] += visited
                    figures.bikes_moved[period, station] += visited * abs(target[place] - place)
