"""A job's budget, and its refusal."""

from __future__ import annotations

import ctypes
import mmap
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import wherry
from wherry.finetune.options import Options
from wherry.memory import format_size

MIB = 1 << 20
# The rest is left to other programs, and to the page cache.
FREE_MEMORY_SHARE = 0.8
# What the process gains between planning and its last step: logs, the progress bar, and the
# blocks that loading and saving pass through.
RUNNING_BYTES = 4 * MIB
# A library's read-only mapping, and how much of it differs from the file.
_LIBRARY = re.compile(
    rb"^(\w+)-(\w+) r-.p .*\.so[.\d]*\n(?:.*\n)*?Anonymous: +(\d+) kB", re.MULTILINE
)


def choose_budget(memory: str | int | None, ranks_here: int) -> int:
    if memory is not None:
        return wherry.memory.parse_size(memory)
    free = int(FREE_MEMORY_SHARE / ranks_here * wherry.memory.available())
    return (wherry.memory.resident() + free) // MIB * MIB


def release_library_code() -> None:
    """Takes the libraries' pages out of the process. Those that it uses again come back.

    Each stage touches much code that the next never runs: the libraries' initializers, the
    tokenizer, and for Parquet all of Arrow.
    """
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for start, end, changed in _LIBRARY.findall(Path("/proc/self/smaps").read_bytes()):
        if not int(changed):
            advise(int(start, 16), int(end, 16) - int(start, 16), mmap.MADV_DONTNEED)


def as_when_running(extra: int = 0) -> mmap.mmap:
    """The planner sees what is resident, so this makes the process as large as it will become."""
    return mmap.mmap(-1, RUNNING_BYTES + extra, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def require_all(checks: Iterable[Callable[[], None]]) -> None:
    """Runs every check, and raises the refusal with the highest minimum, which suits them all."""
    refusals = []
    for check in checks:
        try:
            check()
        except wherry.BudgetError as error:
            refusals.append(error.with_traceback(None))
    if refusals:
        raise max(refusals, key=lambda error: error.minimum_bytes)


def refusal(
    job: Options, budget: int, minimum: int, reason: str, ways: Iterable[str]
) -> wherry.BudgetError:
    minimum = -(-minimum // MIB) * MIB
    origin = "" if job.memory is not None else ", chosen from the memory that is free"
    error = wherry.BudgetError(
        f"this job needs at least {format_size(minimum)}, and the budget is "
        f"{format_size(budget)}{origin}.\n{reason}\n  Try one of:\n    "
        + "\n    ".join([f"--memory {minimum // MIB}MiB", *ways])
    )
    error.minimum_bytes = minimum
    return error
