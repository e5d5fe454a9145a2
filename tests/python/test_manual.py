import re
import shlex
from pathlib import Path

import pytest

from bikecast.cli.main import main

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run_and_print_what_the_page_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    session, printed = {}, ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE):
        if language == "text":
            assert printed == code
        elif language == "sh":
            with pytest.raises(SystemExit, match="0"):
                main(shlex.split(code)[1:])
        else:
            exec(code, session)
        printed = capsys.readouterr().out

    assert len(session["by_station"]) == len(session["targets"]) == 6
    assert "weather -" in session["wettest"]
    assert session["moves"].bikes.sum() > 0
    assert set(session["stops"].van) == {"a"}
    assert session["stops"].arrive.is_monotonic_increasing
    assert len(session["by_lead"]) == 5
