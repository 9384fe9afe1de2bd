"""Factorizations of batches of float64 matrices, in ordinary ops, which autograd differentiates.

Halving keeps most of the work in products, and what the tape saves near the matrix's own size.
"""

from __future__ import annotations

from wherry import _C, _ops
from wherry._tensor.tensor import Tensor

#: Stands in for a pivot of zero, so that a singular matrix's determinant has its gradient.
TINY_PIVOT = 1e-100


class LinAlgError(RuntimeError):
    """A matrix is singular, or is not positive definite."""

    __module__ = "wherry.linalg"


def widened(name: str, a: Tensor, square: bool = True) -> Tensor:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]) or not a.dtype.is_floating_point:
        wanted = "square matrices" if square else "matrices"
        raise RuntimeError(f"{name}: expected {wanted} of floats, got {a.dtype} {list(a.shape)}")
    return a.double()


def identity(like: Tensor) -> Tensor:
    return like.new_ones(like.shape[:-1]).diag_embed()


def symmetric(a: Tensor, upper: bool) -> Tensor:
    """The matrix that one triangle stands for. Its gradient is shared between both."""
    half = (a.mT if upper else a).detach()
    mean = (a + a.mT) / 2
    return half.tril() + half.tril(-1).mT + (mean - mean.detach()).nan_to_num(0, 0, 0)


def substitute(a: Tensor, b: Tensor, upper: bool = False, unit: bool = False) -> Tensor:
    """Solves `a @ x = b` for a triangle of `a`. `unit` takes its diagonal for ones."""
    if a.shape[-1] <= 1:
        # The empty product broadcasts the batches, and puts `a` on the tape.
        return b + a[..., :0] @ b[..., :0, :] if unit or not a.shape[-1] else b / a
    half = a.shape[-1] // 2
    first, second = (slice(half), slice(half, None))[:: -1 if upper else 1]
    known = substitute(a[..., first, first], b[..., first, :], upper, unit)
    rest = b[..., second, :] - a[..., second, first] @ known
    parts = [known, substitute(a[..., second, second], rest, upper, unit)]
    return _ops.cat(parts[::-1] if upper else parts, -2)


def _blocks(top: list[Tensor], bottom: list[Tensor]) -> Tensor:
    return _ops.cat([_ops.cat(top, -1), _ops.cat(bottom, -1)], -2)


def cholesky(a: Tensor) -> Tensor:
    """The lower factor. Its diagonal is NaN or zero from the first minor that is not positive."""
    if a.shape[-1] <= 1:
        return a.sqrt()
    half = a.shape[-1] // 2
    corner = cholesky(a[..., :half, :half])
    side = substitute(corner, a[..., half:, :half].mT)
    rest = cholesky(a[..., half:, half:] - side.mT @ side)
    return _blocks([corner, side.new_zeros(side.shape)], [side.mT, rest])


def rows_of(a: Tensor, order: Tensor) -> Tensor:
    return a.gather(-2, order.expand(a.shape))


def lu(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """L and U in one matrix, the order of the rows as a column, and the sign of that order."""
    places = _ops.arange(a.shape[-2], 0, 1, _C.int64).unsqueeze(1)
    if a.shape[-1] == 0:
        return a, places.expand(*a.shape[:-1], 1), a.new_ones(a.shape[:-2])
    if a.shape[-1] == 1:
        largest = a.detach().abs().argmax(-2, keepdim=True)
        order = _ops.where(places == 0, largest, places * (places != largest))
        column = rows_of(a, order)
        pivot = column[..., :1, :]
        pivot = pivot + (pivot == 0).double() * TINY_PIVOT
        sign = 1 - 2 * (largest[..., 0, 0] != 0).double()
        return _ops.cat([pivot, column[..., 1:, :] / pivot], -2), order, sign
    half = a.shape[-1] // 2
    left, order, sign = lu(a[..., :half])
    right = rows_of(a[..., half:], order)
    corner, below = left[..., :half, :], left[..., half:, :]
    side = substitute(corner, right[..., :half, :], unit=True)
    rest, later, later_sign = lu(right[..., half:, :] - below @ side)
    order = _ops.cat([order[..., :half, :], rows_of(order[..., half:, :], later)], -2)
    return _blocks([corner, side], [rows_of(below, later), rest]), order, sign * later_sign


def first_of(failed: Tensor) -> Tensor:
    """LAPACK's `info`: the place of the first failure counted from 1, or 0."""
    passed = (failed.cumsum(-1) == 0).sum(-1)
    return ((passed + 1) * (passed < failed.shape[-1])).int()


def solve(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The solution, and `info`."""
    factors, order, _ = lu(a)
    b = b + a.new_zeros(*a.shape[:-2], 1, 1)
    x = substitute(factors, substitute(factors, rows_of(b, order), unit=True), upper=True)
    return x, first_of(factors.diagonal(0, -2, -1) == TINY_PIVOT)


def require(info: Tensor, name: str, problem: str) -> None:
    """Only in eager mode, since a recording would have to compute everything to know."""
    if not _C.is_recording() and info.any():
        where = f" {info.flatten().nonzero()[0].item()} of the batch" if info.ndim else ""
        raise LinAlgError(f"{name}: the matrix{where} is {problem}")


def qr(a: Tensor, complete: bool) -> tuple[Tensor, Tensor]:
    """By Householder's reflections, with LAPACK's signs."""
    *batch, rows, columns = a.shape
    width = rows if complete else min(rows, columns)
    q = a.new_ones(*batch, width).diag_embed()
    q = _ops.cat([q, a.new_zeros(*batch, rows - width, width)], -2)
    places = _ops.arange(rows, 0, 1, _C.int64).unsqueeze(1)
    mirrors, signs = [], a.new_ones(*batch, rows, 1)
    for step in range(min(rows, columns)):
        column = a[..., step : step + 1] * (places >= step)
        length = column.norm(dim=-2, keepdim=True)
        normal = column + (places == step) * length.copysign(
            column[..., step : step + 1, :].detach()
        )
        squares = normal.square().sum(-2, keepdim=True)
        mirrors.append((normal, 2 * normal / squares.masked_fill(squares == 0, 1)))
        a = a - mirrors[-1][1] @ (normal.mT @ a)
        # LAPACK does not reflect a column that is done already.
        done = ~((column != 0) & (places > step)).any(-2, keepdim=True) & (length != 0)
        signs = signs.masked_fill(done & (places == step), -1)
    q = q * signs + a[..., :0].sum()  # The empty sum keeps an empty factor on the tape.
    for normal, scaled in reversed(mirrors):
        q = q - scaled @ (normal.mT @ q)
    return q, (a * signs)[..., :width, :].triu()
