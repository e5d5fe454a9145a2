"""The plan of moves, beside every possible plan in small towns."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import coo_array

from bikecast.dispatch.demand import Demand
from bikecast.dispatch.distances import Distances
from bikecast.dispatch.margins import station_margins
from bikecast.dispatch.moves import choose_moves
from bikecast.dispatch.request import Costs
from bikecast.dispatch.risk import Risk

BY_THE_BIKE = Costs(per_move=0, per_km=0, per_bike=0.05, per_bike_km=0.05)


class Town:
    """Random stations on the equator, where a degree is as long in both directions."""

    def __init__(self, seed, size, most_docks, width_km=4, tidal=False):
        random = np.random.default_rng(seed)
        self.docks = random.integers(2, most_docks + 1, size)
        self.bikes = random.integers(self.docks + 1)
        mean = random.gamma(1, most_docks / 6, (1, size, 2)) * random.gamma(4, 0.25, (4, size, 2))
        risk = Risk(Demand.of(mean, np.full_like(mean, 0.1)), self.docks)
        curves, nothing = risk.curves(), np.zeros((4, size), np.int64)
        self.failures = curves.failures.sum(axis=-1)
        stock = risk.trajectory(self.bikes, nothing).stock_at_lead
        self.margins = station_margins(curves, 1, stock, nothing[0], self.bikes, self.docks - self.bikes)
        places = random.uniform(0, width_km, (size, 2))
        if tidal:  # the fuller a station, the further north
            places[:, 0] = width_km * (self.bikes / self.docks).argsort().argsort() / size
        self.distances, self.km = Distances(places / 111.195), np.linalg.norm(places[:, None] - places, axis=-1)

    def gain(self, loads, costs):
        """Failures avoided less costs, for plans x sources x destinations; -inf where a station cannot take it."""
        stock, stations = self.bikes + loads.sum(axis=1) - loads.sum(axis=2), np.arange(len(self.docks))
        after = self.failures[stations, stock.clip(0, self.docks)].sum(axis=1)
        price = (loads > 0) * (costs.per_move + costs.per_km * self.km)
        price += loads * (costs.per_bike + costs.per_bike_km * self.km)
        gain = self.failures[stations, self.bikes].sum() - after - price.sum(axis=(1, 2))
        return np.where(((stock >= 0) & (stock <= self.docks)).all(axis=1), gain, -np.inf)

    def gain_of(self, moves, costs):
        loads = np.zeros((1, *self.km.shape), np.int64)
        for move in moves:
            loads[0, move.source, move.destination] += move.bikes
        return self.gain(loads, costs)[0]

    def best_gain(self, costs, budget):
        """Tries every way for each station to share out its bikes. No station both gives and takes."""
        size = len(self.docks)
        ways = [
            [
                row
                for row in itertools.product(*map(range, self.docks - self.bikes + 1))
                if sum(row) <= bikes and not row[at]
            ]
            for at, bikes in enumerate(self.bikes)
        ]
        loads = np.array(list(itertools.product(*ways))).reshape(-1, size, size)
        direct = ~(loads.any(axis=1) & loads.any(axis=2)).any(axis=1)
        return self.gain(loads[direct & (loads.sum(axis=(1, 2)) <= budget)], costs).max()


@pytest.mark.parametrize("budget", [2, 100])
def test_with_costs_by_the_bike_no_plan_is_better(budget):
    towns = [Town(seed, 4, 5) for seed in range(40)]
    best = [town.best_gain(BY_THE_BIKE, budget) for town in towns]
    ours = [
        town.gain_of(choose_moves(town.margins, town.distances, BY_THE_BIKE, budget), BY_THE_BIKE) for town in towns
    ]
    assert ours == pytest.approx(best, abs=0.01)
    assert np.count_nonzero(best) > 30


@pytest.mark.parametrize(("costs", "part"), [(Costs(), 0.98), (Costs(per_move=0.5, per_km=0.2), 0.92)])
@pytest.mark.parametrize("budget", [3, 100])
def test_with_a_price_on_each_drive_the_plan_is_close_to_the_best(costs, part, budget):
    towns = [Town(seed, 4, 5) for seed in range(40)]
    best = np.array([town.best_gain(costs, budget) for town in towns])
    ours = np.array([town.gain_of(choose_moves(town.margins, town.distances, costs, budget), costs) for town in towns])
    assert ours.min() >= 0
    assert ours.sum() > part * best.sum()


def test_a_plan_cut_off_anywhere_avoids_what_its_moves_say():
    town, free = Town(0, 30, 30), Costs(per_move=0, per_km=0, per_bike=0, per_bike_km=0)
    moves = choose_moves(town.margins, town.distances, Costs())
    assert len(moves) > 10
    for count in range(1, len(moves) + 1):
        said = sum(move.failures_avoided for move in moves[:count])
        assert town.gain_of(moves[:count], free) == pytest.approx(said, abs=0.01)


@pytest.mark.parametrize("tidal", [False, True])
def test_a_city_whose_stations_see_only_some_partners_loses_little_to_a_linear_program_over_all_pairs(tidal):
    town = Town(0, 200, 12, width_km=10, tidal=tidal)
    size, pairs = len(town.docks), np.argwhere(town.margins.losses[:, :1] < town.margins.gains[:, 0])
    (giver, given), (taker, taken) = (np.nonzero(np.isfinite(v)) for v in (town.margins.losses, town.margins.gains))
    carrying = BY_THE_BIKE.per_bike + BY_THE_BIKE.per_bike_km * town.km[*pairs.T]
    cost = np.r_[carrying, town.margins.losses[giver, given], -town.margins.gains[taker, taken]]
    rows = np.r_[pairs[:, 1] + size, pairs[:, 0], giver, taker + size]
    signs = np.r_[np.ones(2 * len(pairs)), -np.ones(len(giver) + len(taker))]
    balance = coo_array((signs, (rows, np.r_[np.arange(len(pairs)), np.arange(len(cost))])), (2 * size, len(cost)))
    bounds = [(0, None)] * len(pairs) + [(0, 1)] * (len(giver) + len(taker))
    best = -linprog(cost, A_eq=balance, b_eq=np.zeros(2 * size), bounds=bounds).fun
    ours = town.gain_of(choose_moves(town.margins, town.distances, BY_THE_BIKE), BY_THE_BIKE)
    assert 0.98 * best < ours < best + 0.01


def test_distances_are_those_on_the_globe():
    paris_london_nowhere = Distances(np.array([(48.8566, 2.3522), (51.5074, -0.1278), (np.nan, np.nan)]))
    assert paris_london_nowhere.km(np.array([0]), np.array([1])) == pytest.approx([343.5], abs=0.5)
    assert paris_london_nowhere.coverage == "partial"
