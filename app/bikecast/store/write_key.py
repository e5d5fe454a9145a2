"""The key that guards writes where no API key is set, as in a container's first start."""

import secrets
from pathlib import Path

from filelock import FileLock

from bikecast.errors import InvalidInputError
from bikecast.files import write_atomically, writing


def write_key(path: Path) -> str:
    """Returns the key in a file. If there is none, the first worker to ask creates one, readable by its owner alone."""
    if not path.exists():
        with writing(path), FileLock(path.with_name(".lock")):
            if not path.exists():
                write_atomically(path, f"{secrets.token_urlsafe(32)}\n".encode(), mode=0o600)
    if not (key := path.read_text("utf-8-sig").strip()):
        raise InvalidInputError(f"{path} is empty; put a key in it, or delete it to have one generated")
    return key
