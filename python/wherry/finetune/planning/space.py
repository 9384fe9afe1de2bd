"""The disk space that a job needs, and the check that it is there."""

from __future__ import annotations

import errno
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from wherry.finetune.events import Listener
from wherry.finetune.options import Options
from wherry.finetune.tasks.base import saved_dtype
from wherry.memory import format_size
from wherry.models import LanguageModel
from wherry.models.loading import source_of
from wherry.models.saving import saved_bytes
from wherry.tokenizer import TOKENIZER_FILES


@dataclass(frozen=True)
class Need:
    purpose: str
    folder: Path
    bytes: int


def _size(folder: Path, *patterns: str) -> int:
    files = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sum(path.stat().st_size for path in files)


def needs(
    job: Options, model: LanguageModel, checkpoint: int, saved_in: Path, offloaded: int
) -> list[Need]:
    """`checkpoint` is the size of one, and `saved_in` its folder."""
    source, out = source_of(model), Path(job.out)
    # The last checkpoint stays until the next is whole.
    present = _size(saved_in, "*")
    checkpoints = checkpoint * (2 if job.save_every or (job.resume and present) else 1)
    trained = sum(p.nbytes for p in model.parameters() if p.requires_grad)
    saved = saved_bytes(model, dtype=saved_dtype(job), merge=not job.no_merge)
    found = [
        Need("download", source.download_folder, source.download_bytes),
        Need("model", out, saved + _size(source.folder, *TOKENIZER_FILES)),
        Need("checkpoints", out, max(0, checkpoints - present)),
        Need("best weights", out, 2 * trained if job.keep == "best" else 0),
        Need("offload", Path(job.offload or ""), offloaded),
    ]
    return [need for need in found if need.bytes]


def check(wanted: list[Need], must_save: bool, listener: Listener) -> None:
    """Refuses a job that cannot finish. One that only cannot be interrupted gets a note."""
    try:
        _require(wanted)
    except OSError as error:
        if must_save:
            raise
        _require([need for need in wanted if need.purpose != "checkpoints"])
        listener.note(f"Ctrl-C will not be able to save a checkpoint: {error.strerror}")


def _require(wanted: list[Need]) -> None:
    """Raises OSError if any file system has less free than the job needs on it."""
    by_device: dict[int, list[tuple[Path, Need]]] = defaultdict(list)
    for need in wanted:
        folder = need.folder.resolve()
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        by_device[existing.stat().st_dev].append((existing, need))
    for group in by_device.values():
        total, free = sum(need.bytes for _, need in group), shutil.disk_usage(group[0][0]).free
        if total > free:
            parts = ", ".join(f"{n.purpose} {format_size(n.bytes)} in {n.folder}" for _, n in group)
            raise OSError(
                errno.ENOSPC,
                f"too little disk space: this job needs {format_size(total)} ({parts}), "
                f"and {format_size(free)} is free",
            )
