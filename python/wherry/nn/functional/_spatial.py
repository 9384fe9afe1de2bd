"""What convolution, pooling and resizing do to their arguments before they call an op."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

from wherry._tensor import Tensor

Sizes = int | Sequence[int]


def per_axis(value: Sizes, axes: int, name: str) -> tuple[int, ...]:
    """One number for each spatial dimension, from one for all or from as many."""
    given = value if isinstance(value, Iterable) else (value,)
    values = tuple(map(operator.index, given))
    if len(values) not in (1, axes):
        raise RuntimeError(f"{name} must be one number or {axes}, but is {list(values)}")
    return values * (axes // len(values))


def is_batched(name: str, input: Tensor, axes: int) -> bool:
    if input.ndim - axes not in (1, 2):
        raise RuntimeError(
            f"{name}: expected {axes + 1}D (unbatched) or {axes + 2}D (batched) input, "
            f"but got {list(input.shape)}"
        )
    return input.ndim == axes + 2
