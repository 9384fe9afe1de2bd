"""Special functions, under SciPy's names."""

from __future__ import annotations

import math

from wherry._tensor import Tensor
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
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlogy",
]

expit, gammaln, psi = sigmoid, lgamma, digamma


def entr(input: Tensor) -> Tensor:
    return (-xlogy(input, input)).masked_fill(input < 0, -math.inf)


def ndtr(input: Tensor) -> Tensor:
    return erfc(input * -math.sqrt(0.5)) / 2


def ndtri(input: Tensor) -> Tensor:
    return erfinv(2 * input - 1) * math.sqrt(2)
