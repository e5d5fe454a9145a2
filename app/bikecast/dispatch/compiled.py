"""Numba, for the two inner loops that arrays cannot express: the stock's walk and the route search."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function at its first call. It runs without the interpreter's lock, so health checks go on.

    A compiled function may call others of its own file only: the cache does not notice changes to another file.
    """
    try:
        return cast(Function, njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # no folder is writable, as in a read-only container: each process compiles for itself
        return cast(Function, njit(function, nogil=True, error_model="numpy"))
