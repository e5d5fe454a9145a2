"""Who may read and who may write."""

import hmac
import ipaddress
import socket
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from bikecast.settings import Settings
from bikecast.store.write_key import write_key

GUARDED_PATHS = ("/v1", "/metrics")
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-real-ip")
# Nobody can register a name under these, so no web site has one. Kubernetes' services are under the last two.
_PRIVATE_DOMAINS = (".localhost", ".internal", ".home.arpa", ".local", ".svc")

Headers = Mapping[bytes, bytes]


class Access:
    """Refuses requests that lack the key, or that a web page may have sent; docs/security.md has the rules."""

    def __init__(self, settings: Settings, host: str) -> None:
        """`host` is the address that the server is bound to."""
        self.on_loopback = is_loopback(host)
        self._key = settings.api_key.get_secret_value().strip().encode() if settings.api_key else None
        self.reads_need_key = self._key is not None
        if self._key is None and settings.write_key_file:
            self._key = write_key(settings.write_key_file).encode()
        self.writes_need_key = self._key is not None
        self._allowed_hosts = (host.lower(), socket.gethostname().lower(), *settings.allowed_hosts)

    def check_read(self, path: str, headers: Headers) -> None:
        """Refuses a request that may not see this path. Every request is checked, writes too."""
        if self.reads_need_key:
            if path.startswith(GUARDED_PATHS):
                self._check_key(headers)
            return
        # A page can reach any address under a name of its own that it points there, but that name stays in Host.
        host = headers.get(b"host", b"").decode("latin-1")
        if not (_is_own_host(host, self._allowed_hosts) or path.startswith("/health/") or self._has_key(headers)):
            advice = "add it to BIKECAST_ALLOWED_HOSTS, or set BIKECAST_API_KEY"
            raise HTTPException(403, f"this server is not known as {_host_name(host) or host!r} (see Host); {advice}")

    def check_write(self, method: str, headers: Headers) -> None:
        """Refuses a request that may not change anything."""
        if self.writes_need_key:
            self._check_key(headers)
            return
        advice = "set BIKECAST_API_KEY and send that key"
        if not self.on_loopback:
            raise HTTPException(403, f"with no key, only a server bound to loopback accepts writes; {advice}")
        host = headers.get(b"host", b"").decode("latin-1")
        if not is_loopback(_host_name(host)) or any(header in headers for header in _PROXY_HEADERS):
            raise HTTPException(403, f"with no key, writes must be sent straight to localhost (see Host); {advice}")
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1") != f"http://{host}":
            raise HTTPException(403, f"with no key, another site's page cannot write (see Origin); {advice}")
        # A browser sends this type to another site only with its consent, which bikecast never gives.
        # Methods other than POST need that consent whatever they send.
        content_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if method == "POST" and content_type != b"application/json":
            raise HTTPException(415, "send the header Content-Type: application/json")

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        return bool(self._key and scheme.lower() == b"bearer" and hmac.compare_digest(key.strip(), self._key))

    def _check_key(self, headers: Headers) -> None:
        if not self._has_key(headers):
            detail = "the key is missing or wrong; send the header Authorization: Bearer KEY"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def is_loopback(host: str) -> bool:
    """Returns whether a name or address can only mean this machine."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


@lru_cache(maxsize=64)
def _is_own_host(header: str, allowed: tuple[str, ...]) -> bool:
    """Returns whether a Host header is allowed, or cannot be a web site's. A probe may send none."""
    name = _host_name(header)
    if not name:
        return not header
    if "." not in name or _address(name) or name.endswith(_PRIVATE_DOMAINS):
        return True
    return any(fnmatchcase(name, pattern) for pattern in allowed)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(header: str) -> str:
    """Returns a Host header's name in lower case, without its port; empty if it has none."""
    try:
        return (urlsplit(f"//{header}").hostname or "").removesuffix(".")
    except ValueError:
        return ""
