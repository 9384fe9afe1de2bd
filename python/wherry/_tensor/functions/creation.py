"""New tensors with regular contents."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Unpack

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    Dims,
    Operand,
    Options,
    cast,
    finish,
    integers,
    require_ndim,
)
from wherry._tensor.tensor import Tensor

_PRESERVE = _types.memory_format.preserve_format


def _dtype_of(*numbers: Operand) -> _C.dtype:
    found = _C.result_type(*numbers, False)
    return _types.defaults.dtype if found.is_floating_point else found


def _number(value: Operand) -> float:
    return value.item() if isinstance(value, _C.TensorBase) else value


def zeros(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Zeros, which take no memory until they are touched."""
    return finish(_C.zeros(integers(sizes, size), dtype or _types.defaults.dtype), options)


def empty(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    dtype: _C.dtype | None = None,
    memory_format: _types.memory_format | None = None,
    **options: Unpack[Options],
) -> Tensor:
    shape = tuple(integers(sizes, size))
    strides = memory_format.strides(shape) if memory_format else None
    return finish(_C.zeros(shape, dtype or _types.defaults.dtype, strides), options)


def empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return finish(_C.zeros(size, dtype or _types.defaults.dtype, stride), options)


def ones(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return finish(_ops.full(integers(sizes, size), 1, dtype or _types.defaults.dtype), options)


def full(
    size: Sequence[int],
    fill_value: Operand,
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    dtype = dtype or _dtype_of(fill_value)
    if isinstance(fill_value, _C.TensorBase):
        return finish(_ops.copy(_C.zeros(size, dtype), fill_value.detach().reshape(())), options)
    return finish(_ops.full(size, fill_value, dtype), options)


def scalar_tensor(
    s: Operand, *, dtype: _C.dtype | None = None, **options: Unpack[Options]
) -> Tensor:
    return full((), s, dtype=dtype or _types.defaults.dtype, **options)


def zeros_like(
    input: Tensor,
    *,
    dtype: _C.dtype | None = None,
    memory_format: _types.memory_format = _PRESERVE,
    **options: Unpack[Options],
) -> Tensor:
    strides = None
    if memory_format is not _PRESERVE:
        strides = memory_format.strides(input.shape)
    elif not input._is_contiguous() and 0 not in input._strides:
        order = sorted(range(input.ndim), key=input._strides.__getitem__, reverse=True)
        strides = _types.dense_strides(input.shape, order)
    return finish(_C.zeros(input.shape, dtype or input.dtype, strides), options)


empty_like = zeros_like


def full_like(
    input: Tensor,
    fill_value: Operand,
    *,
    dtype: _C.dtype | None = None,
    memory_format: _types.memory_format = _PRESERVE,
    **options: Unpack[Options],
) -> Tensor:
    blank = zeros_like(input, dtype=dtype, memory_format=memory_format)
    value = fill_value.detach() if isinstance(fill_value, _C.TensorBase) else fill_value
    return finish(blank.fill_(value), options)


def ones_like(
    input: Tensor,
    *,
    dtype: _C.dtype | None = None,
    memory_format: _types.memory_format = _PRESERVE,
    **options: Unpack[Options],
) -> Tensor:
    return full_like(input, 1, dtype=dtype, memory_format=memory_format, **options)


def new_zeros(
    self: Tensor,
    *sizes: Dims,
    size: Sequence[int] | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return zeros(*sizes, size=size, dtype=dtype or self.dtype, **options)


new_empty = new_zeros


def new_ones(
    self: Tensor,
    *sizes: Dims,
    size: Sequence[int] | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return ones(*sizes, size=size, dtype=dtype or self.dtype, **options)


def new_full(
    self: Tensor,
    size: Sequence[int],
    fill_value: Operand,
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return full(size, fill_value, dtype=dtype or self.dtype, **options)


def fill_(self: Tensor, value: Operand) -> Tensor:
    if isinstance(value, _C.TensorBase):
        require_ndim("fill_", 0, value)
    target = self
    if 0 in self._strides and self.numel() > 0:
        # Repeats of an element all get the same value, so an expanded tensor may be filled.
        for dim, stride in enumerate(self._strides):
            if stride == 0:
                target = target.narrow(dim, 0, 1)
        _C.stands_for(target, self)
    _ops.copy_(target, value)
    return self


def fill(input: Tensor, value: Operand) -> Tensor:
    return fill_(input.clone(), value)


def zero_(self: Tensor) -> Tensor:
    return fill_(self, 0)


def new_empty_strided(
    self: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return empty_strided(size, stride, dtype=dtype or self.dtype, **options)


def _cosine_window(*coefficients: float) -> Callable[..., Tensor]:
    def window(
        window_length: int,
        periodic: bool = True,
        *,
        dtype: _C.dtype | None = None,
        **options: Unpack[Options],
    ) -> Tensor:
        if window_length <= 1:
            return ones(window_length, dtype=dtype, **options)
        angles = _ops.arange(
            window_length, 0, math.tau / (window_length - (not periodic)), _C.float64
        )
        total = _ops.add_n([(angles * k).cos() * c for k, c in enumerate(coefficients)])
        return finish(cast(total, dtype or _types.defaults.dtype), options)

    return window


hann_window, hamming_window = _cosine_window(0.5, -0.5), _cosine_window(0.54, -0.46)
blackman_window = _cosine_window(0.42, -0.5, 0.08)


def arange(
    start: Operand | None = None,
    end: Operand | None = None,
    step: Operand = 1,
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    if end is None:
        start, end = 0, start
    if end is None:
        raise TypeError("arange: the end is missing")
    first, last, step = _number(0 if start is None else start), _number(end), _number(step)
    if not (math.isfinite(first) and math.isfinite(last)) or not step or math.isnan(step):
        raise RuntimeError(f"arange: cannot count from {first} to {last} in steps of {step}")
    if last != first and (last > first) != (step > 0):
        raise RuntimeError(f"arange: steps of {step} lead away from {last}, starting at {first}")
    natural = _dtype_of(first, last, step, 0)
    span = last - first
    count = math.ceil(span / step) if natural.is_floating_point else -int(-span // step)
    return finish(_ops.arange(count, first, step, dtype or natural), options)


def linspace(
    start: Operand,
    end: Operand,
    steps: int,
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    if steps < 0:
        raise RuntimeError(f"linspace: the number of steps must not be negative, got {steps}")
    weights = _ops.arange(steps, 0, 1, _C.float64) / max(steps - 1, 1)
    points = _ops.lerp(start, end, weights).detach()
    return finish(_ops.cast(points, dtype or _types.defaults.dtype), options)


def logspace(
    start: Operand,
    end: Operand,
    steps: int,
    base: float = 10.0,
    *,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    powers = _ops.pow(base, linspace(start, end, steps, dtype=_C.float64))
    return finish(cast(powers, dtype or _types.defaults.dtype), options)


def eye(
    n: int, m: int | None = None, *, dtype: _C.dtype | None = None, **options: Unpack[Options]
) -> Tensor:
    matrix = zeros(n, n if m is None else m, dtype=dtype)
    matrix.diagonal().fill_(1)
    return finish(matrix, options)


def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: _C.dtype = _C.int64, **options: Unpack[Options]
) -> Tensor:
    count = sum(min(max(i + offset + 1, 0), col) for i in range(row))
    found = _ops.nonzero(ones(row, col, dtype=_C.bool).tril(offset), count)
    return finish(cast(found.T.contiguous(), dtype), options)


def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: _C.dtype = _C.int64, **options: Unpack[Options]
) -> Tensor:
    count = sum(min(max(col - i - offset, 0), col) for i in range(row))
    found = _ops.nonzero(ones(row, col, dtype=_C.bool).triu(offset), count)
    return finish(cast(found.T.contiguous(), dtype), options)
