"""`--profile FILE`: a trace of a few steps."""

from __future__ import annotations

import gzip
import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import wherry
from wherry.finetune.events import Listener
from wherry.finetune.options import PathArgument

PROFILED_STEPS = 3


def _holds_other_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = (
            gzip.GzipFile(fileobj=file).read(64)
            if file.peek(2)[:2] == b"\x1f\x8b"
            else file.read(64)
        )
    return bool(head) and b'"schemaVersion"' not in head


def check_path(path: PathArgument) -> None:
    if Path(path).is_dir():
        raise IsADirectoryError(f"--profile: {path} is a folder; name the trace file")
    if _holds_other_data(Path(path)):
        raise FileExistsError(f"--profile: {path} exists and is not a trace; give another name")
    if not os.access(Path(path).resolve().parent, os.W_OK):
        raise FileNotFoundError(f"--profile: the folder of {path} is missing or read-only")
    # Now, so that the budget counts it.
    importlib.import_module("wherry.profiler.profiler")


@contextmanager
def profiled(
    steps: Iterator[int], count: int, path: PathArgument | None, listener: Listener
) -> Iterator[Iterator[int]]:
    """Gives the `count` steps back, and profiles those after the first, which warms up."""
    if path is None or not count:
        if path is not None:
            listener.note("there is no step to profile")
        yield steps
        return

    def export(profiler: Any) -> None:
        try:
            profiler.export(os.fspath(path))
        except OSError as error:
            listener.note(f"the trace was not written, and training goes on: {error}")
        else:
            listener.status(f"profile   {path}; see it with `wherry report {path}`")

    def follow(stack: ExitStack) -> Iterator[int]:
        yield from islice(steps, 1 if count > 1 else 0)
        profiler = wherry.profiler.Profiler(
            record_shapes=True, profile_memory=True, with_flops=True
        )
        stack.callback(export, profiler)
        stack.enter_context(profiler)
        for index, step in enumerate(islice(steps, PROFILED_STEPS)):
            if index:
                profiler.step()
            yield step
        stack.close()
        del profiler
        yield from steps

    with ExitStack() as stack:
        yield follow(stack)
