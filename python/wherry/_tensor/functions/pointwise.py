"""Functions of each element of one tensor."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    cast,
    floating,
    in_place,
    takes_axis,
)
from wherry._tensor.tensor import Tensor


def _declared(name: str) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
    op: Callable[[Tensor], Tensor] = getattr(_ops, name)
    op_: Callable[[Tensor], Tensor] = getattr(_ops, f"{name}_")

    def function(input: Tensor) -> Tensor:
        return op(input)

    def writing(input: Tensor) -> Tensor:
        return op_(input)

    return function, writing


abs, abs_ = absolute, absolute_ = _declared("abs")
neg, neg_ = negative, negative_ = _declared("neg")
sign, sign_ = sgn, sgn_ = _declared("sign")
floor, floor_ = _declared("floor")
ceil, ceil_ = _declared("ceil")
trunc, trunc_ = fix, fix_ = _declared("trunc")
reciprocal, reciprocal_ = _declared("reciprocal")
sqrt, sqrt_ = _declared("sqrt")
rsqrt, rsqrt_ = _declared("rsqrt")
exp, exp_ = _declared("exp")
exp2, exp2_ = _declared("exp2")
expm1, expm1_ = _declared("expm1")
log, log_ = _declared("log")
log2, log2_ = _declared("log2")
log10, log10_ = _declared("log10")
log1p, log1p_ = _declared("log1p")
erf, erf_ = _declared("erf")
erfc, erfc_ = _declared("erfc")
erfinv, erfinv_ = _declared("erfinv")
lgamma, lgamma_ = _declared("lgamma")
digamma, digamma_ = _declared("digamma")
sin, sin_ = _declared("sin")
cos, cos_ = _declared("cos")
tan, tan_ = _declared("tan")
asin, asin_ = arcsin, arcsin_ = _declared("asin")
acos, acos_ = arccos, arccos_ = _declared("acos")
atan, atan_ = arctan, arctan_ = _declared("atan")
sinh, sinh_ = _declared("sinh")
cosh, cosh_ = _declared("cosh")
tanh, tanh_ = _declared("tanh")
asinh, asinh_ = arcsinh, arcsinh_ = _declared("asinh")
acosh, acosh_ = arccosh, arccosh_ = _declared("acosh")
atanh, atanh_ = arctanh, arctanh_ = _declared("atanh")
relu, relu_ = _declared("relu")
sigmoid, sigmoid_ = _declared("sigmoid")
logical_not, logical_not_ = _declared("logical_not")
bitwise_not, bitwise_not_ = _declared("bitwise_not")


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    if decimals == 0:
        return _ops.round(input)
    scale = 10.0 ** builtins.abs(decimals)
    return _ops.round(input * scale) / scale if decimals > 0 else _ops.round(input / scale) * scale


def positive(input: Tensor) -> Tensor:
    return input


conj = positive


def square(input: Tensor) -> Tensor:
    return _ops.pow(input, 2)


def frac(input: Tensor) -> Tensor:
    return input - _ops.trunc(input)


def deg2rad(input: Tensor) -> Tensor:
    return input * (math.pi / 180)


def rad2deg(input: Tensor) -> Tensor:
    return input * (180 / math.pi)


def sinc(input: Tensor) -> Tensor:
    at_zero = input == 0
    angle = _ops.where(at_zero, 1.0, input * math.pi)
    return _ops.where(at_zero, 1.0, _ops.sin(angle) / angle)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    p = floating(input) if eps is None else _ops.clamp(floating(input), eps, 1 - eps)
    return _ops.log(p / (1 - p))


def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if not input.dtype.is_floating_point:
        return input.clone()
    greatest = _types.finfo(input.dtype).max
    result = input.masked_fill(input != input, nan or 0.0)
    result = result.masked_fill(input == math.inf, greatest if posinf is None else posinf)
    return result.masked_fill(input == -math.inf, -greatest if neginf is None else neginf)


round_, square_, frac_, sinc_ = in_place(round), in_place(square), in_place(frac), in_place(sinc)
deg2rad_, rad2deg_ = in_place(deg2rad), in_place(rad2deg)
logit_, nan_to_num_ = in_place(logit), in_place(nan_to_num)


@takes_axis
def softmax(input: Tensor, dim: int, dtype: _C.dtype | None = None) -> Tensor:
    return _ops.softmax(cast(input, dtype), dim)


@takes_axis
def log_softmax(input: Tensor, dim: int, dtype: _C.dtype | None = None) -> Tensor:
    return _ops.log_softmax(cast(input, dtype), dim)


def angle(input: Tensor) -> Tensor:
    x = floating(input)
    # The sign has no slope, so the result stays on the tape with a gradient of zero.
    return _ops.where(x != x, math.nan, _ops.sign(x).clamp(max=0).abs() * math.pi)


def mvlgamma(input: Tensor, p: int) -> Tensor:
    if p < 1:
        raise RuntimeError(f"mvlgamma: p must be at least 1, not {p}")
    terms = [_ops.lgamma(floating(input) - i / 2) for i in range(p)]
    return _ops.add_n(terms) + p * (p - 1) / 4 * math.log(math.pi)
