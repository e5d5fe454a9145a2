"""What a stop is worth: the failures to come at a station as the van finds it, less those as it leaves it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.data.history import Floats
from bikecast.dispatch.compiled import compiled
from bikecast.dispatch.plans.problem import RoutingProblem, Stop, Tuning
from bikecast.dispatch.plans.search import Jobs
from bikecast.dispatch.plans.values import Values
from bikecast.dispatch.walk import certain_stock, level_offsets, stock_to_come

# What each bike below a contract's least, or above its most, counts for: more than any bike can gain elsewhere.
CONTRACT_FAILURES = 5.0
_NEGLIGIBLE_CHANCE = 1e-4


@dataclass(frozen=True)
class Offer:
    """The jobs of one leg."""

    jobs: Jobs
    expected: Integers
    """places x times: the median stock."""
    minute_price: float
    """What a van's minute is worth now."""


class _Levels(NamedTuple):
    """For each job: where its station's levels begin in each table, and its docks, before and after the repairs."""

    chances: Integers
    docks: Integers
    failures: Integers
    docks_after: Integers
    failures_after: Integers


class StockAhead:
    """The stations' stock as the plan so far leaves it, moved forward leg by leg."""

    def __init__(self, problem: RoutingProblem, values: Values, tuning: Tuning) -> None:
        stations = problem.stations
        self._problem, self._values, self._tuning = problem, values, tuning
        self._docks, self._broken, self._flat = stations.docks.copy(), stations.broken.copy(), stations.flat.copy()
        self._offsets = level_offsets(stations.all_docks)
        self._period = 0
        self._chances = certain_stock(self._offsets, stations.bikes)
        depot = problem.depot
        # No stop counts on riders to bring its bikes or free its docks: these are those of now, as vans change them.
        self._sure_bikes = np.append(stations.bikes, depot.bikes if depot else 0)
        self._sure_room = np.append(stations.docks - stations.bikes, depot.room if depot else 0)
        self._depot_bikes = self._sure_bikes[-1]
        self._under_way: list[Stop] = []

    def offer(self, until: float, earliest: float) -> Offer:
        """Returns the jobs from now to `until`, for vans of which none is free before `earliest`."""
        self._settle(earliest)
        problem, stations = self._problem, self._problem.stations
        periods = np.arange(self._period, max(int(problem.boundaries.searchsorted(until)), self._period + 1) + 1)
        chances = self._follow(periods[-1], None, periods - self._period)
        expected = _medians(chances, self._offsets, self._docks)

        place, collect, swap = self._repairs()
        fewest = np.minimum(expected, self._sure_bikes[:-1, None])
        most = np.maximum(expected, (self._docks - self._sure_room[:-1])[:, None])
        spare = (fewest - stations.least[:, None])[place] + swap[:, None]
        room = np.minimum(self._docks[place] + collect, stations.most[place] - swap)[:, None] - most[place]
        spare, room = spare.clip(0, problem.reach), room.clip(0, problem.reach)

        docks_after = self._docks[place] + collect + swap
        before, after = self._values.offsets(place, self._docks[place]), self._values.offsets(place, docks_after)
        # The last job is the depot's, where bikes are worth nothing.
        worth = np.zeros((len(place) + 1, len(periods), 2 * problem.reach + 1), np.float32)
        levels = _Levels(self._offsets[place], self._docks[place], before, docks_after, after)
        _expected_gains(chances, self._values.failures[periods], levels, swap, worth)
        self._add_contracts(worth, place, swap, expected)
        times = problem.boundaries[periods]
        worth *= np.exp(-self._tuning.haste_an_hour * (times - times[0]) / 60, dtype=np.float32)[:, None]

        def with_depot(values: Integers, at_depot: int) -> Integers:
            return np.concatenate([values, np.full((1, *values.shape[1:]), at_depot)])

        jobs = Jobs(
            place=with_depot(place, problem.depot_place),
            collect=with_depot(collect, 0),
            swap=with_depot(swap, 0),
            worth=worth,
            spare=with_depot(spare, self._sure_bikes[-1]),
            room=with_depot(room, self._sure_room[-1]),
            times=times,
            depot_place=problem.depot_place,
        )
        return Offer(jobs, with_depot(expected, self._depot_bikes), float(self._values.minute_prices[self._period]))

    def advance(self, stops: list[Stop], until: float) -> None:
        """Moves on to the boundary at `until`. Stops that come later than that count as made by then."""
        boundaries = self._problem.boundaries
        end = int(boundaries.searchsorted(until))
        delivered = np.zeros((len(self._docks), end - self._period + 1), np.int64)
        for stop in stops:
            self._under_way.append(stop)
            self._sure_bikes[stop.place] -= max(-stop.bikes, 0)
            self._sure_room[stop.place] -= max(stop.bikes, 0)
            if stop.place == self._problem.depot_place:
                self._depot_bikes += stop.bikes
                continue
            period = np.abs(boundaries[self._period : end + 1] - stop.arrive).argmin()
            delivered[stop.place, period] += stop.bikes + stop.swapped
            self._docks[stop.place] += stop.collected + stop.swapped
            self._broken[stop.place] -= stop.collected
            self._flat[stop.place] -= stop.swapped
        (self._chances,) = self._follow(end, delivered, np.array([end - self._period]))
        self._period = end

    def _settle(self, minute: float) -> None:
        """Counts on the bikes and docks that stops have provided by `minute`."""
        for stop in self._under_way:
            if stop.arrive <= minute:
                at_station = stop.place != self._problem.depot_place
                self._sure_bikes[stop.place] += max(stop.bikes, 0) + stop.swapped
                self._sure_room[stop.place] += max(-stop.bikes, 0) + at_station * stop.collected
        self._under_way = [stop for stop in self._under_way if stop.arrive > minute]

    def _follow(self, end: int, delivered: Integers | None, kept: Integers) -> Floats:
        demand = self._problem.demand.during(self._period, end)
        return stock_to_come(demand, self._docks, self._offsets, self._chances, delivered, kept)[0]

    def _repairs(self) -> tuple[Integers, Integers, Integers]:
        """Returns each job's station, broken bikes to collect and batteries to swap. The first jobs repair nothing."""
        vans = self._problem.vans
        broken = self._broken.clip(max=max(van.capacity for van in vans) if self._problem.depot else 0)
        flat = self._flat.clip(max=max(van.batteries for van in vans))
        jobs = [(station, 0, 0) for station in range(len(broken))]
        for station in np.flatnonzero(broken + flat).tolist():
            collects, swaps = _amounts(int(broken[station])), _amounts(int(flat[station]))
            jobs += [(station, collect, 0) for collect in collects] + [(station, 0, swap) for swap in swaps]
            jobs += [(station, collect, swaps[-1]) for collect in collects if swaps]
        place, collect, swap = np.array(jobs).T.copy()
        return place, collect, swap

    def _add_contracts(self, worth: Floats, place: Integers, swap: Integers, expected: Integers) -> None:
        """Adds what each job gains by bringing the expected stock nearer to its contract's range."""
        stations = self._problem.stations
        bound = np.flatnonzero(((stations.least > 0) | (stations.most < stations.all_docks))[place])
        least, most = stations.least[place[bound], None, None], stations.most[place[bound], None, None]
        before = expected[place[bound], :, None]
        after = before + swap[bound, None, None] + np.arange(worth.shape[2]) - worth.shape[2] // 2
        mended = abs(before - before.clip(least, most)) - abs(after - after.clip(least, most))
        worth[bound] += CONTRACT_FAILURES * mended


