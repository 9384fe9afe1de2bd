"""Arithmetic on two or three tensors, which broadcast."""

from __future__ import annotations

import math
from typing import Any

from wherry import _C, _ops
from wherry._tensor.functions._common import (
    Binary,
    Operand,
    as_operand,
    cast,
    declared_binary,
    floating,
    in_place,
)
from wherry._tensor.tensor import Tensor

mul, mul_ = multiply, multiply_ = declared_binary("mul", __name__)
true_divide, true_divide_ = declared_binary("div", __name__)
floor_divide, floor_divide_ = declared_binary("div_floor", __name__)
remainder, remainder_ = declared_binary("remainder", __name__)
fmod, fmod_ = declared_binary("fmod", __name__)
atan2, atan2_ = arctan2, arctan2_ = declared_binary("atan2", __name__)
hypot, hypot_ = declared_binary("hypot", __name__)
copysign, copysign_ = declared_binary("copysign", __name__)
logaddexp = declared_binary("logaddexp", __name__)[0]
maximum = declared_binary("maximum", __name__)[0]
minimum = declared_binary("minimum", __name__)[0]


def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return _ops.add(input, other, alpha)


def add_(self: Tensor, other: Operand, scaled: Any = None, *, alpha: float = 1) -> Tensor:
    """`add_(alpha, tensor)`, with the factor first, is how older optimizers write it."""
    if scaled is not None:
        return _ops.add_(self, scaled, float(other))
    return _ops.add_(self, other, alpha)


def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return _ops.sub(input, other, alpha)


def sub_(self: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return _ops.sub_(self, other, alpha)


def rsub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return _ops.sub(other, input, alpha)


def _division(rounding_mode: str | None, suffix: str) -> Binary:
    if rounding_mode not in (None, "trunc", "floor"):
        raise RuntimeError(f"div: rounding_mode must be 'trunc' or 'floor', not {rounding_mode!r}")
    op: Binary = getattr(_ops, f"div_{rounding_mode}{suffix}" if rounding_mode else f"div{suffix}")
    return op


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    return _division(rounding_mode, "")(input, other)


def div_(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    return _division(rounding_mode, "_")(self, other)


subtract, subtract_, divide, divide_ = sub, sub_, div, div_


def pow(input: Operand, exponent: Operand) -> Tensor:
    if type(exponent) is int and exponent < 0 and not _C.result_type(input, 0).is_floating_point:
        raise RuntimeError("pow: integers cannot be raised to negative integer powers")
    return _ops.pow(input, exponent)


def pow_(self: Tensor, exponent: Operand) -> Tensor:
    return _ops.pow_(self, exponent)


def float_power(input: Operand, exponent: Operand) -> Tensor:
    return _ops.pow(as_operand(input, _C.float64), as_operand(exponent, _C.float64))


def ldexp(input: Tensor, other: Tensor) -> Tensor:
    return input * _ops.exp2(cast(other, floating(input).dtype))


def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    return _ops.logaddexp(input * math.log(2), other * math.log(2)) / math.log(2)


def xlogy(input: Operand, other: Operand) -> Tensor:
    """`input * log(other)`, which is zero where the input is, unless `other` is NaN."""
    dtype = _C.result_type(input, other, 0.0)
    x, y = as_operand(input, dtype), as_operand(other, dtype)
    return x * _ops.log(_ops.where((x == 0) & ((y <= 0) | (y == math.inf)), 1, y))


xlogy_ = in_place(xlogy)


def fmax(input: Tensor, other: Tensor) -> Tensor:
    return _ops.where((input >= other) | (other != other), input, other)


def fmin(input: Tensor, other: Tensor) -> Tensor:
    return _ops.where((input <= other) | (other != other), input, other)


def heaviside(input: Tensor, values: Tensor) -> Tensor:
    return _ops.where(input == 0, values, cast(input > 0, input.dtype))


def _clamped(x: Tensor, low: Operand | None, high: Operand | None, suffix: str) -> Tensor:
    bounds = [bound for bound in (low, high) if bound is not None]
    if not bounds:
        raise RuntimeError("clamp: at least one of min and max is needed")
    name = "clamp_max" if low is None else "clamp_min" if high is None else "clamp"
    result: Tensor = getattr(_ops, name + suffix)(x, *bounds)
    return result


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return _clamped(input, min, max, "")


def clamp_(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return _clamped(input, min, max, "_")


clip, clip_ = clamp, clamp_


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    return _ops.clamp_min(input, min)


def clamp_min_(input: Tensor, min: Operand) -> Tensor:
    return _ops.clamp_min_(input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    return _ops.clamp_max(input, max)


def clamp_max_(input: Tensor, max: Operand) -> Tensor:
    return _ops.clamp_max_(input, max)


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return _ops.lerp(input, end, weight)


def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return _ops.lerp_(self, end, weight)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return _ops.addcmul(input, tensor1, tensor2, value)


def addcmul_(
    self: Tensor, tensor1: Operand, tensor2: Tensor, last: Any = None, *, value: float = 1
) -> Tensor:
    if last is not None:
        return _ops.addcmul_(self, tensor2, last, float(tensor1))
    return _ops.addcmul_(self, tensor1, tensor2, value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return _ops.addcdiv(input, tensor1, tensor2, value)


def addcdiv_(
    self: Tensor, tensor1: Operand, tensor2: Tensor, last: Any = None, *, value: float = 1
) -> Tensor:
    if last is not None:
        return _ops.addcdiv_(self, tensor2, last, float(tensor1))
    return _ops.addcdiv_(self, tensor1, tensor2, value)
