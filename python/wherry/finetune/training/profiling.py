"""`--profile FILE`: a trace of a few steps."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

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


@contextmanager
def profiled(
    steps: range, path: PathArgument | None, listener: Listener
) -> Iterator[Iterator[int]]:
    """Gives `steps` back, and profiles those after the first, which pays for warming up."""
    window = (steps[1:] or steps)[:PROFILED_STEPS]
    if path is None or not window:
        if path is not None:
            listener.note("there is no step to profile")
        yield iter(steps)
        return
    from wherry.profiler import Profiler

    def export(profiler: Profiler) -> None:
        profiler.export(os.fspath(path))
        listener.status(f"profile   {path}; see it with `wherry report {path}`")

    def follow(stack: ExitStack) -> Iterator[int]:
        yield from range(steps.start, window.start)
        profiler = Profiler(record_shapes=True, profile_memory=True, with_flops=True)
        stack.callback(export, profiler)
        stack.enter_context(profiler)
        for step in window:
            yield step
            if step != window[-1]:
                profiler.step()
        stack.close()
        del profiler
        yield from range(window.stop, steps.stop)

    with ExitStack() as stack:
        yield follow(stack)
