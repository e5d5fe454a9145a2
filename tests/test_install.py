"""bikecast as it is installed elsewhere. The libraries are this environment's."""

import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers import serving

ROOT = Path(__file__).parents[1]
STARTERS = ["starter-book", "starter-washington"]


def pip(command, *arguments):
    offline = "--quiet", "--no-deps", "--no-index", "--no-build-isolation"
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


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
