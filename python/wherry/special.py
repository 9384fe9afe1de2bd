"""Special functions, under SciPy's names."""

from __future__ import annotations

import math

from wherry import _C, _ops
from wherry._tensor import Tensor, foreign
from wherry._tensor.functions._common import Operand, as_operand, floating
from wherry._tensor.functions.arithmetic import xlogy
from wherry._tensor.functions.pointwise import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    lgamma,
    log1p,
    log_softmax,
    logit,
    mvlgamma,
    round,
    sigmoid,
    sinc,
    softmax,
)
from wherry._tensor.functions.reduction import logsumexp

__all__ = [
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_softmax",
    "log_ndtr",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlog1py",
    "xlogy",
]

_FAR = 10.0

expit, gammaln, multigammaln, psi = sigmoid, lgamma, mvlgamma, digamma


def entr(input: Tensor) -> Tensor:
    return (-xlogy(input, input)).masked_fill(input < 0, -math.inf)


def ndtr(input: Tensor) -> Tensor:
    return erfc(input * -math.sqrt(0.5)) / 2


def ndtri(input: Tensor) -> Tensor:
    return erfinv(2 * input - 1) * math.sqrt(2)


def erfcx(input: Tensor) -> Tensor:
    """`exp(x * x) * erfc(x)`. Far out, where those overflow and vanish, a continued fraction."""
    x = input.double()
    near, far = x.clamp(max=_FAR + 1), x.clamp(min=_FAR - 1)
    fraction = far
    for term in range(12, 0, -1):
        fraction = far + term / 2 / fraction
    result = _ops.where(x < _FAR, near.square().exp() * erfc(near), math.pi**-0.5 / fraction)
    return result.to(floating(input).dtype)


def log_ndtr(input: Tensor) -> Tensor:
    t = input.double() * math.sqrt(0.5)
    low, high = t.clamp(max=-0.5), t.clamp(min=-1)
    tail = (erfcx(-low) / 2).log() - low.square()
    return _ops.where(t < -0.75, tail, log1p(-erfc(high) / 2)).to(floating(input).dtype)


def xlog1py(input: Operand, other: Operand) -> Tensor:
    dtype = _C.result_type(input, other, 0.0)
    x, y = as_operand(input, dtype), as_operand(other, dtype)
    return x * log1p(_ops.where((x == 0) & ((y <= -1) | (y == math.inf)), 0, y))


foreign.welcome_all(globals())
