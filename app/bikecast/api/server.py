"""Runs the application on uvicorn. The process that only watches over workers never imports torch."""

import ctypes
import gc
import logging
import logging.config
import os
import pickle
import platform
import socket
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp

from bikecast.api import limits
from bikecast.api.access import Access
from bikecast.api.connections import GuardedProtocol
from bikecast.api.logs import LOGGING
from bikecast.api.workers import SHARED_FOLDER
from bikecast.errors import UnavailableError
from bikecast.settings import Settings
from bikecast.store.store import Store

_SETTINGS_FILE = "settings.pickle"
_SHUTDOWN_SECONDS = 25
_THREAD_SWITCH_SECONDS = 0.0001
_M_ARENA_MAX = -8  # glibc's number for this option of mallopt

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Serves the store's models until the process is told to stop."""
    logging.config.dictConfig(LOGGING)
    _check_address(host, port)
    _announce(settings, host)
    # Threads within an operation cost more than they save on networks this small; workers use the cores.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    os.environ.pop(SHARED_FOLDER, None)
    with ExitStack() as stack:
        if workers > 1:
            # uvicorn hands its workers nothing but a function's name. Only this user can open the folder.
            folder = os.environ[SHARED_FOLDER] = stack.enter_context(TemporaryDirectory(prefix="bikecast-"))
            stack.callback(os.environ.pop, SHARED_FOLDER)
            Path(folder, _SETTINGS_FILE).write_bytes(pickle.dumps((settings, host)))
        uvicorn.run(
            f"{__name__}:start_one_of_several" if workers > 1 else partial(start_worker, settings, host),
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http=GuardedProtocol,
            ws="none",
            lifespan="on",
            log_config=LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )


def start_worker(settings: Settings, host: str) -> ASGIApp:
    """Sets up this process for serving, and returns its application."""
    gc.disable()  # until the application has started: importing torch makes many objects and little garbage
    # Each tensor operation hands over the interpreter, and a small request must get it back quickly from a large one.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    if platform.libc_ver()[0] == "glibc":
        # Each thread would keep a heap of its own, as large as the most that it ever held of a city's weeks.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    from bikecast.api.app import create_app

    return create_app(settings, host)


def start_one_of_several() -> ASGIApp:
    """Starts a worker with the settings that `serve` left in the workers' folder."""
    settings, host = pickle.loads(Path(os.environ[SHARED_FOLDER], _SETTINGS_FILE).read_bytes())
    return start_worker(settings, host)


def _check_address(host: str, port: int) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        raise UnavailableError(f"cannot listen on {host}:{port}: {error.strerror}; see --host and --port") from None


def _announce(settings: Settings, host: str) -> None:
    """Logs who may read and write. A fault that would stop every worker stops the command here, with one message."""
    access = Access(settings, host)
    if not Store(settings.store).names():
        log.warning("%s holds no model yet; one that is trained into it is served at once", settings.store)
    if access.reads_need_key:
        return
    if access.writes_need_key:
        log.info("observations need a key; read it with: cat %s", settings.write_key_file)
    elif not access.on_loopback:
        log.warning("no BIKECAST_API_KEY is set: anyone who reaches %s may read, and observations are refused", host)
