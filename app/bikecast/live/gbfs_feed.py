"""An operator's GBFS feed, each document kept for its ttl."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

import httpx
import orjson

from bikecast.data import gbfs
from bikecast.data.gbfs_status import SystemStatus
from bikecast.dispatch.stock_checks import age_fault
from bikecast.errors import InvalidInputError, UnavailableError
from bikecast.live.fetching import Credentials, fetch

_LARGEST_DOCUMENT = 32 * 2**20
_DISCOVERY, _STATUS, _INFORMATION, _TYPES = "gbfs.json", "station_status", "station_information", "vehicle_types"
_VEHICLES = "vehicle_status", "free_bike_status"
_OPTIONAL = _TYPES, *_VEHICLES
# A storage bucket answers 403 for a file that it does not have.
_NOT_PUBLISHED = HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.FORBIDDEN
_FAILURES = TimeoutError, InvalidInputError, UnavailableError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeedTimeouts:
    """In seconds."""

    fetch: float = 5
    vehicles: float = 3
    """The list of vehicles is large and only adds detail, so it is given up sooner."""
    retry: float = 5
    longest_ttl: float = 300
    """Some feeds promise an hour and change every minute."""
    late: float = 600
    """How long after its ttl, of an hour at most, a status that was not updated is stale."""


class _Cached(NamedTuple):
    document: gbfs.Document | None
    """None for an optional document that is listed but not published."""
    expires: float


class Feed:
    """Reads the stock from the feed whose gbfs.json is at `url`. Messages never show a URL, which may hold a key."""

    def __init__(
        self,
        url: str,
        on_outcome: Callable[[bool], None],
        headers: Mapping[str, str] | None = None,
        timeouts: FeedTimeouts | None = None,
    ) -> None:
        """`on_outcome` is told after each reading whether it failed."""
        self._credentials = Credentials(httpx.URL(url), headers or {})
        self._on_outcome, self._timeouts = on_outcome, timeouts or FeedTimeouts()
        self._tls = httpx.create_ssl_context()
        self._documents: dict[str, _Cached] = {}
        self._status: SystemStatus | None = None
        self.failure: str | None = None
        """Why the latest reading failed, to read on from "the feed"."""
        self._vehicles_failure: str | None = None
        self._good_until = -math.inf
        self._renewing = asyncio.Lock()

    @property
    def failing(self) -> bool:
        """Whether the latest reading failed."""
        return self.failure is not None

    async def document(self, name: str) -> gbfs.Document | None:
        """Returns one of the feed's documents, or None if it lists none of that name."""
        try:
            async with asyncio.timeout(self._timeouts.fetch), self._client() as client:
                return await self._document(client, name, (await self._urls(client)).get(name))
        except _FAILURES as error:
            raise UnavailableError(f"the GBFS feed {self._cause(error)}") from None

    async def status(self) -> SystemStatus:
        """Returns the stock now, or raises UnavailableError: never an old stock."""
        asked = time.monotonic()
        async with self._renewing:
            if asked >= self._good_until:
                await self._renew()
        if self._status is None:
            raise UnavailableError(f"the GBFS feed {self.failure}; post the stock in the request, or try again later")
        return self._status

    async def _renew(self) -> None:
        try:
            async with asyncio.timeout(self._timeouts.fetch):
                self._status, self.failure = await self._read(), None
        except _FAILURES as error:
            self._fail(self._cause(error))
        else:
            # Not earlier than now, so that those who waited for this reading share it.
            self._good_until = max(self._documents[_STATUS].expires, time.monotonic())
        self._on_outcome(self.failing)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"did not answer within {self._timeouts.fetch:g} seconds"
        return f"is unreadable: {error}" if isinstance(error, InvalidInputError) else str(error)

    def _fail(self, cause: str) -> None:
        self._status, self.failure = None, cause
        self._good_until = time.monotonic() + self._timeouts.retry
        self._documents.clear()  # the feed may have moved its documents

    async def _read(self) -> SystemStatus:
        vehicles_due = asyncio.get_running_loop().time() + self._timeouts.vehicles
        async with self._client() as client:
            urls = await self._urls(client)
            station_status = await self._document(client, _STATUS, urls.get(_STATUS))
            if station_status is None:
                raise UnavailableError(f"lists no {_STATUS}")
            information = await self._document(client, _INFORMATION, urls.get(_INFORMATION))
            types = await self._document(client, _TYPES, urls.get(_TYPES))
            vehicles = await self._vehicles(client, urls, vehicles_due)
        status = await asyncio.to_thread(gbfs.read_status, station_status, information, types, vehicles)
        self._check_fresh(status, gbfs.read_header(station_status).get("ttl", 0))
        return status

    def _client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self._tls, timeout=None)

    async def _urls(self, client: httpx.AsyncClient) -> dict[str, str]:
        return gbfs.read_feed_urls(await self._document(client, _DISCOVERY, str(self._credentials.home)) or {})

    def _check_fresh(self, status: SystemStatus, ttl: float) -> None:
        now = time.time()
        if status.updated and (age := now - status.updated.timestamp()) > min(ttl, 3600) + self._timeouts.late:
            raise UnavailableError(f"is stale: its {_STATUS} was last updated {age / 60:,.0f} minutes ago")
        if not status.stations:
            raise UnavailableError("lists no stations")
        if fault := age_fault(status, now):
            raise UnavailableError(f"is stale or misdated: {fault}")

    async def _vehicles(self, client: httpx.AsyncClient, urls: Mapping[str, str], due: float) -> gbfs.Document | None:
        """Returns the list of vehicles, or None if it cannot be had by `due`: the stock is of use without it."""
        name = next((name for name in _VEHICLES if name in urls), _VEHICLES[0])
        try:
            async with asyncio.timeout_at(due):
                document = await self._document(client, name, urls.get(name))
            if document is not None:
                await asyncio.to_thread(gbfs.read_vehicles, document)
                self._vehicles_failure = None
        except (TimeoutError, UnavailableError, InvalidInputError) as error:
            cause = str(error) or "no answer in time"
            if cause != self._vehicles_failure:
                log.warning("flat batteries are unknown, since the GBFS feed's %s failed: %s", name, cause)
            self._vehicles_failure = cause
            self._documents[name] = _Cached(None, time.monotonic() + self._timeouts.longest_ttl)
            return None
        return document

    async def _document(self, client: httpx.AsyncClient, name: str, url: str | None) -> gbfs.Document | None:
        if url is None:
            return None
        if name not in self._documents or time.monotonic() >= self._documents[name].expires:
            document = await self._fetch(client, name, url)
            ttl = math.inf if document is None else gbfs.read_header(document).get("ttl", 0)
            self._documents[name] = _Cached(document, time.monotonic() + min(ttl, self._timeouts.longest_ttl))
        return self._documents[name].document

    async def _fetch(self, client: httpx.AsyncClient, name: str, url: str) -> gbfs.Document | None:
        try:
            answer = await fetch(client, self._credentials.home.join(url), self._credentials, _LARGEST_DOCUMENT)
        except httpx.InvalidURL:
            raise UnavailableError(f"lists no valid URL for {name}") from None
        except UnavailableError as error:
            raise UnavailableError(f"{error} for {name}") from None
        if name in _OPTIONAL and answer.status in _NOT_PUBLISHED:
            return None
        if not answer.is_success:
            raise UnavailableError(f"answered HTTP {answer.status} for {name}")
        try:
            document = orjson.loads(answer.body.decode("utf-8-sig"))
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise UnavailableError(f"sent something other than a JSON object for {name}")
        return document
