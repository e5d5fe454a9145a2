"""The one middleware, which every request passes through."""

import itertools
import re
import secrets
from collections.abc import Mapping
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bikecast.api.problems import problem_response
from bikecast.api.service import Service

_CALLERS_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class RequestMiddleware:
    """Gives a request its id, checks that it may read, turns failures into problems, and counts and logs it."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._id_prefix = secrets.token_hex(6)
        self._id_numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = perf_counter()
        headers = dict(scope["headers"])
        request_id = scope["request_id"] = self._request_id(headers)
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode()), _NO_SNIFFING]
            await send(message)

        try:
            self._service.access.check_read(scope["path"], headers)
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            response = problem_response(error, request_id)
            if not status:
                await response(scope, receive, send_with_id)
        seconds = perf_counter() - began
        # Only templates become labels: callers choose paths, and must not be able to grow the metrics.
        self._service.metrics.record(getattr(scope.get("route"), "path", "other"), status, seconds)
        self._service.request_log.record(request_id, scope["method"], scope["path"], status, seconds)

    def _request_id(self, headers: Mapping[bytes, bytes]) -> str:
        given = headers.get(b"x-request-id")
        if given and _CALLERS_ID.fullmatch(given):
            return given.decode()
        return f"{self._id_prefix}-{next(self._id_numbers)}"
