"""Who may read and who may write."""

import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from bikecast.settings import Settings
from bikecast.store.write_key import write_key

GUARDED_PATHS = ("/v1", "/metrics")
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-real-ip")


class Access:
    def __init__(self, settings: Settings, host: str) -> None:
        """`host` is the address that the server is bound to."""
        self.on_loopback = is_loopback(host)
        self._key = settings.api_key.get_secret_value().strip().encode() if settings.api_key else None
        self.reads_need_key = self._key is not None
        if self._key is None and settings.write_key_file:
            self._key = write_key(settings.write_key_file).encode()
        self.writes_need_key = self._key is not None

    def check_read(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        if self.reads_need_key and path.startswith(GUARDED_PATHS):
            self._check_key(headers)

    def check_write(self, method: str, headers: Mapping[bytes, bytes]) -> None:
        if self.writes_need_key:
            self._check_key(headers)
            return
        advice = "set BIKECAST_API_KEY and send that key"
        if not self.on_loopback:
            raise HTTPException(403, f"with no key, only a server bound to loopback accepts writes; {advice}")
        # A page can reach loopback under a name of its own that it points there, but its name stays in Host.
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

    def _check_key(self, headers: Mapping[bytes, bytes]) -> None:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if not (self._key and scheme.lower() == b"bearer" and hmac.compare_digest(key.strip(), self._key)):
            detail = "the key is missing or wrong; send the header Authorization: Bearer KEY"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
