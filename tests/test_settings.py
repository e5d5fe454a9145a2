import os
from pathlib import Path

import pytest
import yaml

from bikecast.errors import InvalidInputError
from bikecast.settings import Settings

ROOT = Path(__file__).parents[1]


@pytest.fixture
def settings(monkeypatch):
    def read(**variables):
        monkeypatch.setattr(os, "environ", {f"BIKECAST_{name}": value for name, value in variables.items()})
        return Settings()

    return read


def test_the_database_belongs_to_the_store_and_an_option_beats_the_variable(settings):
    assert settings(STORE="/srv/models", DATABASE_URL="").database == "sqlite:////srv/models/observations.sqlite"
    assert (Settings(store=None).store, Settings(store="other").store) == (Path("/srv/models"), Path("other"))


def test_lists_are_written_plainly(settings):
    read = settings(REQUIRE_MODELS="town, city,", GBFS_FEEDS="town=http://localhost/a?b=1,2  city=http://localhost/c")
    assert read.require_models == ("town", "city")
    assert read.gbfs_feeds == {"town": "http://localhost/a?b=1,2", "city": "http://localhost/c"}


@pytest.mark.parametrize("variable", ["WEATHER_URL", "GBFS_FEEDS"])
def test_a_bad_value_is_named_by_its_variable_and_not_shown(settings, variable):
    with pytest.raises(InvalidInputError, match=f"BIKECAST_{variable}: expected") as raised:
        settings(**{variable: "ftp://me:secret@localhost"})
    assert "secret" not in str(raised.value)


def test_secrets_are_not_printed(settings):
    assert "hush" not in repr(
        settings(API_KEY="hush", WEATHER_KEY="hush", DATABASE_URL="postgresql://a:hush@localhost/c")
    )


def test_every_setting_is_documented_and_reaches_a_container():
    variables = {f"BIKECAST_{name.upper()}" for name in Settings.model_fields}
    manual = (ROOT / "docs/settings.md").read_text()
    assert {variable for variable in variables if f"`{variable}`" not in manual} == set()
    passed = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["bikecast"]["environment"]
    assert variables - set(passed) == {"BIKECAST_STORE", "BIKECAST_WRITE_KEY_FILE"}  # the image sets these
