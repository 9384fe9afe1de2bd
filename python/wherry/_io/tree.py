"""Nested Python state as JSON, with its tensors set aside under names."""

from __future__ import annotations

import importlib
import math
import numbers
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wherry import _C
from wherry._io.tensor_file import Outgoing
from wherry._tensor import Size, Tensor, foreign
from wherry._tensor.functions import exchange

MAX_DEPTH = 32


def _is_a(value: object, module: str, kind: str) -> bool:
    """`isinstance`, without importing a module of which there can be no instance yet."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def encode(value: Any, name: str, tensors: dict[str, Tensor | Outgoing], depth: int = 0) -> Any:
    """`value` as JSON. A JSON object always has one key, which says what it stands for."""
    if depth > MAX_DEPTH:
        raise ValueError(f"checkpoint: {name} is nested more than {MAX_DEPTH} levels deep")

    def inner(item: object, key: object) -> Any:
        return encode(item, f"{name}/{key}", tensors, depth + 1)

    if foreign.is_foreign(value):
        value = foreign.shared(value.detach())
    if isinstance(value, Tensor | Outgoing):
        while name in tensors:
            name += "'"
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, _C.dtype):
        return {"dtype": value.name}
    if isinstance(value, Path):
        return {"path": str(value)}
    if _is_a(value, "argparse", "Namespace"):
        return {"namespace": encode(vars(value), name, tensors, depth + 1)}
    if _is_a(value, "numpy", "ndarray") and value.dtype.kind in "biuf":
        return {"array": [value.dtype.str, encode(exchange.tensor(value), name, tensors, depth)]}
    if _is_a(value, "numpy", "generic"):
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, int):
        value = int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | set):
        items = [inner(item, index) for index, item in enumerate(value)]
        kind = "set" if isinstance(value, set) else "size" if isinstance(value, Size) else "tuple"
        return items if isinstance(value, list) else {kind: items}
    if isinstance(value, dict):
        pairs = [[inner(key, key), inner(item, key)] for key, item in value.items()]
        return {"counter" if isinstance(value, Counter) else "dict": pairs}
    raise TypeError(
        f"checkpoint: {name or 'the object'} is a {type(value).__name__}. Nothing is pickled, so "
        "only tensors, arrays and plain values can be saved, in lists, tuples, sets and dicts. "
        "Of a module or an optimizer, save the state_dict()."
    )


def _array(parts: list[Any]) -> Any:
    dtype, tensor = parts
    return tensor.numpy().astype(dtype) if isinstance(tensor, Tensor) else tensor


_BUILDERS: dict[str, Callable[[Any], object]] = {
    "array": _array,
    "counter": lambda pairs: Counter(dict(pairs)),
    "dict": dict,
    "float": float,
    "namespace": lambda names: importlib.import_module("argparse").Namespace(**names),
    "path": Path,
    "set": set,
    "size": Size,
    "tuple": tuple,
}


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
    return _BUILDERS[kind](decode(content, tensor))
