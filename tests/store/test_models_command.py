import subprocess
import sys

import pytest

from bikecast.cli.main import main


@pytest.fixture
def models(store, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["models", *arguments, "--store", str(store.path)])
        return ended.value.code, capsys.readouterr().out

    return run


def test_the_list_stars_the_current_version_and_names_damage(models, store):
    (store.folder("town", "3") / "model.pt").unlink()
    first, second, third = models("list")[1].splitlines()
    assert (first[0], second[0]) == (" ", "*")
    assert "mae=0.5" in second
    assert "model.pt cannot be read" in third


def test_promote_and_rollback_say_what_is_current(models):
    assert models("promote", "town", "3") == (0, "town version 3 is current\n")
    assert models("rollback", "town") == (0, "town version 2 is current again\n")
    assert models("promote", "town", "9") == ("error: town has no version '9'; it has 1, 2, 3", "")
    assert models("rollback", "twon") == ("error: no model named 'twon'; the store has town", "")


@pytest.mark.parametrize("arguments", [["--help"], ["models", "list"]])
def test_quick_commands_import_no_heavy_library(store, arguments):
    command = [sys.executable, "-X", "importtime", "-c", "from bikecast.cli.main import main; main()", *arguments]
    run = subprocess.run(command, env={"BIKECAST_STORE": str(store.path)}, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert imported & {"typer", "torch", "pandas", "sqlalchemy"} == {"typer"}
