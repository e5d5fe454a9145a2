"""A version's `manifest.json`: what its trainer says about it, and the checksums that guard it."""

import hashlib
import json
import platform
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import orjson

from bikecast.errors import DamagedVersionError

MANIFEST = "manifest.json"
FORMAT_VERSION = 3
FILE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def write_manifest(description: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    from importlib.metadata import version  # slow to import, and only training needs it

    for name in files:
        if name == MANIFEST or not FILE_NAME.fullmatch(name):
            raise ValueError(f"a version cannot hold a file named {name!r}")
    libraries = {library: version(library) for library in ("bikecast", "torch", "numpy", "holidays")}
    manifest = {
        **description,
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "libraries": {"python": platform.python_version(), **libraries},
        "checksums": {name: checksum(content) for name, content in sorted(files.items())},
    }
    as_read = orjson.loads(orjson.dumps(manifest, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS))
    as_read["manifest_checksum"] = _own_checksum(as_read)
    return orjson.dumps(as_read, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_manifest(content: bytes) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = orjson.loads(content)
        newer = manifest["format_version"] > FORMAT_VERSION
    except ValueError, KeyError, TypeError:
        raise DamagedVersionError(f"{MANIFEST} is truncated or is not a manifest") from None
    if newer:
        raise DamagedVersionError(
            f"its format {manifest['format_version']} is newer than this release reads ({FORMAT_VERSION}); "
            "upgrade bikecast"
        )
    if manifest.get("manifest_checksum") != _own_checksum(manifest):
        raise DamagedVersionError(f"{MANIFEST} was altered: it does not match its checksum")
    if not isinstance(manifest.get("checksums"), dict) or not all(map(FILE_NAME.fullmatch, manifest["checksums"])):
        raise DamagedVersionError(f"{MANIFEST} does not list files of the version's own folder")
    return manifest


def checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _own_checksum(manifest: Mapping[str, Any]) -> str:
    # The standard library's spelling of JSON is the one that stays the same in later releases.
    others = {key: value for key, value in manifest.items() if key != "manifest_checksum"}
    return checksum(json.dumps(others, sort_keys=True).encode())
