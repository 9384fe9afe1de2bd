"""How much memory tensors and the process take. All sizes are in bytes."""

from collections.abc import Iterable

from wherry import _C
from wherry._C import (
    allocated,
    available,
    format_size,
    peak,
    reserved,
    reset_peak,
    resident,
    resident_peak,
)

__all__ = [
    "BudgetWarning",
    "allocated",
    "available",
    "format_size",
    "pack",
    "parse_size",
    "peak",
    "reserved",
    "reset_peak",
    "resident",
    "resident_peak",
    "trim",
]


class BudgetWarning(UserWarning):
    """The process passed a budget between two calls of a `to_static` function."""


def parse_size(size: int | float | str) -> int:
    """The bytes in "2GiB", "2 GB", "1.5G" or "2048MiB", or in a number of at least 2**20."""
    if isinstance(size, float) and abs(size) < 2**63:
        size = int(size)
    return _C.parse_size(str(size))


def trim() -> None:
    """Gives the system back the arena and all other memory that is kept for reuse."""
    _C.release_arena()
    _C.release_cache()


def pack(
    buffers: Iterable[tuple[int, int, int]], capacity: int | None = None, seconds: float = 1.0
) -> list[int]:
    """An offset for each `(first, end, size)`, which is live on `[first, end)`.

    No two that are live together overlap. With a `capacity`, it searches for up to `seconds` for
    offsets that stay within it, and gives the best that it has found.
    """
    return _C.pack(list(buffers), capacity, seconds)
