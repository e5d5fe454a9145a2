"""Turns a Python caller's mistakes into errors of bikecast's own, which name the field at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from pydantic import ValidationError

from bikecast.errors import InvalidInputError

_FAULTS_SHOWN = 5


@contextmanager
def naming_the_field() -> Iterator[None]:
    """Puts the field at fault into an error's message, since a traceback shows nothing else."""
    try:
        yield
    except InvalidInputError as error:
        if error.field and not str(error).startswith(error.field):
            error.args = (f"{error.field}: {error}",)
        raise


@contextmanager
def as_invalid_input(*within: str) -> Iterator[None]:
    """Turns pydantic's error into bikecast's. `within` is the field whose value is being checked."""
    try:
        yield
    except ValidationError as error:
        fields, sentences = [], []
        for fault in error.errors()[:_FAULTS_SHOWN]:
            field = ".".join(map(str, (*within, *fault["loc"])))
            cause = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
            fields.append(field)
            sentences.append(": ".join(filter(None, (field, cause.removeprefix("Value error, ")))))
        raise InvalidInputError("; ".join(sentences), fields[0] or None) from None


def whole_number(value: object, field: str, lowest: int, highest: int) -> int:
    """Returns a Python or numpy integer within its bounds as an int."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InvalidInputError(f"{field}: expected a whole number from {lowest} to {highest:,}, not {value!r}", field)
    return int(value)
