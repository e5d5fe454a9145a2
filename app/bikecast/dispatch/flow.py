"""Min-cost flow, by OR-Tools."""

from dataclasses import dataclass

import numpy as np

from bikecast.data.arrays import Integers, Reals

_UNITS_A_FAILURE = 1000  # the solver takes whole numbers


@dataclass(frozen=True)
class Arcs:
    """Arcs of a network. A single number stands for all of them."""

    tails: Integers | int
    heads: Integers | int
    capacities: Integers | int
    costs: Reals


def cheapest_flow(network: list[Arcs], start: int, end: int, supply: int) -> Integers:
    """Sends `supply` units from `start` to `end`, and returns what each of the first group of arcs carries."""
    from ortools.graph.python.min_cost_flow import SimpleMinCostFlow  # large, and most servers never plan a move

    solver, numbers = SimpleMinCostFlow(), []
    for arcs in network:
        costs = np.rint(arcs.costs * _UNITS_A_FAILURE).astype(np.int64)
        tails, heads, capacities = (np.full(len(costs), part) for part in (arcs.tails, arcs.heads, arcs.capacities))
        numbers.append(solver.add_arcs_with_capacity_and_unit_cost(tails, heads, capacities, costs))
    solver.set_nodes_supplies(np.array([start, end]), np.array([supply, -supply]))
    if (status := solver.solve()) != solver.OPTIMAL:
        raise RuntimeError(f"the flow of bikes has no solution: {status}")
    flows: Integers = solver.flows(numbers[0])
    return flows
