import errno
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from bikecast.store.store import Store
from tests.faults.killing import adding_a_version
from tests.servers import COMMAND, problem, serving


class SmallDisk:
    """A file system of 1 MB at `path`, for commands that start with `prefix`. This process sees it at `seen`."""

    def __init__(self, path, holder):
        self.path, self.seen = path, Path(f"/proc/{holder.pid}/root{path}")
        self.prefix = ("nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials")

    @contextmanager
    def full(self, but_for=0):
        filler = self.seen / "filler"
        with pytest.raises(OSError, match=rf"Errno {errno.ENOSPC}\b"):
            filler.write_bytes(bytes(2**21))
        with filler.open("r+b") as file:
            file.truncate(filler.stat().st_size - but_for)
        yield
        filler.unlink()

    def run(self, *command):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True)


@pytest.fixture
def disk(tmp_path):
    if not shutil.which("unshare"):
        pytest.skip("a small disk needs Linux")
    (path := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("a small disk needs user namespaces")
        yield SmallDisk(path, holder)


def test_a_full_disk_changes_nothing_in_the_store(disk, store):
    shutil.copytree(store.path, disk.seen, dirs_exist_ok=True)
    before = sorted(disk.seen.rglob("*"))
    add = sys.executable, "-c", adding_a_version(disk.path, 99_999)
    promote = *COMMAND, "models", "promote", "town", "2", "--store", disk.path
    with disk.full(but_for=8192):
        assert f"UnavailableError: cannot write {disk.path}/town/3: No space" in disk.run(*add).stderr
    with disk.full():
        refused = disk.run(*promote)
    assert refused.returncode == 1
    assert refused.stderr == f"error: cannot write {disk.path}/town/promotions.json: No space left on device\n"
    assert sorted(disk.seen.rglob("*")) == before
    assert Store(disk.seen).current("town") == "1"
    assert disk.run(*promote).returncode == 0


def test_on_a_full_disk_writes_get_503_and_forecasts_go_on(disk, trained_store, hours):
    def observe(departures):
        counts = [{"time": time, "departures": departures} for time in hours]
        return server.post("/v1/models/city/observations", json={"counts": counts})

    def forecast():
        return server.post("/v1/models/city/forecast", json={"start": hours[-1]}).raise_for_status().json()

    database = {"BIKECAST_DATABASE_URL": f"sqlite:///{disk.path}/observations.sqlite"}
    with serving(trained_store, database, prefix=disk.prefix) as server:
        with disk.full():
            assert "disk is full" in problem(observe(1), 503)["detail"]
        observe(100).raise_for_status()
        before = forecast()
        for room in (0, 8192):
            with disk.full(but_for=room):
                assert "disk is full" in problem(observe(200), 503)["detail"]
                assert forecast() == before
        observe(200).raise_for_status()
        assert forecast()["system"] != before["system"]
