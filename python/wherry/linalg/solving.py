"""Linear systems, and the factors that solve them."""

from __future__ import annotations

from typing import NamedTuple

from wherry._tensor import Tensor, factorizations
from wherry._tensor.factorizations import widened
from wherry._tensor.functions import _results, matrices


class Checked(NamedTuple):
    """A result, and for each matrix 0 or the place of the pivot that failed, counted from 1."""

    result: Tensor
    info: Tensor

    @property
    def L(self) -> Tensor:
        return self.result

    @property
    def inverse(self) -> Tensor:
        return self.result


def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Checked:
    a, b = widened("solve", A), B.double()
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    b = b.unsqueeze(-1) if vectors else b
    if A.dtype is not B.dtype or b.ndim < 2 or b.shape[-2 if left else -1] != a.shape[-1]:
        raise RuntimeError(
            f"solve: A is {A.dtype} {list(A.shape)}, which does not fit {B.dtype} {list(B.shape)}"
        )
    x, info = factorizations.solve(a, b) if left else factorizations.solve(a.mT, b.mT)
    if check_errors:
        factorizations.require(info, "solve", "singular")
    x = x if left else x.mT
    return Checked((x.squeeze(-1) if vectors else x).to(A.dtype), info)


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    return solve_ex(A, B, left=left, check_errors=True).result


def inv_ex(A: Tensor, *, check_errors: bool = False) -> Checked:
    return solve_ex(A, factorizations.identity(A), check_errors=check_errors)


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    a, b = widened("solve_triangular", A), widened("solve_triangular", B, square=False)
    if b.shape[-2 if left else -1] != a.shape[-1]:
        raise RuntimeError(f"solve_triangular: {list(A.shape)} does not fit {list(B.shape)}")
    if left:
        return factorizations.substitute(a, b, upper, unitriangular).to(A.dtype)
    return factorizations.substitute(a.mT, b.mT, not upper, unitriangular).mT.to(A.dtype)


def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> Checked:
    factor = factorizations.cholesky(factorizations.symmetric(widened("cholesky", A), upper))
    info = factorizations.first_of(~(factor.diagonal(0, -2, -1) > 0))
    if check_errors:
        factorizations.require(info, "cholesky", "not positive-definite")
    return Checked((factor.mT if upper else factor).to(A.dtype), info)


def qr(A: Tensor, mode: str = "reduced") -> _results.qr:
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    factors = matrices.qr(A, mode != "complete")
    return factors._replace(Q=A.new_empty(0)) if mode == "r" else factors
