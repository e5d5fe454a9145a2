"""A real PostgreSQL of the tests' own, on loopback."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.servers import free_port

PASSWORD = "not-for-logs"


class Postgres:
    def __init__(self, folder):
        installed = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)  # noqa: PTH207
        assert installed, "PostgreSQL is not installed; scripts/setup --test installs it"
        self._programs, self._folder = Path(installed).resolve().parent, folder
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._port = free_port()
        self._run("initdb", "--no-sync", "--auth=trust", "--username=bikecast", "--encoding=UTF8", "--locale=C")

    def new_database(self, name):
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def new_schema(self):
        """The URL of an empty place. A database for each test would be thousands of files to copy and delete."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE SCHEMA {name}")
        return f"{self._url('postgres')}?options=-csearch_path%3D{name}"

    @property
    def socket(self):
        """The URL query that reaches it without the network."""
        return f"host={self._folder}&port={self._port}"

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c fsync=off -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        """As in a crash: with no goodbye to clients, and no checkpoint."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open and get no answer, as when the network is cut."""
        server = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        server.suspend()
        processes = [server, *server.children()]
        _signal(processes, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _url(self, database):
        return f"postgresql://bikecast:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
    # Not under pytest's temporary folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="bikecast-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        yield server
        server.stop()


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
