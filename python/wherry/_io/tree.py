"""Nested Python state as JSON, with its tensors set aside under names."""

from __future__ import annotations

import math
import numbers
from collections import Counter
from collections.abc import Callable
from typing import Any

from wherry import _C
from wherry._io.tensor_file import Outgoing
from wherry._tensor import Tensor, foreign

MAX_DEPTH = 32


def encode(value: object, name: str, tensors: dict[str, Tensor | Outgoing], depth: int = 0) -> Any:
    """`value` as JSON. A JSON object always has one key, which says what it stands for."""
    if depth > MAX_DEPTH:
        raise ValueError(f"checkpoint: {name} is nested more than {MAX_DEPTH} levels deep")

    def inner(item: object, key: object) -> Any:
        return encode(item, f"{name}/{key}", tensors, depth + 1)

    if foreign.is_foreign(value):
        value = foreign.shared(value.detach())  # type: ignore[attr-defined]
    if isinstance(value, Tensor | Outgoing):
        while name in tensors:
            name += "'"
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, _C.dtype):
        return {"dtype": value.name}
    if isinstance(value, numbers.Real) and not isinstance(value, int):
        # NumPy's numbers, such as a mean accuracy.
        value = int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [inner(item, index) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        pairs = [[inner(key, key), inner(item, key)] for key, item in value.items()]
        return {"counter" if isinstance(value, Counter) else "dict": pairs}
    raise TypeError(
        f"checkpoint: {name or 'the object'} is a {type(value).__name__}. Nothing is pickled, so "
        "only tensors, numbers, strings, None, lists, tuples and dicts can be saved."
    )


def decode(value: Any, tensor: Callable[[str], object]) -> Any:
    """The inverse of `encode`; `tensor` says what becomes of each tensor's name."""
    if isinstance(value, list):
        return [decode(item, tensor) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "tensor":
        return tensor(content)
    if kind == "dtype" and isinstance(dtype := getattr(_C, content, None), _C.dtype):
        return dtype
    if kind == "float":
        return float(content)
    items = decode(content, tensor)
    if kind == "tuple":
        return tuple(items)
    return Counter(dict(items)) if kind == "counter" else dict(items)
