import sys

import pytest

from bikecast.errors import UnavailableError
from bikecast.files import staged_folder


def contents(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def write(folder, file, **options):
    with staged_folder(folder, **options) as staged:
        (staged / file).touch()


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_folder_is_replaced_whole_and_only_when_asked(tmp_path, monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    write(tmp_path / "set", "old")
    with pytest.raises(UnavailableError, match=r"cannot write .*set:"):
        write(tmp_path / "set", "new")
    with pytest.raises(UnavailableError):
        write(tmp_path / "set", "no/such/folder", replace=True)
    assert contents(tmp_path) == ["set", "set/old"]
    write(tmp_path / "set", "new", replace=True)
    assert contents(tmp_path) == ["set", "set/new"]
