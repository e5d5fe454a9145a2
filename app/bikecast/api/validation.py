"""From a request's bytes to a checked object, or to an error that names the fields at fault."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json

from bikecast.api import limits
from bikecast.api.bodies import check_size, count_values
from bikecast.api.problems import Fault, InvalidFieldsError
from bikecast.errors import InvalidInputError

ROWS_A_PIECE = 250
FAULTS_SHOWN = 10
FAULTS_READ = 50_000  # pydantic describes all of its errors or none, at half a kilobyte each

_TIME = "expected a valid ISO 8601 time, such as 2026-06-02T07:00"
_PLAINER = {
    "extra_forbidden": "unknown field",
    "missing": "this field is required",
    "int_type": "expected a whole number, with no quotes",
    "float_type": "expected a number, with no quotes",
    "string_type": "expected a string, in quotes",
    "list_type": "expected an array",
    "tuple_type": "expected an array",
    "dict_type": "expected an object",
    "model_type": "expected an object",
    "model_attributes_type": "expected an object",
    "datetime_type": _TIME,
    "datetime_parsing": _TIME,
    "datetime_from_date_parsing": _TIME,
}


def parse(body: bytes | bytearray) -> Any:
    """Returns the JSON document in a body."""
    try:
        return from_json(_text(body))
    except ValueError as error:
        raise InvalidInputError(f"Invalid JSON: {error}") from None


def validate[Shape: BaseModel](shape: type[Shape], document: object) -> Shape:
    """Returns a parsed document as `shape`."""
    try:
        validated: Shape = _adapter(shape).validate_python(document)
    except ValidationError as error:
        raise _invalid_document(error) from None
    return validated


def validate_bulk[Shape: BaseModel](shape: type[Shape], body: bytes | bytearray) -> Shape:
    """Returns a body of long lists as `shape`, whose other fields must all be optional.

    One call to pydantic holds the interpreter, and so every other request, until the last row. A body past the
    ordinary limits is therefore checked in pieces, and no validator of `shape` may compare one row with another.
    """
    if len(body) <= limits.BODY.size and count_values(body) <= limits.BODY.values:
        return _validate_json(shape, body)
    try:
        document = json.loads(_text(body), object_hook=_let_other_threads_run)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"Invalid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidInputError("expected an object")
    long = {field: rows for field, rows in document.items() if isinstance(rows, list) and len(rows) > ROWS_A_PIECE}
    whole = _validate_piece(shape, document | {field: rows[:1] for field, rows in long.items()})
    for field, rows in long.items():
        for first in range(0, len(rows), ROWS_A_PIECE):
            piece = slice(first, first + ROWS_A_PIECE)
            rows[piece] = getattr(_validate_piece(shape, {field: rows[piece]}, first), field)
    return whole.model_copy(update=long)


def invalid_request(error: RequestValidationError) -> InvalidInputError:
    """Returns FastAPI's findings as our own error. Their locations begin with `body` or `query`, which is dropped."""
    return InvalidFieldsError([_fault(detail, detail["loc"][1:]) for detail in error.errors()[:FAULTS_SHOWN]])


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _text(body: bytes | bytearray) -> str:
    """Decodes as `json.loads` does: Windows saves JSON with a byte-order mark, or as UTF-16."""
    if not body:
        raise InvalidInputError("the body is empty; send a JSON object, if only {}")
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"byte {error.start} of the body is not UTF-8; send JSON text in UTF-8") from None


def _validate_json[Shape: BaseModel](shape: type[Shape], body: bytes | bytearray, first_row: int = 0) -> Shape:
    """Returns a body as `shape`. If it is a piece of a longer list, `first_row` gives its faults their true rows."""
    try:
        return shape.model_validate_json(_text(body))
    except ValidationError as error:
        raise _invalid_document(error, first_row) from None


def _validate_piece[Shape: BaseModel](shape: type[Shape], piece: dict[str, Any], first_row: int = 0) -> Shape:
    try:
        text = json.dumps(piece).encode()
    except RecursionError:
        raise InvalidInputError("Invalid JSON: recursion limit exceeded") from None
    check_size(limits.BODY, len(text), count_values(text))
    return _validate_json(shape, text, first_row)


def _let_other_threads_run(row: dict[str, Any]) -> dict[str, Any]:
    """Returns its argument. Entering a Python function is where the interpreter changes threads."""
    return row


def _invalid_document(error: ValidationError, first_row: int = 0) -> InvalidInputError:
    if error.error_count() > FAULTS_READ:
        return InvalidInputError(f"the body has {error.error_count():,} faults; send a few rows of it to see them")
    faults = []
    for detail in error.errors(include_url=False, include_context=False, include_input=False)[:FAULTS_SHOWN]:
        match detail["loc"]:
            case (field, int(row), *rest):
                faults.append(_fault(detail, (field, first_row + row, *rest)))
            case location:
                faults.append(_fault(detail, location))
    return InvalidFieldsError(faults)


def _fault(detail: ErrorDetails, location: Sequence[int | str]) -> Fault:
    cause = _PLAINER.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    return Fault(field=".".join(map(str, location)) or None, detail=cause)
