"""Other shapes and orders for the same memory."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    Dims,
    distinct_dims,
    integers,
    length_of,
    takes_axis,
    wrap_dim,
)
from wherry._tensor.tensor import Tensor


def view(
    self: Tensor, *shape: Any, size: Sequence[int] | None = None, dtype: _C.dtype | None = None
) -> Tensor:
    if len(shape) > 1 and size is None and dtype is None:
        return _ops.view(self, shape)
    if shape and isinstance(shape[0], _C.dtype):
        dtype = shape[0]
    return _ops.view_dtype(self, dtype) if dtype else _ops.view(self, integers(shape, size))


def view_as(self: Tensor, other: Tensor) -> Tensor:
    return _ops.view(self, other.shape)


def reshape(input: Tensor, *sizes: Dims, shape: Sequence[int] | None = None) -> Tensor:
    return _ops.reshape(input, integers(sizes, shape))


def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return _ops.reshape(self, other.shape)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = tuple(input.shape)
    first, last = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if first > last:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if first == last and shape:
        return input
    return _ops.reshape(
        input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])
    )


def ravel(input: Tensor) -> Tensor:
    return _ops.view(input.contiguous(), (-1,))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    if input.ndim == 0:
        raise RuntimeError("unflatten: the tensor has no dimensions")
    dim = wrap_dim(dim, input.ndim)
    parts = _ops.view(_C.zeros((input.shape[dim],), _C.bool), sizes).shape
    return _ops.view(input, (*input.shape[:dim], *parts, *input.shape[dim + 1 :]))


@takes_axis
def squeeze(input: Tensor, *dims: Dims, dim: Dims | None = None) -> Tensor:
    chosen = dims if dim is None else (dim,)
    if len(chosen) == 1 and isinstance(chosen[0], int):
        return _ops.squeeze(input, chosen[0])
    listed = distinct_dims(integers(chosen), input.ndim) if chosen else range(input.ndim)
    kept = [size for i, size in enumerate(input.shape) if size != 1 or i not in listed]
    return _ops.view(input, kept)


@takes_axis
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return _ops.unsqueeze(input, dim)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return _ops.transpose(input, dim0, dim1)


swapdims = transpose


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    return _ops.transpose(input, axis0, axis1)


def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, got shape {list(input.shape)}")
    return _ops.transpose(input, 0, -1)


def permute(input: Tensor, *order: Dims, dims: Sequence[int] | None = None) -> Tensor:
    return _ops.permute(input, integers(order, dims))


def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    moved, places = distinct_dims(source, input.ndim), distinct_dims(destination, input.ndim)
    if len(moved) != len(places):
        raise RuntimeError(f"movedim: {source} and {destination} differ in length")
    order = [dim for dim in range(input.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved)):
        order.insert(place, dim)
    return _ops.permute(input, order[: input.ndim])


moveaxis = movedim


def expand(self: Tensor, *sizes: Dims, size: Sequence[int] | None = None) -> Tensor:
    return _ops.expand(self, integers(sizes, size))


def expand_as(self: Tensor, other: Tensor) -> Tensor:
    return _ops.expand(self, other.shape)


def broadcast_to(input: Tensor, *sizes: Dims, size: Sequence[int] | None = None) -> Tensor:
    return _ops.expand(input, integers(sizes, size))


def broadcast_shapes(*shapes: Dims) -> _types.Size:
    result = []
    for sizes in itertools.zip_longest(*(integers((s,))[::-1] for s in shapes), fillvalue=1):
        grown = set(sizes) - {1}
        if len(grown) > 1 or min(sizes) < 0:
            raise RuntimeError(f"shapes {', '.join(map(str, shapes))} do not broadcast")
        result.append(grown.pop() if grown else 1)
    return _types.Size(result[::-1])


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x if x.shape == shape else _ops.expand(x, shape) for x in tensors)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    return _ops.select(input, dim, index)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    if input.ndim == 0:
        raise RuntimeError("narrow: the tensor has no dimensions")
    size, start = length_of(input, dim), operator.index(start)
    if not -size <= start <= size:
        raise IndexError(f"narrow: start {start} is out of range for size {size}")
    first = start + size if start < 0 else start
    if length < 0 or first + length > size:
        raise RuntimeError(f"narrow: {length} elements from {start} do not fit in size {size}")
    return _ops.slice(input, dim, first, first + length)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return _ops.diagonal(input, offset, dim1, dim2)


def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    return _ops.unfold(self, dimension, size, step)


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    offset = input.storage_offset() if storage_offset is None else storage_offset
    return _ops.as_strided(input, size, stride, offset)


def _at_least(ndim: int) -> Callable[..., Any]:
    def padded(x: Tensor) -> Tensor:
        if x.ndim >= ndim:
            return x
        return x.view((1, 1, *x.shape)[-min(ndim, 2) :] + (1,) * (ndim - 2))

    def at_least(*tensors: Any) -> Any:
        if len(tensors) == 1 and isinstance(tensors[0], _C.TensorBase):
            return padded(*tensors)
        listed: Sequence[Any] = integers(tensors)
        return tuple(map(padded, listed))

    return at_least


atleast_1d, atleast_2d, atleast_3d = _at_least(1), _at_least(2), _at_least(3)


def _rebinding(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def rebind(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        self._become_view(function(self, *args, **kwargs), f"{function.__name__}_")
        return self

    return rebind


squeeze_, unsqueeze_ = _rebinding(squeeze), _rebinding(unsqueeze)
t_, transpose_ = _rebinding(t), _rebinding(transpose)
