"""Which bikes to carry where: a min-cost flow over each bike's worth and the distances."""

import heapq
from collections import Counter
from typing import NamedTuple

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.dispatch.distances import Distances
from bikecast.dispatch.flow import Arcs, cheapest_flow
from bikecast.dispatch.margins import Margins
from bikecast.dispatch.request import Costs

Pair = tuple[int, int]

_ROUNDS = 2


class Move(NamedTuple):
    source: int
    destination: int
    bikes: int
    failures_avoided: float
    """Given the moves before it, so that the list can be cut off anywhere."""

    @property
    def pair(self) -> Pair:
        return self.source, self.destination


def choose_moves(margins: Margins, distances: Distances, costs: Costs, budget: int | None = None) -> list[Move]:
    """Returns the moves that pay, best first, of `budget` bikes at most.

    A flow cannot price the drive itself, so that is spread over the load that would pay best for it. Moves that then do
    not pay are dropped. The next round tops up those that stay, and offers the rest of the bikes to other partners.
    """
    moves: list[Move] = []
    dropped: set[Pair] = set()
    given, taken = np.zeros((2, len(margins.losses)), np.int64)
    for _ in range(_ROUNDS):
        left = margins.after(given, taken)
        loads = Counter({move.pair: move.bikes for move in moves})
        pairs, carrying = _offers(left, distances, costs, list(loads), dropped)
        bikes = _flow(left, pairs, carrying, None if budget is None else budget - int(given.sum()))
        if not bikes.any():
            break
        for (source, destination), load in zip(pairs[bikes > 0].tolist(), bikes[bikes > 0].tolist(), strict=True):
            loads[source, destination] += load
        moves, given, taken = _best_first(loads, margins, distances, costs)
        dropped |= loads.keys() - {move.pair for move in moves}
    return moves


def _offers(
    margins: Margins, distances: Distances, costs: Costs, driven: list[Pair], dropped: set[Pair]
) -> tuple[Integers, Reals]:
    """Returns pairs of places between which some load would pay, and the cost of each bike.

    The drive between `driven` pairs is already paid for.
    """
    losses, gains = margins.losses.astype(np.float32), margins.gains.astype(np.float32)
    places, most = losses.shape
    depots = np.flatnonzero(np.maximum(margins.spare, margins.room) > most)  # large enough to serve everyone
    supplied = np.stack(np.meshgrid(depots, np.arange(places)), axis=-1).reshape(-1, 2)
    offered = np.vstack([distances.partners(*margins.eagerness()), supplied, supplied[:, ::-1]])
    offered = offered[losses[offered[:, 0], 0] < gains[offered[:, 1], 0]]
    known = np.array([*driven, *dropped], np.int64).reshape(-1, 2)
    # Each pair as one number, to leave out those that are known.
    new = np.setdiff1d(offered @ [places, 1], known @ [places, 1])
    pairs = np.vstack([known[: len(driven)], np.stack(np.divmod(new, places), axis=1)])
    km = distances.km(*pairs.T)
    carrying, drive = costs.per_bike + costs.per_bike_km * km, costs.per_move + costs.per_km * km
    drive[: len(driven)] = 0
    profits = np.maximum(gains[pairs[:, 1]] - losses[pairs[:, 0]] - carrying[:, None].astype(np.float32), 0)
    pays = profits.sum(axis=1) > drive
    return pairs[pays], carrying[pays] + drive[pays] / np.count_nonzero(profits[pays], axis=1)


def _flow(margins: Margins, pairs: Integers, carrying: Reals, budget: int | None) -> Integers:
    """Returns the bikes to carry between each pair.

    The network's nodes are each place as a giver, each as a taker, the start and the end.
    """
    places, most = margins.losses.shape
    sources, destinations = pairs.T
    start, end = 2 * places, 2 * places + 1
    # A bike that not even the best partner would pay for needs no arc.
    best_gain, least_loss = np.full(places, -np.inf), np.full(places, np.inf)
    np.maximum.at(best_gain, sources, margins.gains[destinations, 0] - carrying)
    np.minimum.at(least_loss, destinations, margins.losses[sources, 0] + carrying)
    giver, nth_given = np.nonzero(margins.losses < best_gain[:, None])
    taker, nth_taken = np.nonzero(margins.gains > least_loss[:, None])
    # The last column stands for all further bikes, which only a depot has.
    spare = np.where(nth_given < most - 1, 1, margins.spare[giver] - nth_given)
    room = np.where(nth_taken < most - 1, 1, margins.room[taker] - nth_taken)
    supply = min(spare.sum(), room.sum(), spare.sum() if budget is None else budget)

    carried = Arcs(sources, places + destinations, most, carrying)
    given = Arcs(start, giver, spare, margins.losses[giver, nth_given])
    taken = Arcs(places + taker, end, room, -margins.gains[taker, nth_taken])
    unmoved = Arcs(start, end, supply, np.zeros(1))
    return cheapest_flow([carried, given, taken, unmoved], start, end, supply)


def _best_first(
    loads: Counter[Pair], margins: Margins, distances: Distances, costs: Costs
) -> tuple[list[Move], Integers, Integers]:
    """Returns the loads that pay for their drive, and the bikes that each place gives and takes in them."""
    losses, gains = margins.losses, margins.gains
    given, taken = ([0] * len(margins.losses) for _ in range(2))
    km, bikes = distances.km(*np.array(list(loads)).T), np.array(list(loads.values()))
    prices = costs.per_move + costs.per_km * km + bikes * (costs.per_bike + costs.per_bike_km * km)

    def avoided(source: int, destination: int, bikes: int) -> float:
        gone, come = given[source], taken[destination]
        return float(
            sum(gains[destination, come : come + bikes].tolist()) - sum(losses[source, gone : gone + bikes].tolist())
        )

    # A move only loses worth through others, so one that is still worth what it was queued at is the best.
    queue = [
        (-avoided(*pair, n), *pair, n, price) for (pair, n), price in zip(loads.items(), prices.tolist(), strict=True)
    ]
    heapq.heapify(queue)
    moves = []
    while queue:
        queued, source, destination, load, price = heapq.heappop(queue)
        worth = avoided(source, destination, load)
        if worth <= price or taken[source] or given[destination]:
            continue
        if worth < -queued:
            heapq.heappush(queue, (-worth, source, destination, load, price))
        else:
            moves.append(Move(source, destination, load, worth))
            given[source] += load
            taken[destination] += load
    return moves, np.array(given), np.array(taken)
