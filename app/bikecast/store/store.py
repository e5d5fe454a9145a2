"""The model store: numbered versions that never change, and a record of which was made current when."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from bikecast.errors import DamagedVersionError, InvalidInputError, NotFoundError
from bikecast.files import remove_leftovers, staged_folder, write_atomically, writing
from bikecast.store.manifest import MANIFEST, checksum, read_manifest, write_manifest

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")  # no dot: the store's own files have one
VERSION = re.compile(r"[1-9][0-9]{0,8}")
PROMOTIONS = "promotions.json"

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the starters inside the package; a checkout has them in its model_store.
STARTERS = _PACKAGE / "starters" if (_PACKAGE / "starters").is_dir() else _PACKAGE.parents[1] / "model_store"


@dataclass(frozen=True)
class StoredVersion:
    """A version's manifest and the verified bytes of its files."""

    name: str
    version: str
    manifest: dict[str, Any]
    files: dict[str, bytes]


def check_name(name: str) -> None:
    """Refuses what cannot name a model's folder."""
    if not NAME.fullmatch(name):
        message = f"{name!r} cannot name a model: use up to 64 of A-Z, a-z, 0-9, - and _, a letter or digit first"
        raise InvalidInputError(message, "name")


class Store:
    """A folder of models. While it has none of its own, it shows the starters. Reading takes no lock."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def names(self) -> list[str]:
        """Returns the names of the models, sorted."""
        return _models(self.path) or [name for name in _models(STARTERS) if name.startswith("starter-")]

    def versions(self, name: str) -> list[str]:
        """Returns a model's versions, oldest first, damaged ones included."""
        return _versions(self._folder(name))

    def current(self, name: str) -> str | None:
        """Returns the version to serve, or None if there is no such model or none was promoted."""
        promoted = self.promoted(name)
        return promoted[-1] if promoted else None

    def promoted(self, name: str) -> list[str]:
        """Returns the versions that were made current and not rolled back; the last is current."""
        try:
            return _promotions(self._folder(name))
        except NotFoundError:
            return []

    def folder(self, name: str, version: str) -> Path:
        """Returns the folder of a version that exists."""
        model = self._folder(name)
        if not (VERSION.fullmatch(version) and (model / version).is_dir()):
            raise NotFoundError(f"{name} has no version {version!r}; it has {', '.join(_versions(model))}", "version")
        return model / version

    def manifest(self, name: str, version: str) -> dict[str, Any]:
        """Returns a version's verified manifest, without reading its other files."""
        folder = self.folder(name, version)
        with _refusing(name, version):
            return read_manifest((folder / MANIFEST).read_bytes())

    def read(self, name: str, version: str | None = None) -> StoredVersion:
        """Returns a version (by default the current one) with the very bytes that passed its checksums."""
        if version is None and (version := self.current(name)) is None:
            versions = ", ".join(self.versions(name))
            raise NotFoundError(f"{name} has no current version; promote one of {versions}", "version")
        manifest, folder = self.manifest(name, version), self.folder(name, version)
        with _refusing(name, version):
            files = {file: (folder / file).read_bytes() for file in manifest["checksums"]}
            for file, content in files.items():
                if checksum(content) != manifest["checksums"][file]:
                    raise DamagedVersionError(f"{file} is truncated or altered: it does not match its checksum")
        return StoredVersion(name, version, manifest, files)

    def check_writable(self, name: str) -> None:
        """Fails now, rather than after a training, if a version of `name` could not be added."""
        with self._changing(name):
            pass

    def add(
        self,
        name: str,
        files: Mapping[str, bytes],
        manifest: Mapping[str, Any],
        numbered_files: Callable[[str], Mapping[str, bytes]] | None = None,
    ) -> str:
        """Stores the next version, without making it current, and returns its number.

        `numbered_files` makes the further files that state that number, such as the report.
        """
        with self._changing(name) as model:
            # Servers know a version by its number, so a deleted version's and a starter's are not used again.
            existing = self.versions(name) if name in self.names() else []
            version = str(max(map(int, existing + _promotions_if_whole(model)), default=0) + 1)
            files = {**files, **(numbered_files(version) if numbered_files else {})}
            contents = {**files, MANIFEST: write_manifest(manifest, files)}
            with staged_folder(model / version) as staged:
                for file, content in contents.items():
                    (staged / file).write_bytes(content)
        return version

    def promote(self, name: str, version: str) -> None:
        """Makes a version current, once its files have passed their checksums."""
        self.read(name, version)
        with self._changing(name) as model:
            promotions = _promotions_if_whole(model)
            is_starter = self._folder(name) != model
            if promotions[-1:] != [version] and not is_starter:
                _write_promotions(model, [*promotions, version])

    def rollback(self, name: str) -> str:
        """Undoes the last promotion, and returns the version that is current again."""
        self._folder(name)  # raises if there is no such model
        with self._changing(name) as model:
            earlier = _promotions(model)[:-1]
            if not earlier:
                raise InvalidInputError(f"{name} has no earlier current version to roll back to")
            self.read(name, earlier[-1])
            _write_promotions(model, earlier)
        return earlier[-1]

    def _folder(self, name: str) -> Path:
        """Returns a model's folder: the store's own, or a starter's."""
        if NAME.fullmatch(name) and _versions(self.path / name):
            return self.path / name
        if name in (names := self.names()):
            return STARTERS / name
        raise NotFoundError(f"no model named {name!r}; the store has {', '.join(names) or 'none'}", "name")

    @contextmanager
    def _changing(self, name: str) -> Iterator[Path]:
        """Yields the store's own folder for a model, under the writers' lock."""
        check_name(name)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".lock"):
                remove_leftovers(self.path / name)  # under the lock, their writers can only be dead
                yield self.path / name


def _subfolders(folder: Path, pattern: re.Pattern[str]) -> list[str]:
    try:
        return [entry.name for entry in folder.iterdir() if pattern.fullmatch(entry.name) and entry.is_dir()]
    except FileNotFoundError, NotADirectoryError:
        return []


def _versions(model: Path) -> list[str]:
    return sorted(_subfolders(model, VERSION), key=int)


def _models(store: Path) -> list[str]:
    return sorted(name for name in _subfolders(store, NAME) if _versions(store / name))


def _promotions(model: Path) -> list[str]:
    """Returns the versions in a model's record of promotions, which must be whole if it exists."""
    try:
        promotions = orjson.loads((model / PROMOTIONS).read_bytes())["promoted"]
        if isinstance(promotions, list) and all(map(VERSION.fullmatch, promotions)):
            return promotions
    except FileNotFoundError:
        return []
    except ValueError, KeyError, TypeError, OSError:
        pass
    raise DamagedVersionError(f"{model.name}/{PROMOTIONS} cannot be read; promote a version to write it anew")


def _promotions_if_whole(model: Path) -> list[str]:
    with suppress(DamagedVersionError):
        return _promotions(model)
    return []


def _write_promotions(model: Path, promotions: list[str]) -> None:
    write_atomically(model / PROMOTIONS, orjson.dumps({"promoted": promotions}, option=orjson.OPT_APPEND_NEWLINE))


@contextmanager
def _refusing(name: str, version: str) -> Iterator[None]:
    """Turns damage and unreadable files into one error that names the version."""
    try:
        yield
    except DamagedVersionError as error:
        raise DamagedVersionError(f"{name} version {version} is refused: {error}") from None
    except OSError as error:
        reason = f"{Path(error.filename or 'a file').name} cannot be read ({error.strerror})"
        raise DamagedVersionError(f"{name} version {version} is refused: {reason}") from None
