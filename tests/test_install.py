"""bikecast as it is installed elsewhere. The libraries are this environment's."""

import os
import re
import subprocess
import sys
import threading
import tomllib
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers import fake_server, serving

ROOT = Path(__file__).parents[1]
STARTERS = ["starter-book", "starter-washington"]


def pip(command, *arguments):
    offline = "--quiet", "--no-deps", "--no-index", "--no-build-isolation"
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)


def files(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def test_a_wheel_has_the_whole_package_and_serves_the_starters_without_a_store(tmp_path):
    pip("wheel", "--wheel-dir", tmp_path, ROOT)
    pip("install", "--no-compile", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    package = tmp_path / "site/bikecast"
    starters = {"starters" / file for file in files(ROOT / "model_store") if file.parts[0] in STARTERS}
    assert files(package) == files(ROOT / "app/bikecast") | starters
    # The checkout has starters too: a name that only the installed copy has shows which of them is served.
    (package / "starters/starter-washington").rename(package / "starters/starter-installed")
    with serving("", {"PYTHONPATH": package.parent, "BIKECAST_DATABASE_URL": ""}, cwd=tmp_path) as server:
        assert len(server.post("/v1/models/starter-installed/forecast", json={}).json()["times"]) == 24
    assert not (tmp_path / "model_store").exists()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_an_install_from_git_has_the_command_and_the_starters(tmp_path):
    pip("install", "--no-compile", "--target", tmp_path, f"git+{ROOT.as_uri()}")
    command = [tmp_path / "bin/bikecast", "models", "list"]
    listed = subprocess.check_output(command, env={"PYTHONPATH": str(tmp_path)}, cwd=tmp_path, text=True)
    assert [line.split()[1] for line in listed.splitlines() if line[0] == "*" and "trained" in line] == STARTERS
    assert sorted(path.name for path in (tmp_path / "bikecast/starters").iterdir()) == STARTERS


def test_every_dependency_direct_or_not_has_a_tested_version_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line]
    tested = {canonicalize_name(name): version for name, version in pins}
    waiting, seen = [*map(Requirement, project["dependencies"] + project["optional-dependencies"]["test"])], set()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if wanted in seen:
            continue
        seen.add(wanted)
        assert tested[name] in wanted.specifier, wanted
        if name == "torch" and "+cpu" not in metadata.version(name):
            continue  # what a CUDA build needs depends on the machine
        for need in map(Requirement, metadata.requires(name) or ()):
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(need)


def torch_wheel(folder, build):
    """An empty stand-in for the tested version of torch."""
    version = re.search(r"^torch==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1] + build
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        about = f"torch-{version}.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")


def install_torch(index, folder):
    """Runs the script where pip's other sources have the usual build. Returns what it installed, and what it said."""
    torch_wheel(folder / "usual", "")
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": folder / "usual", "PIP_TARGET": folder / "site"}
    settings |= {"PATH": os.environ["PATH"], "PIP_DISABLE_PIP_VERSION_CHECK": "1", "TORCH_INDEX_URL": index}
    command = [ROOT / "scripts/install-torch", sys.executable]
    said = subprocess.run(command, env=settings, check=True, capture_output=True, text=True).stderr
    return [path.stem for path in folder.glob("site/*.dist-info")], said


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does the usual build bring CUDA")
def test_torch_is_the_cpu_build_where_its_index_answers(tmp_path):
    torch_wheel(tmp_path / "index/torch", "+cpu")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (installed,), _ = install_torch(f"http://127.0.0.1:{server.server_port}/index", tmp_path)
        server.shutdown()
    assert installed.endswith("+cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does the usual build bring CUDA")
@pytest.mark.parametrize("hangs", [True, False])
def test_an_index_that_hangs_or_refuses_is_not_tried_again(hangs, tmp_path):
    released, asked = threading.Event(), []
    with fake_server(lambda _: (503, hangs and released.wait()), asked) as index:
        installed, said = install_torch(index, tmp_path)
        released.set()
    assert installed == []
    assert len(asked) == 1
    assert "does not answer" in said


def test_each_server_of_the_compose_file_has_a_port_of_its_own():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert ports == {
        "bikecast": ["127.0.0.1:8000:8000"],
        "replica": ["127.0.0.1:8001:8000"],
        "replica-2": ["127.0.0.1:8002:8000"],
    }
    assert services["replica"]["environment"] == services["replica-2"]["environment"]
