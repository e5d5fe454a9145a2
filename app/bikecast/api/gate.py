"""The one middleware: request id, access, errors, metrics and log for every request, and the way to models' routes."""

import itertools
import re
import secrets
from collections.abc import Iterable, Mapping
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bikecast.api.access import Access
from bikecast.api.bodies import encode
from bikecast.api.call import Call, parse_query
from bikecast.api.logs import RequestLog
from bikecast.api.problems import problem_response
from bikecast.api.router import PREFIX, Route
from bikecast.api.service import Service

_CALLERS_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_JSON = (b"content-type", b"application/json")
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class Gate:
    def __init__(self, app: ASGIApp, routes: Iterable[Route], service: Service, access: Access, log: RequestLog):
        self._app, self._service, self._access, self._log = app, service, access, log
        self._routes = {f"/{route.action}".removesuffix("/"): (route, route.path) for route in routes}
        self._id_prefix, self._id_numbers = secrets.token_hex(6), itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = perf_counter(), 0
        headers = dict(scope["headers"])
        request_id = scope["request_id"] = self._request_id(headers)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode()), _NO_SNIFFING]
            await send(message)

        path = scope["path"]
        name, route, template = self._match(path)
        try:
            self._access.check_read(path, headers)
            if route:
                body = await self._answer(route, name, scope, headers, receive)
                length = (b"content-length", b"%d" % len(body))
                await send_marked({"type": "http.response.start", "status": 200, "headers": (_JSON, length)})
                await send({"type": "http.response.body", "body": body})
            else:
                await self._app(scope, receive, send_marked)
        except Exception as error:
            response = problem_response(error, request_id)
            if not status:
                await response(scope, receive, send_marked)
        seconds = perf_counter() - began
        # Only templates become labels: callers choose paths, and must not be able to grow the metrics.
        self._service.metrics.record(template or getattr(scope.get("route"), "path", "other"), status, seconds)
        self._log.record(request_id, scope["method"], path, status, seconds)

    def _request_id(self, headers: Mapping[bytes, bytes]) -> str:
        given = headers.get(b"x-request-id")
        if given and _CALLERS_ID.fullmatch(given):
            return given.decode()
        return f"{self._id_prefix}-{next(self._id_numbers)}"

    def _match(self, path: str) -> tuple[str, Route | None, str | None]:
        if path.startswith(PREFIX):
            name, slash, action = path[len(PREFIX) :].partition("/")
            if name and (found := self._routes.get(slash + action)):
                return name, *found
        return "", None, None

    async def _answer(
        self, route: Route, name: str, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive
    ) -> bytes:
        method = scope["method"]
        if method != route.method and (method, route.method) != ("HEAD", "GET"):
            raise HTTPException(405, f"this route takes {route.method}, not {method}", {"Allow": route.method})
        if route.writes:
            self._access.check_write(headers)
        query = parse_query(route.query, scope) if scope["query_string"] else None
        call = Call(self._service, name, query, headers, receive)
        try:
            answer = await route.handler(call)
        finally:
            call.close()
        return answer if isinstance(answer, bytes) else encode(answer)
