"""`_foreach_add_` and its like, which hand-written optimizers and averages call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wherry._tensor.tensor import Tensor

_RENAMED = {"maximum_": "clamp_min_", "minimum_": "clamp_max_"}


def find(name: str) -> Callable[..., Any]:
    """The function that calls a method on each tensor of a list. Other lists are zipped with it."""
    base = name.removeprefix("_foreach_")
    method = getattr(Tensor, _RENAMED.get(base, base))

    def each(tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        columns = [a if isinstance(a, list | tuple) else [a] * len(tensors) for a in args]
        results = []
        for row in zip(tensors, *columns, strict=True):
            scaled = base.startswith("addc") and len(row) == 4
            results.append(method(*row[:3], value=row[3]) if scaled else method(*row, **kwargs))
        return tuple(results)

    return each
