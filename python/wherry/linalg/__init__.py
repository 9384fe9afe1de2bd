"""Norms, products, systems and factors. There are no singular vectors or eigenvectors."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from wherry import _C, _ops
from wherry._tensor import Tensor, foreign
from wherry._tensor.factorizations import LinAlgError
from wherry._tensor.functions import products, reduction
from wherry._tensor.functions._common import Dims, cast, distinct_dims, takes_axis
from wherry._tensor.functions.matrices import cholesky, det, matrix_exp, matrix_power, slogdet
from wherry._tensor.functions.matrices import inverse as inv
from wherry.linalg.solving import cholesky_ex, inv_ex, qr, solve, solve_ex, solve_triangular
from wherry.linalg.spectra import eigvalsh, matrix_rank, pinv, svdvals
from wherry.linalg.spectra import pinverse as pinverse

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigvalsh",
    "inv",
    "inv_ex",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svdvals",
    "vander",
    "vecdot",
    "vector_norm",
]

matmul = products.matmul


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
    if ord in ("nuc", 2, -2):
        values = svdvals(cast(A, dtype).movedim(dims, (-2, -1)))
        found = values.amin(-1) if ord == -2 else values.amax(-1) if ord == 2 else values.sum(-1)
        shape = [1 if i in dims else size for i, size in enumerate(A.shape)]
        return found.view(shape) if keepdim else found
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise RuntimeError(f"matrix_norm: there is no norm of order {ord!r}")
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


def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    if A.numel() == 0 and A.ndim >= 2:
        return A.sum((-2, -1))
    if p in (None, 2, -2):
        values = svdvals(A)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = inv_ex(A)
    order = p or 0
    return (matrix_norm(A, order) * matrix_norm(inverse, order)).masked_fill(info > 0, math.inf)


def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    points = x if x.ndim else x.view(1)
    powers = [points**n for n in range(points.shape[-1] if N is None else N)]
    return _ops.cat([power.unsqueeze(-1) for power in powers], -1)


foreign.welcome_all(globals())
