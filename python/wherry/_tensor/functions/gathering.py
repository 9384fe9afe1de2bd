"""Reading and writing the elements that indices or masks name."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions import _indexing, views
from wherry._tensor.functions._common import (
    Operand,
    as_operand,
    cast,
    in_place,
    require_ndim,
    wrap_dim,
)
from wherry._tensor.tensor import Tensor

_REDUCERS = {
    "sum": _ops.scatter_add,
    "mean": _ops.scatter_add,
    "prod": _ops.scatter_prod,
    "amax": _ops.scatter_amax,
    "amin": _ops.scatter_amin,
}


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return _ops.gather(input, dim, index)


def _source(x: Tensor, index: Tensor, src: Operand | None) -> Tensor:
    """The part of `src` that the index covers."""
    if src is None:
        raise TypeError("scatter: src or value is needed")
    if not isinstance(src, _C.TensorBase):
        return as_operand(src, x.dtype).expand(index.shape)
    if index.numel() == 0:
        return src.flatten()[:0].view(index.shape)
    if src.ndim != index.ndim and src.ndim + index.ndim == 1:
        return src.flatten()[:1].view(index.shape)
    return src if src.shape == index.shape else src[tuple(map(slice, index.shape[: src.ndim]))]


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    ops = {None: _ops.scatter, "add": _ops.scatter_add, "multiply": _ops.scatter_prod}
    if reduce not in ops:
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', not {reduce!r}")
    return ops[reduce](input, dim, index, _source(input, index, value if src is None else src))


def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    if reduce is not None:
        return in_place(scatter)(self, dim, index, src, value=value, reduce=reduce)
    return _ops.scatter_(self, dim, index, _source(self, index, value if src is None else src))


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _ops.scatter_add(input, dim, index, _source(input, index, src))


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _ops.scatter_add_(self, dim, index, _source(self, index, src))


def _identity(reduce: str, dtype: _C.dtype) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype.is_floating_point:
        return -math.inf if reduce == "amax" else math.inf
    if dtype is _C.bool:
        return reduce == "amin"
    return _types.iinfo(dtype).min if reduce == "amax" else _types.iinfo(dtype).max


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    if reduce not in _REDUCERS:
        raise RuntimeError(f"scatter_reduce: reduce must be one of {list(_REDUCERS)}: {reduce!r}")
    start = input if include_self else scatter(input, dim, index, _identity(reduce, input.dtype))
    result = _REDUCERS[reduce](start, dim, index, _source(input, index, src))
    if reduce != "mean":
        return result
    counts = scatter(
        _ops.full(input.shape, int(include_self), _C.int64), dim, index, 1, reduce="add"
    )
    divide = _ops.div if input.dtype.is_floating_point else _ops.div_floor
    return cast(divide(result, counts.clamp(min=1)), input.dtype)


scatter_reduce_ = in_place(scatter_reduce)


def take(input: Tensor, index: Tensor) -> Tensor:
    return _ops.index_get(input.flatten(), [index])


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return take(input, indices.flatten())
    require_ndim("take_along_dim", input.ndim, indices)
    dim = wrap_dim(dim, input.ndim)
    shape = [b if a == 1 else a for a, b in zip(input.shape, indices.shape)]
    shape[dim] = -1
    wrapped = _ops.where(indices < 0, indices + input.shape[dim], indices)
    return _ops.gather(input.expand(shape), dim, wrapped.expand(shape))


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return _ops.index_select(input, dim, index)


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    return _ops.index_add(input, dim, index, source, alpha)


def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    return _ops.index_add_(self, dim, index, source, alpha)


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    target = self if self.ndim else self.view(1)
    _ops.index_put_(target, [index.flatten()], source, wrap_dim(dim, self.ndim))
    return self


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return index_copy_(input.clone(), dim, index, source)


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    value = as_operand(value, self.dtype)
    if not value.requires_grad:
        return index_copy_(self, dim, index, value)
    # Through a mask, an index that repeats counts once in the value's gradient.
    dim = wrap_dim(dim, self.ndim)
    shape = [size if axis == dim else 1 for axis, size in enumerate(self.shape)]
    return _ops.masked_fill_(self, index_fill_(_C.zeros(shape, _C.bool), dim, index, True), value)


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    return index_fill_(input.clone(), dim, index, value)


def index_put_(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    _indexing.assign(self, tuple(indices), values, accumulate)
    return self


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    return index_put_(input.clone(), indices, values, accumulate)


def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    result = input.clone()
    result.select(dim, index).copy_(src)
    return result


def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    result = input.clone()
    _ops.slice(result, dim, start or 0, sys.maxsize if end is None else end, step).copy_(src)
    return result


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return _ops.masked_fill(input, mask, value)


def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return _ops.masked_fill_(self, mask, value)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is not _C.bool:
        raise RuntimeError(f"masked_select: the mask must be bool, not {mask.dtype}")
    input, mask = views.broadcast_tensors(input, mask)
    return input[mask]


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    input, mask = views.broadcast_tensors(input, mask)
    if source.dtype is not input.dtype:
        raise RuntimeError(f"masked_scatter: the source is {source.dtype}, not {input.dtype}")
    # Position 0 serves the unmasked elements, so nothing has to be read to find a shape.
    padded = _ops.cat([source.new_zeros(1), source.flatten()], 0)
    positions = mask.flatten().cumsum(0) * mask.flatten()
    return _ops.where(mask, _ops.gather(padded, 0, positions).view(mask.shape), input)


masked_scatter_ = in_place(masked_scatter)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The shape depends on the values, which therefore have to be read."""
    return (
        _indexing.positions(input.flatten() if input.ndim == 0 else input)
        if as_tuple
        else argwhere(input)
    )


def argwhere(input: Tensor) -> Tensor:
    return _ops.nonzero(input, int(input.count_nonzero()))


def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise TypeError("where: give both input and other, or neither")
    return _ops.where(condition, input, other)
