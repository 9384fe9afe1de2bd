"""Sums, extremes and norms over dimensions, and their running forms."""

from __future__ import annotations

import builtins
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, overload

from wherry import _C, _ops
from wherry._tensor.functions import _results
from wherry._tensor.functions._common import (
    Dims,
    cast,
    distinct_dims,
    in_place,
    integers,
    length_of,
    reduced_dims,
    require_ndim,
    takes_axis,
    wrap_dim,
)
from wherry._tensor.functions._results import Found
from wherry._tensor.tensor import Tensor


@takes_axis
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: _C.dtype | None = None
) -> Tensor:
    return cast(_ops.sum(cast(input, dtype), reduced_dims(input, dim), keepdim), dtype)


@takes_axis
def nansum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: _C.dtype | None = None
) -> Tensor:
    return sum(input.masked_fill(input.isnan(), 0), dim, keepdim, dtype=dtype)


def sum_to_size(self: Tensor, *size: Dims) -> Tensor:
    return _ops.sum_to(self, integers(size))


@takes_axis
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: _C.dtype | None = None
) -> Tensor:
    return cast(_ops.prod(cast(input, dtype), reduced_dims(input, dim), keepdim), dtype)


@takes_axis
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return _ops.logsumexp(input, reduced_dims(input, dim), keepdim)


def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    return sum(cast(input.detach(), _C.bool), dim)


def _truth(op: Callable[..., Tensor], x: Tensor, dim: Dims | None, keepdim: bool) -> Tensor:
    result = op(x, range(x.ndim) if dim is None else distinct_dims(dim, x.ndim), keepdim)
    return cast(result, _C.uint8) if x.dtype is _C.uint8 else result


@takes_axis
def any(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return _truth(_ops.any, input, dim, keepdim)


@takes_axis
def all(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return _truth(_ops.all, input, dim, keepdim)


def _extreme_dims(name: str, x: Tensor, dim: Dims | None) -> Sequence[int]:
    if dim in (None, (), []) and x.numel() == 0:
        raise RuntimeError(f"{name}: the tensor is empty, so a dimension must be given")
    return reduced_dims(x, dim)


@takes_axis
def amax(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return _ops.amax(input, _extreme_dims("max", input, dim), keepdim)


@takes_axis
def amin(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return _ops.amin(input, _extreme_dims("min", input, dim), keepdim)


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> _results.aminmax:
    return _results.aminmax(amin(input, dim, keepdim), amax(input, dim, keepdim))


@takes_axis
def _extreme(
    name: str, x: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None
) -> Any:
    if isinstance(dim, _C.TensorBase) or other is not None:
        return getattr(_ops, f"{name}imum")(x, dim if other is None else other)
    if dim is None:
        return getattr(_ops, f"a{name}")(x, _extreme_dims(name, x, None))
    return Found(*getattr(_ops, f"{name}_dim")(x, dim, keepdim))


@overload
def max(input: Tensor, other: Tensor = ...) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = ...) -> Found: ...
def max(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`max(x)`, `max(x, other)`, or `max(x, dim, keepdim)`, which gives indices too."""
    return _extreme("max", input, *args, **kwargs)


@overload
def min(input: Tensor, other: Tensor = ...) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = ...) -> Found: ...
def min(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`min(x)`, `min(x, other)`, or `min(x, dim, keepdim)`, which gives indices too."""
    return _extreme("min", input, *args, **kwargs)


def _position(op: Callable[..., Tensor], x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is not None:
        return op(x, dim, keepdim)
    flat = op(x.flatten(), 0)
    return flat.view([1] * x.ndim) if keepdim else flat


@takes_axis
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(_ops.argmax, input, dim, keepdim)


@takes_axis
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(_ops.argmin, input, dim, keepdim)


@takes_axis
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _C.dtype | None = None,
) -> Tensor:
    if isinstance(p, str) and p != "fro":
        raise NotImplementedError(f"norm: p={p!r} is not supported; see linalg.matrix_norm")
    order = 2.0 if p is None or isinstance(p, str) else p
    dims = reduced_dims(input, dim)
    if (order < 0 or order == math.inf) and 0 in (length_of(input, i) for i in dims):
        raise RuntimeError(f"norm: no elements have a norm of order {order}")
    return _ops.vector_norm(cast(input, dtype), dims, order, keepdim)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return norm(input - other, p)


def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    others = [i for i in range(input.ndim) if i != wrap_dim(dim, input.ndim)]
    norms = _ops.vector_norm(input, others, p, True)
    return input * _ops.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1.0)


def trace(input: Tensor) -> Tensor:
    require_ndim("trace", 2, input)
    return sum(input.diagonal())


@takes_axis
def cumsum(input: Tensor, dim: int, *, dtype: _C.dtype | None = None) -> Tensor:
    return cast(_ops.cumsum(cast(input, dtype), dim), dtype)


@takes_axis
def cumprod(input: Tensor, dim: int, *, dtype: _C.dtype | None = None) -> Tensor:
    return cast(_ops.cumprod(cast(input, dtype), dim), dtype)


cumsum_, cumprod_, renorm_ = in_place(cumsum), in_place(cumprod), in_place(renorm)


def cummax(input: Tensor, dim: int) -> Found:
    return Found(*_ops.cummax(input, dim))


def cummin(input: Tensor, dim: int) -> Found:
    return Found(*_ops.cummin(input, dim))


def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    # Doubling the reach each round is stable whatever the range of the values.
    result, length, reach = input.clone(), length_of(input, dim), 1
    while reach < length:
        rest = length - reach
        joined = _ops.logaddexp(result.narrow(dim, reach, rest), result.narrow(dim, 0, rest))
        result, reach = _ops.cat([result.narrow(dim, 0, reach), joined], dim), 2 * reach
    return result


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if n < 0 or input.ndim == 0:
        raise RuntimeError(f"diff: cannot take {n} differences of shape {list(input.shape)}")
    result = _ops.cat([x for x in (prepend, input, append) if x is not None] if n else [input], dim)
    subtract = _ops.logical_xor if result.dtype is _C.bool else _ops.sub
    for _ in range(builtins.min(n, result.shape[dim])):
        result = subtract(_ops.slice(result, dim, 1, sys.maxsize), _ops.slice(result, dim, 0, -1))
    return result


def _trapezoids(y: Tensor, x: Tensor | None, dx: float, dim: int) -> Tensor:
    dim = wrap_dim(dim, y.ndim)
    heights = (_ops.slice(y, dim, 0, -1, 1) + _ops.slice(y, dim, 1, y.shape[dim], 1)) / 2
    if x is None:
        return heights * dx
    ones = (1,) * (y.ndim - (dim + 1 if x.ndim == 1 else x.ndim))
    aligned = x.view(len(x), *ones) if x.ndim == 1 else x.view((*ones, *x.shape))
    return heights * diff(aligned, dim=dim - y.ndim)


def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    return _trapezoids(y, x, dx, dim).sum(dim)


trapz = trapezoid


def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1
) -> Tensor:
    return _trapezoids(y, x, dx, dim).cumsum(dim)
