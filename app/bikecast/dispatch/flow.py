"""Min-cost flow. OR-Tools holds the interpreter while it solves, so a whole city goes to a process of its own."""

import atexit
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bikecast.errors import UnavailableError

_ARCS_SOLVED_HERE = 5000  # a few milliseconds
_one_at_a_time = threading.Lock()


def cheapest_flow(arcs: NDArray[np.int64], start: int, end: int, supply: int) -> NDArray[np.int64]:
    """What each arc carries. The rows of `arcs` are tails, heads, capacities and costs."""
    if arcs.shape[1] <= _ARCS_SOLVED_HERE:
        return _solve(arcs, start, end, supply)
    with _one_at_a_time:
        if _solver_process().poll() is not None:
            _solver_process.cache_clear()
        process = _solver_process()
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump((arcs, start, end, supply), process.stdin)
            process.stdin.flush()
            flows: NDArray[np.int64] = pickle.load(process.stdout)
        except BaseException as error:
            process.kill()  # its answer would be taken for the next question's
            process.wait()
            if isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise UnavailableError("the solver's process stopped; try again") from error
            raise
    return flows


def _solve(arcs: NDArray[np.int64], start: int, end: int, supply: int) -> NDArray[np.int64]:
    from ortools.graph.python.min_cost_flow import SimpleMinCostFlow  # large, and most servers never plan a move

    solver = SimpleMinCostFlow()
    numbers = solver.add_arcs_with_capacity_and_unit_cost(*arcs)
    solver.set_nodes_supplies(np.array([start, end]), np.array([supply, -supply]))
    if (status := solver.solve()) != solver.OPTIMAL:
        raise RuntimeError(f"the flow of bikes has no solution: {status}")
    flows: NDArray[np.int64] = solver.flows(numbers)
    return flows


@cache
def _solver_process() -> "subprocess.Popen[bytes]":
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


if __name__ == "__main__":
    # It ends with its input, so it outlasts the requests in flight and never its parent.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_solve(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
