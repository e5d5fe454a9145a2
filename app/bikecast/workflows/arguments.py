"""Checks of the plain arguments of workflows. The command line has its own; a Python caller gets these."""

from numbers import Integral, Real

from bikecast.errors import InvalidInputError

MAX_SEED = 2**32 - 1
_MAX_EFFORT = 100


def whole_number(value: object, field: str, lowest: int, highest: int) -> int:
    """Returns a Python or numpy integer within its bounds as an int."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InvalidInputError(f"{field}: expected a whole number from {lowest} to {highest:,}, not {value!r}", field)
    return int(value)


def check_effort(effort: object) -> float:
    """Returns the factor on the number of training steps as a float."""
    if not isinstance(effort, Real) or not 0 < float(effort) <= _MAX_EFFORT:
        raise InvalidInputError(f"effort: expected a number above 0, up to {_MAX_EFFORT}, not {effort!r}", "effort")
    return float(effort)


def ignore_progress(done: float) -> None:
    """Stands in where no progress is shown."""
