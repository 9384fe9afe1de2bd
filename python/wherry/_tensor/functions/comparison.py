"""Comparisons, and logic on truth values and bits."""

from __future__ import annotations

import math

from wherry import _C, _ops
from wherry._tensor.functions._common import (
    Operand,
    as_operand,
    declared_binary,
    floating,
)
from wherry._tensor.tensor import Tensor

eq, eq_ = declared_binary("eq", __name__)
ne, ne_ = not_equal, not_equal_ = declared_binary("ne", __name__)
lt, lt_ = less, less_ = declared_binary("lt", __name__)
le, le_ = less_equal, less_equal_ = declared_binary("le", __name__)
gt, gt_ = greater, greater_ = declared_binary("gt", __name__)
ge, ge_ = greater_equal, greater_equal_ = declared_binary("ge", __name__)
logical_and, logical_and_ = declared_binary("logical_and", __name__)
logical_or, logical_or_ = declared_binary("logical_or", __name__)
logical_xor, logical_xor_ = declared_binary("logical_xor", __name__)
bitwise_and, bitwise_and_ = declared_binary("bitwise_and", __name__)
bitwise_or, bitwise_or_ = declared_binary("bitwise_or", __name__)
bitwise_xor, bitwise_xor_ = declared_binary("bitwise_xor", __name__)
bitwise_left_shift, bitwise_left_shift_ = declared_binary("bitwise_left_shift", __name__)
bitwise_right_shift, bitwise_right_shift_ = declared_binary("bitwise_right_shift", __name__)


def isnan(input: Tensor) -> Tensor:
    return _ops.ne(input, input)


def isfinite(input: Tensor) -> Tensor:
    return _ops.isfinite(input)


def isinf(input: Tensor) -> Tensor:
    return isposinf(input) | isneginf(input)


def isposinf(input: Tensor) -> Tensor:
    return _ops.eq(input, math.inf)


def isneginf(input: Tensor) -> Tensor:
    return _ops.eq(input, -math.inf)


def signbit(input: Tensor) -> Tensor:
    return _ops.signbit(input)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    if input.dtype is not other.dtype:
        raise RuntimeError(f"isclose: the dtypes differ: {input.dtype} and {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: tolerances must not be negative: rtol {rtol}, atol {atol}")
    a, b = floating(input.detach()), floating(other.detach())
    error = (a - b).abs()
    close = (input == other) | (error.isfinite() & (error <= atol + rtol * b.abs()))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool(_ops.eq(input, other).all())


def is_nonzero(input: Tensor) -> bool:
    return bool(input)


def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    dtype = _C.result_type(elements, test_elements)
    values = as_operand(elements, dtype).detach()
    known = as_operand(test_elements, dtype).detach().flatten().sort().values
    if known.numel() == 0:
        return _ops.full(values.shape, invert, _C.bool)
    nearest = known.take(_ops.searchsorted(known, values).clamp(max=known.numel() - 1))
    return nearest != values if invert else nearest == values
