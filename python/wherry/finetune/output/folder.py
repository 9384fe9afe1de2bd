"""The `--out` folder: claiming it, and replacing the model in it."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wherry import checkpoint
from wherry._io.files import PARTIAL, locked, read_json, sync, write_json
from wherry.finetune.options import RUN_MARKER as MARKER

FORMAT = "wherry-run"
VERSION = 1
CHECKPOINT = "checkpoint"
BEST = "checkpoint-best"
OPTIONS = "options.yaml"
_STAGING = ".staging"


def _read_marker(folder: Path) -> dict[str, Any]:
    # Empty folders do not count: --offload may be one of them.
    if all(set(names) <= {MARKER + PARTIAL} for _, _, names in os.walk(folder)):
        return {"format": FORMAT, "version": VERSION, "files": [], "finished": None}
    marker = read_json(folder / MARKER) if (folder / MARKER).exists() else {}
    if marker.get("format") != FORMAT:
        raise FileExistsError(
            f"{folder} is not empty, and wherry did not write it. Give --out a new or empty folder."
        )
    if marker.get("version") != VERSION:
        raise ValueError(
            f"{folder / MARKER} has format version {marker.get('version')!r}, "
            f"and this wherry reads version {VERSION}"
        )
    files = marker.get("files")
    if not isinstance(files, list) or not all(isinstance(name, str) for name in files):
        raise ValueError(f"{folder / MARKER} is damaged: it has no list of files")
    return marker


class Output:
    """A folder that this process has locked. Its marker lists the model's files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint, self.best = folder / CHECKPOINT, folder / BEST
        self._marker = _read_marker(folder)

    @property
    def finished(self) -> dict[str, Any] | None:
        """What `finish` recorded, if the last run got that far."""
        record = self._marker.get("finished")
        return record if isinstance(record, dict) else None

    def remove_checkpoints(self) -> None:
        checkpoint.remove(self.checkpoint)
        checkpoint.remove(self.best)

    def begin(self) -> None:
        self._update(finished=None)
        shutil.rmtree(self.folder / _STAGING, ignore_errors=True)

    def finish(self, record: dict[str, Any]) -> None:
        self._update(finished=record)

    def publish(self, save: Callable[[Path], None]) -> None:
        """An earlier run's model stays until this one is whole, and the user's files for good."""
        staging = self.folder / _STAGING
        try:
            save(staging)
            names = sorted(str(p.relative_to(staging)) for p in staging.rglob("*") if p.is_file())
            stale = set(self._marker["files"]) - set(names)
            self._update(files=sorted({*names, *stale}))
            for name in names:
                sync(staging / name)
                (self.folder / name).parent.mkdir(exist_ok=True)
                (staging / name).replace(self.folder / name)
            for name in stale:
                self._remove(name)
            self._update(files=names)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _remove(self, name: str) -> None:
        path = self.folder / name
        if path.parent.resolve().is_relative_to(self.folder.resolve()) and path.is_file():
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()

    def _update(self, **changes: object) -> None:
        self._marker.update(changes)
        write_json(self.folder / MARKER, self._marker)


def save_elsewhere(save: Callable[[Path], None]) -> str:
    """The last resort when --out takes neither the model nor a checkpoint. Says how it went."""
    folder = None
    try:
        folder = Path(tempfile.mkdtemp(prefix="wherry-model-"))
        save(folder)
    except (OSError, MemoryError):
        if folder is not None:
            shutil.rmtree(folder, ignore_errors=True)
        return f"Nor could the model be written in {tempfile.gettempdir()}."
    return f"The trained model was written to {folder} instead. Move it to a lasting place."


def _refuse_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Give --out a new or empty folder.")


def check_claimable(folder: Path) -> None:
    """Raises what `claimed` would for a place that is not wherry's, and changes nothing."""
    _refuse_file(folder)
    if folder.exists():
        _read_marker(folder)


@contextmanager
def claimed(folder: Path) -> Iterator[Output]:
    """Locks the folder. One that was made here and is still empty afterwards is removed."""
    _refuse_file(folder)
    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        try:
            yield Output(folder)
        finally:
            if made and not any(folder.iterdir()):
                folder.rmdir()
