from pathlib import Path

import pytest

from tests.data.importer import Importer


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


@pytest.fixture
def real():
    """The folder of real files, which is not part of the repository."""
    path = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs ../shared/data")
    return path
