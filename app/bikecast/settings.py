"""Settings, each from the variable BIKECAST_<NAME>. An empty variable counts as not set."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, HttpUrl, SecretStr, TypeAdapter, ValidationError, ValidationInfo
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bikecast.errors import InvalidInputError


def _items(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    # White space separates the pairs, because a URL may hold a comma.
    pairs = [pair.partition("=") for pair in value.split()]
    if not all(name and url for name, _, url in pairs):
        raise ValueError("expected MODEL=URL pairs, separated by spaces")
    return {name: url for name, _, url in pairs}


def _json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('expected JSON, such as {"MODEL": {"HEADER": "VALUE"}}') from None


def _host_patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        if not re.fullmatch(r"[\w.*-]+", pattern, re.ASCII):
            raise ValueError("expected names such as bikes.example.org, with no scheme or port, separated by commas")
    return tuple(pattern.lower().removesuffix(".") for pattern in patterns)


def _web_address(url: str) -> str:
    try:
        return str(TypeAdapter(HttpUrl).validate_python(url))
    except ValidationError:
        raise ValueError("expected an http:// or https:// address") from None


def _tile_template(url: str) -> str:
    # The host goes into the page's security policy, so it may hold nothing but a name and a port.
    is_address = re.match(r"https?://(\{s\}\.)?[\w.-]+(:\d+)?/", url, re.ASCII)
    if not is_address or set(re.findall(r"\{(.*?)\}", url.replace("{-y}", "{y}"))) - {"s", "r"} != {"z", "x", "y"}:
        raise ValueError("expected an address such as https://tiles.example.org/{z}/{x}/{y}.png")
    return url


def _given_with_tiles(attribution: str | None, fields: ValidationInfo) -> str | None:
    if fields.data.get("map_tiles") and not attribution:
        raise ValueError("give the credit that the tile server of BIKECAST_MAP_TILES asks for")
    return attribution


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_items)]
WebAddress = Annotated[str, AfterValidator(_web_address)]


class Settings(BaseSettings):
    """How a server is set up; docs/settings.md explains each field."""

    model_config = SettingsConfigDict(env_prefix="BIKECAST_", env_ignore_empty=True, frozen=True)

    store: Annotated[Path, AfterValidator(Path.expanduser)] = Path("model_store")
    database_url: SecretStr | None = None
    api_key: SecretStr | None = None
    write_key_file: Path | None = None
    """With no API key, observations need the key in this file, which the first start creates."""
    allowed_hosts: Annotated[Names, AfterValidator(_host_patterns)] = ()
    """With no API key, the domain names by which callers reach the server. `*` stands for any text."""
    require_models: Names = ()
    weather_url: WebAddress | None = None
    weather_key: SecretStr | None = None
    gbfs_feeds: Annotated[dict[str, WebAddress], NoDecode, BeforeValidator(_pairs)] = {}
    """Each model's `gbfs.json`."""
    gbfs_headers: Annotated[dict[str, dict[str, SecretStr]], NoDecode, BeforeValidator(_json)] = {}
    """For each model, the headers to send with every request to its feed."""
    returns_when_full: Names = ()
    """The models whose systems take returns beside a full rack."""
    no_inference: Names = ()
    """The models for which no counts are to be inferred from the stock."""
    map_tiles: Annotated[str, AfterValidator(_tile_template)] | None = None
    map_attribution: Annotated[str | None, AfterValidator(_given_with_tiles)] = None

    def __init__(self, **values: Any) -> None:
        """Values given here win over the environment, unless they are None."""
        try:
            super().__init__(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            # Pydantic's own text would show the value, which may be a secret.
            fault = error.errors()[0]
            variable = f"BIKECAST_{fault['loc'][0]}".upper()
            raise InvalidInputError(f"{variable}: {fault['msg'].removeprefix('Value error, ')}") from None

    @property
    def database(self) -> str:
        """The URL of the observations database."""
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.store.absolute() / 'observations.sqlite'}"
