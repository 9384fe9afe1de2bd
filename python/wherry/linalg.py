"""Norms and products. There are no factorizations, and so no inverses or spectral norms."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from wherry import _C
from wherry._tensor import Tensor
from wherry._tensor.functions import products, reduction
from wherry._tensor.functions._common import Dims, cast, distinct_dims, takes_axis

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "multi_dot",
    "norm",
    "vecdot",
    "vector_norm",
]

matmul, matrix_power = products.matmul, products.matrix_power


@takes_axis
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _C.dtype | None = None,
) -> Tensor:
    return reduction.norm(x, ord, dim, keepdim, dtype=dtype)


def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: _C.dtype | None = None,
) -> Tensor:
    dims = distinct_dims(dim, A.ndim) if A.ndim >= 2 else []
    if len(dims) != 2:
        raise RuntimeError(f"matrix_norm: {dim} must be two dimensions of {list(A.shape)}")
    if ord == "fro":
        return vector_norm(A, 2, dims, keepdim, dtype=dtype)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise NotImplementedError(f"matrix_norm: ord={ord!r} is not supported")
    sums = cast(A, dtype).abs().sum(dims[abs(ord) != 1], keepdim=True)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)


@takes_axis
def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: _C.dtype | None = None,
) -> Tensor:
    dims = list(range(A.ndim)) if dim is None else distinct_dims(dim, A.ndim)
    if ord is None or (len(dims) == 1 and not isinstance(ord, str)):
        return reduction.norm(A, ord, dims, keepdim, dtype=dtype)
    return matrix_norm(A, ord, dims, keepdim, dtype=dtype)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    return products.cross(input, other, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return A.diagonal(offset, dim1, dim2)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    return (x * y).sum(dim)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of the matrices, from left to right."""
    if len(tensors) < 2:
        raise RuntimeError(f"multi_dot: expected at least 2 tensors, got {len(tensors)}")
    return functools.reduce(matmul, tensors)
