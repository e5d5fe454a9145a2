"""Real servers on loopback: `bikecast serve` in a process of its own, and stand-ins for the services that it calls."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import orjson
from prometheus_client.parser import text_string_to_metric_families

COMMAND = (sys.executable, "-c", "from bikecast.cli.main import main; main()")


class Server(httpx.Client):
    """A client of a running server."""

    def __init__(self, process, port, log_file):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        self.process, self.port, self._log_file = process, port, log_file

    def log(self):
        """Standard output and standard error so far."""
        return self._log_file.read_text()

    def is_up(self):
        assert self.process.poll() is None, f"the server stopped:\n{self.log()}"
        with suppress(httpx.TransportError):
            return self.get("/health/live").is_success
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=20):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.03)
    return result


@contextmanager
def serving(store, env=None, options=(), prefix=(), program=COMMAND, **process_options):
    """Observations go to a database of the server's own, unless `env` sets BIKECAST_DATABASE_URL ("": the store's)."""
    with tempfile.TemporaryDirectory() as folder:
        port, log_file = free_port(), Path(folder, "log")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BIKECAST_")}
        own = {"BIKECAST_STORE": store, "BIKECAST_DATABASE_URL": f"sqlite:///{folder}/observations.sqlite"}
        variables = inherited | {name: str(value) for name, value in (own | (env or {})).items()}
        command = [*prefix, *program, "serve", "--port", str(port), *options]
        with log_file.open("ab") as log:
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log, **process_options)
        try:
            with Server(process, port, log_file) as server:
                eventually(server.is_up, 120)
                yield server
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()


@contextmanager
def fake_server(answer, headers_seen=None):
    """Yields the URL of a server on which `answer(path_and_query)` gives each GET's status and JSON (or bytes).

    For a redirect it gives the status and the URL. The list `headers_seen` gets each request's path and headers.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if headers_seen is not None:
                headers_seen.append((self.path, self.headers))
            status, content = answer(self.path)
            body = content if isinstance(content, bytes) else orjson.dumps(content)
            with suppress(ConnectionError):
                self.send_response(status)
                if 300 <= status < 400:
                    self.send_header("Location", content)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def problem(response, status):
    """The body of a response that must be a problem document with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    document = response.json()
    assert document["status"] == status
    return document


def metric(server, name, **labels):
    """The sum of the samples that have these labels; None if there are none."""
    families = text_string_to_metric_families(server.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
    return sum(values) if values else None
