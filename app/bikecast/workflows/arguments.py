"""Arguments that several workflows take."""

from numbers import Real

from bikecast.errors import InvalidInputError

MAX_SEED = 2**32 - 1
_MAX_EFFORT = 100


def check_effort(effort: object) -> float:
    """Returns the factor on the number of training steps as a float."""
    if not isinstance(effort, Real) or not 0 < float(effort) <= _MAX_EFFORT:
        raise InvalidInputError(f"effort: expected a number above 0, up to {_MAX_EFFORT}, not {effort!r}", "effort")
    return float(effort)
