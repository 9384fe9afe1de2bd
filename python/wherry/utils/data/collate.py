"""Turns samples into tensors, through any nesting of mappings and sequences."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import wherry
from wherry._tensor import Tensor, foreign


def _is_numeric_array(value: Any) -> bool:
    return type(value).__module__ == "numpy" and value.dtype.kind in "biuf"


def _like(model: Any, items: Any) -> Any:
    """`items` in the kind of container that `model` is. As in PyTorch, tuples become lists."""
    if isinstance(model, MutableMapping):
        result = copy.copy(model)
        result.update(items)
        return result
    return type(model)(*items) if hasattr(model, "_fields") else items


def default_convert(data: Any) -> Any:
    """One sample, with its NumPy values as tensors."""
    if _is_numeric_array(data) or foreign.is_foreign(data):
        return wherry.as_tensor(data)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like(data, [default_convert(value) for value in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks the samples' tensors, arrays and numbers along a new first dimension."""
    first = batch[0]
    if isinstance(first, Tensor) or foreign.is_foreign(first):
        return wherry.stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if _is_numeric_array(first):
        return wherry.stack([wherry.as_tensor(value) for value in batch])
    if isinstance(first, (int, float)):
        return wherry.tensor(batch, dtype=wherry.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([row[key] for row in batch]) for key in first})
    if isinstance(first, Sequence):
        if any(len(row) != len(first) for row in batch):
            raise RuntimeError("each element in list of batch should be of equal size")
        return _like(first, [default_collate(column) for column in zip(*batch)])
    raise TypeError(
        "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
        f"found {type(first)}"
    )
