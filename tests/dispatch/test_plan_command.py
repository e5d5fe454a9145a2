"""`bikecast plan` and its work orders."""

import csv
import json
import os
import shutil

import pytest

from bikecast.cli.main import main
from tests.dispatch.planning import DEPOT, LOPSIDED, at, stops_of

FORMULA = '=HYPERLINK("x") <b>Zoë'


@pytest.fixture
def run(trained_store, tmp_path, monkeypatch, capsys):
    """Runs the command in a folder of files as a spreadsheet saves them, and returns how it ended."""
    for name in [name for name in os.environ if name.startswith("BIKECAST_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained_store / "town", tmp_path / "model_store" / "town")
    with (tmp_path / "vans.csv").open("w", encoding="utf-8-sig", newline="") as file:
        header = "id", "capacity", "bikes", "station_id", "until", "end_at_depot"
        rows = [
            (FORMULA, 20, "", 101, "2025-06-02 08:00", "TRUE"),
            ("007", 8, 3, 104, "2025-06-02 06:00", ""),
            [""] * 6,
        ]
        csv.writer(file, delimiter=";").writerows([header, *rows])
    (tmp_path / "stock.csv").write_text(
        "station_id,bikes\n" + "".join(f"{r['station_id']},{r['bikes']}\n" for r in LOPSIDED)
    )
    (tmp_path / "depot.json").write_text(json.dumps({"depot": DEPOT, "start": at("06:00")}))

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["plan", "town", *arguments])
        return ended.value.code or capsys.readouterr().out

    return run


FILES = "--vans", "vans.csv", "--stock", "stock.csv", "--request", "depot.json"


def test_the_three_kinds_of_work_order_agree_and_keep_text_as_text(run, tmp_path):
    assert run(*FILES, "--out", "orders.csv", "--out", "orders.json", "--out", "orders.html") == ""
    plan, page = json.loads((tmp_path / "orders.json").read_bytes()), (tmp_path / "orders.html").read_text("utf-8")
    rows = list(csv.DictReader((tmp_path / "orders.csv").read_text("utf-8-sig").splitlines()))
    assert [route["van"] for route in plan["routes"]] == [FORMULA, "007"]
    assert [(row["station_id"], int(row["bikes"])) for row in rows] == [
        (s["station_id"], s["bikes"]) for s in stops_of(plan)
    ]
    assert (rows[-1]["van"], rows[-1]["station_id"]) == (f"'{FORMULA}", "depot")
    assert (page.count("<section>"), page.count('class="work"')) == (2, len(rows))
    assert "&lt;b&gt;Zoë" in page
    assert "<b>" not in page
    assert list(csv.DictReader(run(*FILES).splitlines())) == rows


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (FILES[2:], "give the vans"),
        (FILES[:2], "give the stock"),
        (FILES[:4], "vans[0].end_at_depot"),
        ((*FILES, "--out", "orders.pdf"), ".csv, .json, .html"),
        ((*FILES[:4], "--request", "vans.csv"), "vans.csv is not JSON"),
        (("--vans", "stock.csv", *FILES[2:]), "vans.0.id"),
    ],
)
def test_a_bad_call_says_why(run, arguments, cause):
    assert cause in run(*arguments)
