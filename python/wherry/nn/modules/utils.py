"""The helpers with which users' own layers read a size that may be one number."""

from __future__ import annotations

from collections.abc import Callable, Iterable


def _ntuple(n: int) -> Callable[[int | Iterable[int]], tuple[int, ...]]:
    return lambda size: tuple(size) if isinstance(size, Iterable) else (size,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
