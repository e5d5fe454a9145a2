"""The system's Firefox, which Playwright drives through WebDriver BiDi."""

import shutil
import socket
from contextlib import closing, contextmanager

_SWITCHED_OFF = (
    "app.update.enabled",
    "datareporting.policy.dataSubmissionEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "network.proxy.allow_bypass",
    "network.proxy.failover_direct",
    "toolkit.telemetry.enabled",
)


@contextmanager
def firefox(playwright):
    """Yields a browser that can reach loopback only: all else goes to a proxy port on which nothing listens."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox is not installed; scripts/setup --test installs it"
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        preferences = dict.fromkeys(_SWITCHED_OFF, False) | {"network.dns.disabled": True, "network.proxy.type": 1}
        for scheme in ("http", "ssl"):
            preferences[f"network.proxy.{scheme}"], preferences[f"network.proxy.{scheme}_port"] = dead_end.getsockname()
        launched = playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences
        )
        with closing(launched):
            yield launched
