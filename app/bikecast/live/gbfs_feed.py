"""An operator's GBFS feed, each document kept for its ttl."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx
import orjson

from bikecast.data import gbfs
from bikecast.dispatch.stock_checks import age_fault
from bikecast.errors import InvalidInputError, UnavailableError

_LARGEST_DOCUMENT = 32 * 2**20
_DISCOVERY, _STATUS = "gbfs.json", "station_status"


@dataclass(frozen=True)
class Patience:
    """In seconds."""

    fetch: float = 5
    retry: float = 5
    longest_ttl: float = 300
    """Some feeds promise an hour and change every minute."""
    late: float = 600
    """How long after its ttl, of an hour at most, a status that was not updated is stale."""


class Feed:
    """`url` is the feed's gbfs.json. Messages never show it, since it may hold a key."""

    def __init__(self, url: str, on_failure: Callable[[], None], patience: Patience | None = None) -> None:
        self._url, self._on_failure, self._patience = url, on_failure, patience or Patience()
        self._tls = httpx.create_ssl_context()
        self._documents: dict[str, tuple[gbfs.Document, float]] = {}
        self._outcome: gbfs.Snapshot | str = ""
        self._good_until, self._renewed = -math.inf, -math.inf
        self._renewing = asyncio.Lock()

    async def snapshot(self) -> gbfs.Snapshot:
        """The stock now, or UnavailableError: never an old one."""
        asked = time.monotonic()
        async with self._renewing:
            if asked >= max(self._good_until, self._renewed):  # those who waited for a fetch share it
                await self._renew()
        if isinstance(self._outcome, str):
            raise UnavailableError(f"the GBFS feed {self._outcome}; post the stock in the request, or try again later")
        return self._outcome

    async def _renew(self) -> None:
        try:
            async with asyncio.timeout(self._patience.fetch):
                self._outcome = await self._read()
            self._good_until = self._documents[_STATUS][1]
        except (TimeoutError, UnavailableError, InvalidInputError) as error:
            cause = f"is unreadable: {error}" if isinstance(error, InvalidInputError) else str(error)
            self._outcome = cause or f"did not answer within {self._patience.fetch:g} seconds"
            self._good_until = time.monotonic() + self._patience.retry
            self._documents.clear()  # the feed may have moved its documents
            self._on_failure()
        self._renewed = time.monotonic()

    async def _read(self) -> gbfs.Snapshot:
        async with httpx.AsyncClient(verify=self._tls, timeout=None, follow_redirects=True) as client:
            urls = gbfs.read_feed_urls(await self._document(client, _DISCOVERY, self._url))
            if _STATUS not in urls:
                raise UnavailableError(f"lists no {_STATUS}")
            names = [name for name in (_STATUS, "station_information", "vehicle_types") if name in urls]
            documents = {name: await self._document(client, name, urls[name]) for name in names}
        about = documents.get("station_information"), documents.get("vehicle_types")
        snapshot = await asyncio.to_thread(gbfs.read_snapshot, documents[_STATUS], *about)
        allowed = min(gbfs.read_header(documents[_STATUS]).get("ttl", 0), 3600) + self._patience.late
        if snapshot.updated and (age := time.time() - snapshot.updated.timestamp()) > allowed:
            raise UnavailableError(f"is stale: its {_STATUS} was last updated {age / 60:,.0f} minutes ago")
        if not snapshot.stations:
            raise UnavailableError("lists no stations")
        if fault := age_fault(snapshot, time.time()):
            raise UnavailableError(f"is stale: {fault}")
        return snapshot

    async def _document(self, client: httpx.AsyncClient, name: str, url: str) -> gbfs.Document:
        if name not in self._documents or time.monotonic() >= self._documents[name][1]:
            document = await _fetch(client, name, url)
            ttl = min(gbfs.read_header(document).get("ttl", 0), self._patience.longest_ttl)
            self._documents[name] = document, time.monotonic() + ttl
        return self._documents[name][0]


async def _fetch(client: httpx.AsyncClient, name: str, url: str) -> gbfs.Document:
    body = bytearray()
    try:
        async with client.stream("GET", url) as response:
            if not response.is_success:
                raise UnavailableError(f"answered HTTP {response.status_code} for {name}")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _LARGEST_DOCUMENT:
                    raise UnavailableError(f"sent more than {_LARGEST_DOCUMENT >> 20} MB for {name}")
        document = orjson.loads(body.decode("utf-8-sig"))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(f"could not be reached for {name} ({type(error).__name__})") from None
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise UnavailableError(f"sent something other than a JSON object for {name}")
    return document
