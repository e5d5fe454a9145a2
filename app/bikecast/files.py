"""Writes that survive a crash or a full disk: a file or a folder appears whole, or not at all."""

import ctypes
import glob
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bikecast.errors import UnavailableError

ABANDONED_AFTER_SECONDS = 24 * 3600


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Reports a disk error by the path that the user knows, not by a temporary one."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"cannot write {target}: {error.strerror or error}") from error


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    with _staging(path) as (staged, target):
        staged.touch(mode)
        staged.write_bytes(content)
        _flush(staged)
        staged.replace(target)


@contextmanager
def staged_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """An empty folder to fill, which becomes `path` if the block succeeds.

    An existing folder with content is an error, unless `replace`: then all that it held is deleted.
    """
    with _staging(path) as (staged, target):
        staged.mkdir()
        yield staged
        for written in [*staged.rglob("*"), staged]:
            _flush(written)
        if replace and target.is_dir():
            _swap(staged, target)
        else:
            staged.rename(target)


def remove_leftovers(folder: Path, name: str | None = None, older_than_seconds: float = 0) -> None:
    """Deletes what killed writers left in a folder, for one name or for all."""
    for leftover in folder.glob(f".{glob.escape(name) if name else '*'}.*.partial"):
        with suppress(OSError):
            if not older_than_seconds or time.time() - leftover.stat().st_mtime > older_than_seconds:
                _remove(leftover)


@contextmanager
def _staging(path: Path) -> Iterator[tuple[Path, Path]]:
    with writing(path):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_leftovers(target.parent, target.name, ABANDONED_AFTER_SECONDS)
        staged = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.partial")
        try:
            yield staged, target
            _flush(target.parent)
        finally:
            _remove(staged)


def _swap(staged: Path, target: Path) -> None:
    """Exchanges two folders: in one step where the file system can, so that `target` is never absent."""
    relative_to_working_folder, rename_exchange = -100, 2
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = relative_to_working_folder, bytes(staged), relative_to_working_folder, bytes(target)
    if rename and rename(*paths, rename_exchange) == 0:
        return
    previous = target.rename(staged.with_suffix(".previous"))
    staged.rename(target)
    previous.rename(staged)


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
