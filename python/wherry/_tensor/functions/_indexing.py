"""What `x[index]` and `x[index] = value` do."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from wherry import _C, _ops
from wherry._tensor.functions import exchange
from wherry._tensor.functions._common import (
    as_operand,
)
from wherry._tensor.tensor import Tensor

_MASKS = (_C.bool, _C.uint8)


def positions(mask: Tensor) -> tuple[Tensor, ...]:
    """For each dimension, where the elements that are not zero lie."""
    return mask.argwhere().unbind(1)


def _sliced(x: Tensor, dim: int, part: slice) -> Tensor:
    start, stop, step = part.start, part.stop, part.step
    if start is None and stop is None and step is None:
        return x
    if step is not None and step <= 0:
        raise ValueError(f"the step of a slice must be greater than zero, and is {step}; use flip")
    return _ops.slice(x, dim, *part.indices(x.shape[dim]))


def _normalized(item: Any) -> Any:
    """An int, a slice, None, an ellipsis or a tensor."""
    if type(item) in (int, slice) or item is None or item is ...:
        return item
    if isinstance(item, (bool, list, tuple, range)) or getattr(item, "ndim", 0) > 0:
        if not isinstance(item, _C.TensorBase):
            item = exchange.tensor(item)
            return item if item.numel() or item.dtype in _MASKS else item.long()
        return item
    if isinstance(item, _C.TensorBase) and item.dtype in _MASKS:
        return item
    try:
        return operator.index(item)
    except TypeError:
        raise IndexError(
            "an index must be an integer, a slice, None, an ellipsis, or integers or bools in a "
            f"tensor or list; got {type(item).__name__}"
        ) from None


def _width(item: Any) -> int:
    """How many dimensions an item uses up."""
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, _C.TensorBase) and item.dtype in _MASKS else 1


def _items(index: Any) -> Sequence[Any]:
    if isinstance(index, tuple):
        return index
    # PyTorch reads a short list that holds more than numbers as a tuple.
    if isinstance(index, list) and len(index) < 32:
        nested = (slice, list, tuple, _C.TensorBase)
        if any(item is None or item is ... or isinstance(item, nested) for item in index):
            return index
    return (index,)


def _apply_basic(x: Tensor, index: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the plain items give, and the tensors that remain, by their first dimension."""
    items = [_normalized(item) for item in _items(index)]
    spare = x.ndim - sum(map(_width, items))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of shape {list(x.shape)}")
    tensors, dim = {}, 0
    for item in items:
        if type(item) is int:
            x = _ops.select(x, dim, item)
        elif type(item) is slice:
            x, dim = _sliced(x, dim, item), dim + 1
        elif item is None:
            x, dim = _ops.unsqueeze(x, dim), dim + 1
        elif item is ...:
            dim, spare = dim + spare, 0
        else:
            if item.ndim == 0:
                x, item = _ops.unsqueeze(x, dim), item.view(1)
            covered = x.shape[dim : dim + item.ndim]
            if item.dtype in _MASKS and item.shape != covered:
                raise IndexError(f"the mask {list(item.shape)} does not match {list(covered)}")
            tensors[dim] = item
            dim += _width(item)
    return x, tensors


def _lined_up(x: Tensor, tensors: dict[int, Tensor]) -> tuple[Tensor, list[Tensor], int]:
    """A view whose indexed dimensions are neighbours, an index for each, and the first of them."""
    indices: dict[int, Tensor] = {}
    for first, item in tensors.items():
        indices.update(enumerate(positions(item) if item.dtype in _MASKS else (item,), first))
    dims = list(indices)
    if dims[-1] - dims[0] + 1 == len(dims):
        return x, list(indices.values()), dims[0]
    rest = [dim for dim in range(x.ndim) if dim not in indices]
    return _ops.permute(x, dims + rest), list(indices.values()), 0


def read(x: Tensor, index: Any) -> Tensor:
    if type(index) is int and x.ndim:
        return _ops.select(x, 0, index)
    view, tensors = _apply_basic(x, index)
    if tensors:
        return _ops.index_get(*_lined_up(view, tensors))
    return _ops.alias(x) if view is x else view


def _without_leading_ones(value: Tensor, ndim: int) -> Tensor:
    while value.ndim > ndim and value.shape[0] == 1:
        value = _ops.squeeze(value, 0)
    return value


def assign(x: Tensor, index: Any, value: Any, accumulate: bool = False) -> None:
    if not isinstance(value, (_C.TensorBase, int, float)):
        value = exchange.tensor(value, dtype=x.dtype)
    is_tensor = isinstance(value, _C.TensorBase)
    view, tensors = _apply_basic(x, index)
    single = not is_tensor or value.numel() == 1
    if single and is_tensor:
        value = _without_leading_ones(value, 0)
    (dim, mask), *others = tensors.items() or [(0, None)]
    if mask is None:
        value = _without_leading_ones(value, view.ndim) if is_tensor else value
        (_ops.add_ if accumulate else _ops.copy_)(_standing_for(view, x), value)
    elif single and mask.dtype is _C.bool and not others and not accumulate:
        # This needs no count of the mask, so a recorded step does not have to read it.
        mask = mask[(..., *[None] * (view.ndim - dim - mask.ndim))]
        _ops.masked_fill_(_standing_for(view, x), mask, value)
    else:
        view, indices, dim = _lined_up(view, tensors)
        ndim = view.ndim - len(indices) + max(item.ndim for item in indices)
        values = as_operand(value, x.dtype) if single else _without_leading_ones(value, ndim)
        _ops.index_put_(_standing_for(view, x), indices, values, dim, accumulate)


def _standing_for(view: Tensor, x: Tensor) -> Tensor:
    if view is not x:
        _C.stands_for(view, x)
    return view
