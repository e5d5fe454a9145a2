"""Runs the code blocks of the README and the manual, as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from bikecast.store.store import STARTERS
from tests.servers import eventually, serving
from tests.tables import repairs

ROOT = Path(__file__).parents[1]
HOURS = ROOT.parent / "shared/data/hourly/hour.csv"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


class Reader:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server

    def at_server(self, code):
        return code.replace("localhost:8000", f"127.0.0.1:{self.server.port}")

    def shell(self, command):
        env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "LANG": "C.UTF-8"}
        done = subprocess.run(["sh", "-ec", self.at_server(command)], cwd=self.folder, env=env, capture_output=True)
        assert done.returncode == 0, (done.stdout, done.stderr)
        return done.stdout

    def train(self, command, name):
        self.shell(command)
        eventually(lambda: self.server.get(f"/v1/models/{name}").is_success)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    for starter in STARTERS.glob("starter-*"):
        shutil.copytree(starter, folder / "model_store" / starter.name)
    with serving(folder / "model_store") as server:
        yield Reader(folder, server)


def test_the_readme_shows_the_answer_to_its_request(reader):
    answer = orjson.loads(reader.shell(blocks("../README.md", "sh")[1]))
    shown = orjson.loads(*blocks("../README.md", "json"))
    assert answer.pop("system")["departures"]["mean"] == pytest.approx(shown.pop("system")["departures"]["mean"], 0.001)
    assert answer == shown


def test_every_link_between_pages_leads_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 50
    assert [link for link in links if not link.exists()] == []


def test_the_recipe_page_trains_and_serves_its_example(reader):
    repairs().to_csv(reader.folder / "repairs.csv", index=False)
    (reader.folder / "repairs.toml").write_text(*blocks("recipes.md", "toml"))
    train, predict = blocks("recipes.md", "sh")
    reader.train(train, "repairs")
    assert orjson.loads(reader.shell(predict))["predictions"] == pytest.approx([42], abs=1.5)


def test_the_inspection_page_gets_the_answers_it_describes(reader):
    commands = blocks("inspection.md", "sh")
    explained, measured, dissected, listed = (orjson.loads(reader.shell(command)) for command in commands)
    assert abs(measured["groups"][0]["effects"]["departures"][0]) > 50
    assert "holiday -" in explained["flows"]["departures"]["reasons"][0]
    assert [0 < neuron["blame"] <= 1 for neuron in dissected["ranking"]] == [True] * 3
    assert f'"{listed["layers"][0]["neurons"][0]["label"]}"' in (ROOT / "docs/inspection.md").read_text()


@pytest.mark.skipif(not HOURS.exists(), reason="needs the public data in ../shared")
def test_the_dissection_prints_what_the_page_shows(reader, monkeypatch, capsys):
    (reader.folder / "hour.csv").symlink_to(HOURS)
    reader.train(*blocks("dissection.md", "sh"), "washington")
    monkeypatch.chdir(reader.folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    session, printed = {}, []
    for code in blocks("dissection.md", "python"):
        exec(reader.at_server(code), session)
        printed.append(capsys.readouterr().out)
    session["api"].close()

    assert printed[:-1] == blocks("dissection.md", "text")
    assert "neuron 9" in Path("christmas.html").read_text("utf-8")
    *neurons, predicted, counted = (trace.line.color for trace in session["chart"].data)
    assert not {predicted, counted} & set(neurons)
    hours = list(zip(session["forecast"], session["mended"], session["counted"], strict=True))
    before, after = (sum((hour[which] - hour[2]) ** 2 for hour in hours if hour[2]) for which in (0, 1))
    assert after < before
    assert int(re.search(r"holiday -(\d+)%", session["reason"])[1]) > 50
