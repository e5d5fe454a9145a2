"""From a request's bytes to a checked object, or to an error that names the fields at fault."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bikecast.api import limits
from bikecast.api.bodies import count_values, refuse_past
from bikecast.api.problems import Fault, InvalidFieldsError
from bikecast.errors import InvalidInputError

Shape = TypeVar("Shape", bound=BaseModel)

ROWS_A_PIECE = 250
FAULTS_SHOWN = 10
FAULTS_READ = 50_000  # pydantic describes all of its errors or none, at half a kilobyte each

_PLAINER = {
    "extra_forbidden": "unknown field",
    "missing": "this field is required",
    "int_type": "expected a whole number, with no quotes",
    "float_type": "expected a number, with no quotes",
    "string_type": "expected a string, in quotes",
} | dict.fromkeys(
    ("datetime_type", "datetime_parsing", "datetime_from_date_parsing"),
    "expected a valid ISO 8601 time, such as 2026-06-02T07:00",
)


def validate(shape: type[Shape], body: bytes | bytearray, first_row: int = 0) -> Shape:
    try:
        return shape.model_validate_json(_text(body))
    except ValidationError as error:
        raise invalid_fields(error, first_row) from None


def validate_in_pieces(shape: type[Shape], body: bytes | bytearray) -> Shape:
    """For bodies of long lists whose rows are checked one by one, and that need no other field beside them.

    One call to pydantic would hold the interpreter, and so every other request, until the last row.
    """
    try:
        document = json.loads(_text(body), object_hook=_let_other_threads_run)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"Invalid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidInputError("Input should be an object")
    long = {field: rows for field, rows in document.items() if isinstance(rows, list) and len(rows) > ROWS_A_PIECE}
    whole = _validate_piece(shape, document | {field: rows[:1] for field, rows in long.items()})
    for field, rows in long.items():
        for first in range(0, len(rows), ROWS_A_PIECE):
            piece = slice(first, first + ROWS_A_PIECE)
            rows[piece] = getattr(_validate_piece(shape, {field: rows[piece]}, first), field)
    return whole.model_copy(update=long)


def invalid_fields(error: ValidationError, first_row: int = 0) -> InvalidInputError:
    if error.error_count() > FAULTS_READ:
        return InvalidInputError(f"the body has {error.error_count():,} faults; send a few rows of it to see them")
    details = error.errors(include_url=False, include_context=False, include_input=False)
    return InvalidFieldsError([_fault(detail, first_row) for detail in details[:FAULTS_SHOWN]])


def _text(body: bytes | bytearray) -> str:
    """As `json.loads` reads bytes: Windows saves JSON with a byte-order mark, or as UTF-16."""
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"byte {error.start} of the body is not UTF-8; send JSON text in UTF-8") from None


def _validate_piece(shape: type[Shape], piece: dict[str, Any], first_row: int = 0) -> Shape:
    try:
        text = json.dumps(piece).encode()
    except RecursionError:
        raise InvalidInputError("Invalid JSON: recursion limit exceeded") from None
    refuse_past(limits.BODY, len(text), count_values(text))
    return validate(shape, text, first_row)


def _let_other_threads_run(row: dict[str, Any]) -> dict[str, Any]:
    """Entering a Python function is where the interpreter changes threads."""
    return row


def _fault(detail: ErrorDetails, first_row: int) -> Fault:
    steps = list(detail["loc"])
    if first_row and len(steps) > 1 and isinstance(steps[1], int):
        steps[1] += first_row
    cause = _PLAINER.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    return Fault(field=".".join(map(str, steps)) or None, detail=cause)