def _amounts(most: int) -> list[int]:
    """Returns a quarter, a half and all of `most`, rounded up."""
    return sorted({-(-most // parts) for parts in (4, 2, 1)} - {0})


@compiled
def _medians(chances: Floats, offsets: Integers, docks: Integers) -> Integers:
    """Returns the median stock as stations x times, from the chances of times x levels."""
    stock = np.zeros((len(docks), len(chances)), np.int64)
    for station in range(len(docks)):
        for time in range(len(chances)):
            bikes, below = 0, chances[time, offsets[station]]
            while below < 0.5 and bikes < docks[station]:
                bikes += 1
                below += chances[time, offsets[station] + bikes]
            stock[station, time] = bikes
    return stock


@compiled
def _expected_gains(chances: Floats, failures: Floats, levels: _Levels, swaps: Integers, gains: Floats) -> None:
    """Fills in jobs x times x bikes left. A driver who finds too few bikes or docks does what can be done."""
    reach = gains.shape[2] // 2
    for job in range(len(swaps)):
        stock, docks, before = levels.chances[job], levels.docks[job], levels.failures[job]
        docks_after, after, swap = levels.docks_after[job], levels.failures_after[job], swaps[job]
        # Padded at both ends, so that each stock's gains are one run of it.
        padded = np.zeros(docks + 2 * reach + 1, np.float32)
        for time in range(len(chances)):
            for place in range(len(padded)):
                padded[place] = failures[time, after + min(max(place - reach + swap, 0), docks_after)]
            gain = gains[job, time]
            for bikes in range(docks + 1):
                chance, without = chances[time, stock + bikes], failures[time, before + bikes]
                if chance > _NEGLIGIBLE_CHANCE:
                    run = padded[bikes:]
                    for change in range(len(gain)):
                        gain[change] += chance * (without - run[change])
