"""Where a model's GBFS feed is: in the settings, or else in the store, as `bikecast init` left it.

An address may hold a key. So its file lies beside the model's folder and not in it, and only its owner can read it.
"""

from pathlib import Path

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bikecast.errors import UnavailableError
from bikecast.files import write_atomically, writing
from bikecast.settings import Settings, WebAddress


class FeedAddress(BaseModel):
    """A `gbfs.json`, and the headers to send with every request to its feed."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    url: WebAddress = Field(repr=False)
    headers: dict[str, str] = Field({}, repr=False)


def feed_address(settings: Settings, name: str) -> FeedAddress | None:
    """Returns the address of a model's feed, if it has one."""
    if name in settings.gbfs_feeds:
        return with_set_headers(FeedAddress(url=settings.gbfs_feeds[name]), settings, name)
    file = _file(settings, name)
    try:
        return with_set_headers(FeedAddress.model_validate_json(file.read_bytes()), settings, name)
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else 'expected {"url": "https://...", "headers": {...}}'
        raise UnavailableError(f"{file.name} in the store cannot be read: {cause}") from None


def has_feed(settings: Settings, name: str) -> bool:
    """Returns whether a model has a feed, even one whose address cannot be read."""
    return name in settings.gbfs_feeds or _file(settings, name).exists()


def with_set_headers(address: FeedAddress, settings: Settings, name: str) -> FeedAddress:
    """Returns an address with the headers in BIKECAST_GBFS_HEADERS in place of its own of the same names."""
    in_settings = {header: value.get_secret_value() for header, value in settings.gbfs_headers.get(name, {}).items()}
    replaced = {header.lower() for header in in_settings}
    own = {header: value for header, value in address.headers.items() if header.lower() not in replaced}
    return address.model_copy(update={"headers": own | in_settings})


def remember_feed(settings: Settings, name: str, address: FeedAddress | None) -> None:
    """Stores the address of a model's feed, or with None forgets it."""
    file = _file(settings, name)
    if address:
        write_atomically(file, orjson.dumps(address.model_dump(), option=orjson.OPT_INDENT_2), mode=0o600)
    else:
        with writing(file):
            file.unlink(missing_ok=True)


def _file(settings: Settings, name: str) -> Path:
    return settings.store / f"{name}.feed.json"
