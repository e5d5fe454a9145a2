import numpy as np

from bikecast.dispatch import flow


def three_units_over(roads):
    """Parallel arcs that carry one unit each; the last three are the cheapest."""
    arcs = np.stack(np.broadcast_arrays(0, 1, 1, np.arange(roads)[::-1]))
    return np.flatnonzero(flow.cheapest_flow(arcs, 0, 1, 3)).tolist()


def test_small_and_large_problems_are_solved_alike():
    assert three_units_over(10) == [7, 8, 9]
    assert three_units_over(6000) == [5997, 5998, 5999]


def test_a_solver_process_that_was_killed_is_replaced():
    process = flow._solver_process()
    process.kill()
    process.wait()
    assert three_units_over(6000) == [5997, 5998, 5999]
