"""Singular values, eigenvalues of symmetric matrices, and what follows from them.

Jacobi's rotations find the vectors off the tape. That gives first derivatives, and no second ones.
"""

from __future__ import annotations

from typing import Any

from wherry import _C, _ops
from wherry._tensor import Tensor, _types
from wherry._tensor.factorizations import identity, symmetric, widened
from wherry.autograd.function import Function, once_differentiable

_MAX_SWEEPS = 30
_RECORDED_SWEEPS = 14  # A recording cannot ask whether it has converged.


class _FirstOrder(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


def _widened(name: str, a: Tensor, square: bool = False) -> Tensor:
    result: Tensor = _FirstOrder.apply(widened(name, a, square))
    return result


def _rotation(a: Tensor) -> Tensor:
    """The orthogonal matrix that makes the rows of `a` orthogonal, from the left."""
    count, width = a.shape[-2:]
    rows = _ops.cat([a.detach(), identity(a)], -1)
    if count < 2:
        return rows[..., width:]
    rows = _ops.cat([rows, rows.new_zeros(*a.shape[:-2], count % 2, width + count)], -2)
    half = rows.shape[-2] // 2
    # A round robin: row i meets row half + i, and then all but the first move on by one seat.
    seats = [*range(1, half), *reversed(range(half, 2 * half))]
    moves = dict(zip(seats, seats[1:] + seats[:1]))
    order = _C.from_data([moves.get(seat, 0) for seat in range(2 * half)], _C.int64)
    noise = a.detach().square().sum((-2, -1), keepdim=True) * 1e-32
    for _ in range(_RECORDED_SWEEPS if _C.is_recording() else _MAX_SWEEPS):
        turned = []
        for _ in seats:
            top, bottom = rows.split(half, -2)
            x, y = top[..., :width], bottom[..., :width]
            xx, yy, xy = ((p * q).sum(-1, keepdim=True) for p, q in ((x, x), (y, y), (x, y)))
            turned.append(xy.abs() > 1e-14 * (xx * yy).sqrt() + noise)
            angle = _ops.where(turned[-1], (2 * xy / (yy - xx)).atan() / 2, 0)
            cos, sin = angle.cos(), angle.sin()
            rows = _ops.cat([cos * top - sin * bottom, sin * top + cos * bottom], -2)
            rows = rows.index_select(-2, order)
        if not _C.is_recording() and not _ops.cat(turned, -1).any():
            break
    return rows[..., :count, width:]


def _wide(a: Tensor) -> Tensor:
    return a.mT if a.shape[-2] > a.shape[-1] else a


def svdvals(A: Tensor, *, driver: None = None) -> Tensor:
    a = _wide(_widened("svdvals", A))
    rows = _rotation(a) @ a
    # Any vectors are singular vectors of a matrix of zeros. PyTorch's gradient takes the axes.
    values = _ops.where(a.any((-2, -1)).unsqueeze(-1), rows.norm(dim=-1), rows.diagonal(0, -2, -1))
    return values.sort(-1, descending=True).values.to(A.dtype)


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    a = symmetric(_widened("eigvalsh", A, square=True), UPLO.upper() == "U")
    # Shifted until no eigenvalue is negative, so that singular vectors are eigenvectors.
    vectors = _rotation(a + identity(a) * 2 * a.norm(dim=(-2, -1), keepdim=True))
    return (vectors @ a * vectors).sum(-1).sort(-1).values.to(A.dtype)


def _threshold(A: Tensor, values: Tensor, atol: Any, rtol: Any) -> Tensor:
    if rtol is None:
        default = _types.finfo(A.dtype).eps * max(A.shape[-2:])
        rtol = default if atol is None else (atol == 0) * default
    largest = values.amax(-1) if values.shape[-1] else values.sum(-1)
    return _ops.clamp_min(largest * rtol, 0 if atol is None else atol).unsqueeze(-1)


def matrix_rank(
    A: Tensor, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    a = _widened("matrix_rank", A.detach())
    values = svdvals(symmetric(a, False) if hermitian else a)
    limits = (atol, rtol) if tol is None else (tol, 0)
    return (values > _threshold(A, values, *limits)).sum(-1)


def pinv(
    A: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    whole = _widened("pinv", A)
    a, change = _wide(whole.detach()), _wide(whole - whole.detach())
    read = symmetric(a, False) if hermitian else a
    rotation = _rotation(read)
    rows = rotation @ read
    values = rows.norm(dim=-1)
    kept = values > _threshold(A, values, atol, rtol if rcond is None else rcond)
    p = (rows * _ops.where(kept, values**-2, 0).unsqueeze(-1)).mT @ rotation
    if change.requires_grad:
        # The derivative at constant rank, by Golub and Pereyra, times a change of zero.
        left, right = p @ (p.mT @ change.mT), change.mT @ (p.mT @ p)
        p = p - p @ (change @ p) + left - left @ (a @ p) + right - p @ (a @ right)
    return (p.mT if A.shape[-2] > A.shape[-1] else p).to(A.dtype)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    return pinv(input, rcond)
