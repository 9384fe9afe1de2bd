"""Inverses, determinants and factors. They are computed in float64."""

from __future__ import annotations

import math

from wherry import _ops
from wherry._tensor import factorizations
from wherry._tensor.factorizations import TINY_PIVOT, identity, widened
from wherry._tensor.functions import _results
from wherry._tensor.tensor import Tensor


def inverse(input: Tensor) -> Tensor:
    a = widened("inverse", input)
    result, info = factorizations.solve(a, identity(a))
    factorizations.require(info, "inverse", "singular")
    return result.to(input.dtype)


def _pivots(name: str, input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    factors, _, sign = factorizations.lu(widened(name, input))
    pivots = factors.diagonal(0, -2, -1)
    return pivots, sign, (pivots == TINY_PIVOT).any(-1)


def det(input: Tensor) -> Tensor:
    pivots, sign, singular = _pivots("det", input)
    product = pivots.prod(-1) * sign
    return (product - _ops.where(singular, product.detach(), 0)).to(input.dtype)


def slogdet(input: Tensor) -> _results.slogdet:
    pivots, sign, singular = _pivots("slogdet", input)
    sign = (sign * pivots.sign().prod(-1)).masked_fill(singular, 0)
    size = pivots.abs().log().sum(-1).masked_fill(singular, -math.inf)
    return _results.slogdet(sign.to(input.dtype), size.to(input.dtype))


def logdet(input: Tensor) -> Tensor:
    sign, size = slogdet(input)
    return size.masked_fill(sign < 0, math.nan)


def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    factor = factorizations.cholesky(factorizations.symmetric(widened("cholesky", input), upper))
    info = factorizations.first_of(~(factor.diagonal(0, -2, -1) > 0))
    factorizations.require(info, "cholesky", "not positive-definite")
    return (factor.mT if upper else factor).to(input.dtype)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    lower = widened("cholesky_solve", input2.mT if upper else input2)
    # PyTorch reads one triangle, and gives a gradient to the whole matrix.
    whole = lower - lower.triu(1).detach()
    return factorizations.solve(whole @ whole.mT, input.double())[0].to(input.dtype)


def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    return cholesky_solve(identity(input), input, upper)


def qr(input: Tensor, some: bool = True) -> _results.qr:
    q, r = factorizations.qr(widened("qr", input, square=False), not some)
    return _results.qr(q.to(input.dtype), r.to(input.dtype))


def matrix_power(input: Tensor, n: int) -> Tensor:
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise RuntimeError(f"matrix_power: shape {list(input.shape)} is not square")
    if n < 0:
        return matrix_power(inverse(input), -n)
    if n <= 1:
        # The empty product keeps the identity on the tape.
        return input.clone() if n else identity(input) + input[..., :0] @ input[..., :0, :]
    half = matrix_power(input, n // 2)
    return half @ half @ input if n % 2 else half @ half


def matrix_exp(input: Tensor) -> Tensor:
    """By scaling and squaring. It reads the matrices' norm, to know how often."""
    a = widened("matrix_exp", input)
    norm = float(a.detach().nan_to_num(0, 0, 0).abs().sum(-1).max()) if a.numel() else 0.0
    squarings = max(math.frexp(norm)[1] + 2, 0)
    a, one = a * 0.5**squarings, identity(a)
    result = one
    for order in range(12, 0, -1):
        result = one + a @ result / order
    for _ in range(squarings):
        result = result @ result
    return result.to(input.dtype)
