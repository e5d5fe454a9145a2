"""Runs the application on uvicorn. The process that only watches over workers never imports torch."""

import gc
import logging
import logging.config
import os
import socket
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bikecast.api import limits
from bikecast.api.access import Access
from bikecast.api.logs import LOGGING
from bikecast.api.workers import SHARED_FOLDER
from bikecast.errors import UnavailableError
from bikecast.settings import Settings
from bikecast.store.store import Store

_BOUND_HOST = "_BIKECAST_BOUND_HOST"
_IDLE_SECONDS = 75  # longer than load balancers keep a connection, so they never reuse one that is closing
_SHUTDOWN_SECONDS = 25
_THREAD_SWITCH_SECONDS = 0.0001

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    logging.config.dictConfig(LOGGING)
    _check_address(host, port)
    _announce(settings, host)
    os.environ.update({"BIKECAST_STORE": str(settings.store), _BOUND_HOST: host})
    # Threads within an operation cost more than they save on networks this small; workers use the cores.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    os.environ.pop(SHARED_FOLDER, None)
    with ExitStack() as stack:
        if workers > 1:
            os.environ[SHARED_FOLDER] = stack.enter_context(TemporaryDirectory(prefix="bikecast-"))
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http=BoundedHeadProtocol,
            ws="none",
            lifespan="on",
            log_config=LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )


def worker() -> ASGIApp:
    gc.disable()  # until the application has started: importing torch makes many objects and little garbage
    # Each tensor operation hands over the interpreter, and a small request must get it back quickly from a large one.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    from bikecast.api.app import create_app

    return create_app(Settings(), os.environ[_BOUND_HOST])


class BoundedHeadProtocol(HttpToolsProtocol):
    """uvicorn's fast parser would keep a header that never ends."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        in_head = self.cycle is None or self.cycle.scope is not self.scope
        self._head_bytes = self._head_bytes + len(data) if in_head else 0
        if self._head_bytes > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's line and headers are longer than {limits.HEAD_BYTES} bytes.")


def _check_address(host: str, port: int) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        raise UnavailableError(f"cannot listen on {host}:{port}: {error.strerror}; see --host and --port") from None


def _announce(settings: Settings, host: str) -> None:
    """Also fails here, with one message, on what would stop every worker."""
    access = Access(settings, host)
    if not Store(settings.store).names():
        log.warning("%s holds no model yet; one that is trained into it is served at once", settings.store)
    if access.reads_need_key:
        return
    if access.writes_need_key:
        log.info("observations need a key; read it with: cat %s", settings.write_key_file)
    elif not access.on_loopback:
        log.warning("no BIKECAST_API_KEY is set: anyone who reaches %s may read, and observations are refused", host)
