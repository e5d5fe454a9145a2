"""GET requests to an operator's feed or a weather provider, with a size limit and with keys kept to their host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx

from bikecast.errors import UnavailableError

_MOST_REDIRECTS = 5


class Answer(NamedTuple):
    status: int
    body: bytes

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status)


@dataclass(frozen=True)
class Credentials:
    """What a service wants with each request, and the address that it was given for."""

    home: httpx.URL
    """Its query and its user and password are part of the credentials."""
    headers: Mapping[str, str] = field(default_factory=dict)

    def signed(self, url: httpx.URL) -> httpx.URL:
        """Returns a URL of the home's host with the home's query and user; any other URL as it is."""
        if not same_service(self.home, url):
            return url
        lacking = {name: value for name, value in self.home.params.items() if name not in url.params}
        url = url.copy_merge_params(lacking) if lacking else url
        return url.copy_with(userinfo=url.userinfo or self.home.userinfo)

    def stripped(self, url: httpx.URL) -> httpx.URL:
        """Returns a URL without the parts of the home's query that it repeats, since any of them may be a key."""
        for name, value in self.home.params.items():
            if url.params.get(name) == value:
                url = url.copy_remove_param(name)
        return url


def same_service(home: httpx.URL, url: httpx.URL) -> bool:
    """Whether what was meant for `home` may go to `url`. Open-Meteo sends those who have a key to customer-HOST."""
    return url.host in (home.host, f"customer-{home.host}") and not is_downgrade(home, url)


def is_downgrade(home: httpx.URL, url: httpx.URL) -> bool:
    return home.scheme == "https" and url.scheme != "https"


async def fetch(client: httpx.AsyncClient, url: httpx.URL, credentials: Credentials, most_bytes: int) -> Answer:
    """Gets a URL and follows its redirects. Those that lead to another host are followed without the credentials.

    Raises UnavailableError with a message that shows no URL and reads on from "the service".
    """
    headers = {} if is_downgrade(credentials.home, url) else credentials.headers
    try:
        for _ in range(1 + _MOST_REDIRECTS):
            async with client.stream("GET", credentials.signed(url), headers=headers) as response:
                if response.next_request is None:
                    return Answer(response.status_code, await _body(response, most_bytes))
            target = response.next_request.url
            if not (same_service(url, target) or same_service(credentials.home, target)):
                target, headers = credentials.stripped(target), {}
            url = target
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(f"could not be reached ({type(error).__name__})") from None
    raise UnavailableError(f"redirected more than {_MOST_REDIRECTS} times")


async def _body(response: httpx.Response, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > most_bytes:
            raise UnavailableError(f"sent more than {most_bytes >> 20} MB")
    return bytes(body)
