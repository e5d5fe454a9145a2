"""The system's Firefox, driven through Marionette. Playwright needs commands that Debian's release does not have."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.servers import eventually, free_port, is_listening

_SWITCHED_OFF = (
    "app.update.enabled",
    "datareporting.policy.dataSubmissionEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "network.proxy.allow_bypass",
    "network.proxy.failover_direct",
    "toolkit.telemetry.enabled",
)


class FirefoxPage:
    """The few methods of Playwright's page that the main test uses. A message is its length, a colon, and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._read()  # the greeting
        self._send("NewSession", timeouts={"implicit": 60_000})
        self._send("SetWindowRect", width=1366, height=900)

    def goto(self, url):
        self._send("Navigate", url=url)

    def evaluate(self, expression):
        return self._send("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def click(self, selector):
        self._send("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self._send("ElementSendKeys", id=self._find(selector), text=text)

    def _find(self, selector):
        (element,) = self._send("FindElement", using="css selector", value=selector)["value"].values()
        return element

    def _send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        assert error is None, f"{command} {parameters}: {error['message']}"
        return result

    def _read(self):
        length = b""
        while (digit := self._stream.read(1)) != b":":
            assert digit, "Firefox has closed the connection"
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(profile):
    """Yields a page that can reach loopback only: all else goes to a proxy port on which nothing listens."""
    program, port = shutil.which("firefox-esr") or shutil.which("firefox"), free_port()
    assert program, "Firefox is not installed; scripts/setup --test installs it"
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        preferences = dict.fromkeys(_SWITCHED_OFF, False)
        preferences |= {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 1}
        for proxy in ("network.proxy.http", "network.proxy.ssl"):
            preferences[proxy], preferences[f"{proxy}_port"] = dead_end.getsockname()
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
        (profile / "user.js").write_text("".join(lines))
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile, "about:blank"]
        with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
            try:
                eventually(lambda: is_listening(port), 120)
                with socket.create_connection(("127.0.0.1", port), 300) as link, link.makefile("rwb") as stream:
                    yield FirefoxPage(stream)
            finally:
                process.terminate()
