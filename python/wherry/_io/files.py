"""Files that survive a crash: written aside, synced, then renamed."""

from __future__ import annotations

import fcntl
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

PARTIAL = ".partial"
MAX_JSON_BYTES = 16 << 20


def sync(path: Path) -> None:
    """Makes a file's bytes, or a folder's list of names, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, through_links: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, and leaves no trace otherwise.

    `through_links` is for a path that the user named: a symbolic link stays, and a pipe or a
    device is written directly. Without it a link is replaced, and its target, which may be a blob
    of the hub's cache, is left alone.
    """
    target = Path(os.path.realpath(path)) if through_links else path
    # Shortened, since a name has at most 255 bytes.
    aside = target.with_name(os.fsdecode(os.fsencode(target.name)[:240]) + PARTIAL)
    try:
        if through_links and path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        with aside.open("wb") as file:
            try:
                if target.is_file():
                    with suppress(PermissionError):  # Some file systems have no modes.
                        aside.chmod(target.stat().st_mode & 0o777 | 0o200)
                yield file
                file.flush()
                os.fsync(file.fileno())
                aside.replace(target)
            finally:
                aside.unlink(missing_ok=True)
    except OSError as error:
        if error.errno and error.filename in (None, str(aside)):
            raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None
        raise
    sync(target.parent)


def write_json(path: Path, value: object) -> None:
    text = json.dumps(value, indent=2) + "\n"
    with replacing(path) as file:
        file.write(text.encode())


def parse_json_object(data: bytes, what: str) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except RecursionError:
        raise ValueError(f"{what} is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError(f"{what} must hold a JSON object, not a {type(value).__name__}")
    return value


def regular_size(path: Path) -> int:
    """A file's size. Anything else is refused, since opening a pipe would wait for ever."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path} is not a regular file")
    return status.st_size


def read_json(path: Path) -> dict[str, Any]:
    if regular_size(path) > MAX_JSON_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_JSON_BYTES >> 20} MiB")
    return parse_json_object(path.read_bytes(), str(path))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Sole use of a folder. The kernel drops the lock when its holder dies, however it dies."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(
                f"{folder} is in use by another wherry run. Wait for it, or use another folder."
            ) from None
        try:
            yield
        finally:
            # Closing is not enough: a forked child shares the lock until it exits.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)
