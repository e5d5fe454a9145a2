"""Every failure as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import NotRequired, TypedDict

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response

from bikecast.errors import BikecastError, DamagedVersionError, InvalidInputError, NotFoundError, UnavailableError

MEDIA_TYPE = "application/problem+json"
LONGEST_TEXT = 1000  # a message may quote the request, which may be huge

_STATUSES = {NotFoundError: 404, DamagedVersionError: 409, InvalidInputError: 422, UnavailableError: 503}

log = logging.getLogger(__name__)


class Fault(TypedDict):
    """What is wrong with one field."""

    field: str | None
    detail: str


class Problem(TypedDict):
    """RFC 9457. `field` is the first field at fault, and `errors` lists the first few."""

    type: str
    title: str
    status: int
    detail: str
    request_id: str
    field: NotRequired[str]
    errors: NotRequired[list[Fault]]


class InvalidFieldsError(InvalidInputError):
    """Several faults in one request."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("; ".join(map(_sentence, faults)), faults[0]["field"])
        self.faults = faults


def problem_response(error: Exception, request_id: str) -> Response:
    """Returns the answer for any failure. One that was not raised on purpose is logged, and its text is not shown."""
    headers: Mapping[str, str] = {}
    faults: list[Fault] = []
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers or {}
    elif isinstance(error, InvalidFieldsError):
        status, detail, faults = 422, str(error), error.faults
    elif isinstance(error, BikecastError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        fault = Fault(field=error.field, detail=str(error))
        detail, faults = _sentence(fault), [fault] if error.field else []
    else:
        log.error("unexpected failure", exc_info=error, extra={"request_id": request_id})
        status, detail = 500, "bikecast failed unexpectedly; its log has the cause under this request id"
    title = HTTPStatus(status).phrase
    problem = Problem(type="about:blank", title=title, status=status, detail=_cut(detail), request_id=request_id)
    if faults and faults[0]["field"]:
        problem["field"] = _cut(faults[0]["field"])
        problem["errors"] = [Fault(field=_cut(fault["field"] or ""), detail=_cut(fault["detail"])) for fault in faults]
    if status == 503:
        headers = {"Retry-After": "1", **headers}
    return Response(orjson.dumps(problem), status, headers, MEDIA_TYPE)


def _sentence(fault: Fault) -> str:
    field, detail = fault["field"], fault["detail"]
    return f"{field}: {detail}" if field and not detail.startswith(field) else detail


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}..."
