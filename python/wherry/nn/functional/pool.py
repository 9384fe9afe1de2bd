"""Pooling. The 16-bit floats are computed in float32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from wherry import _ops, amp
from wherry._tensor import Tensor
from wherry.nn.functional._spatial import Sizes, is_batched, per_axis

OutputSize = int | Sequence[int | None] | None
_P = ParamSpec("_P")
_Result = TypeVar("_Result")
# What `_ops.avg_pool` divides a window's sum by.
_BY_INPUTS, _BY_INPUTS_AND_PADDING, _BY_ONE = range(3)


def _windows(
    input: Tensor,
    axes: int,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[tuple[int, ...], ...]:
    """The output's size, and the kernel, stride, padding and dilation of each dimension."""
    is_batched("pooling", input, axes)
    kernel = per_axis(kernel_size, axes, "kernel_size")
    stride = kernel if stride in (None, (), []) else per_axis(stride, axes, "stride")
    padding, dilation = per_axis(padding, axes, "padding"), per_axis(dilation, axes, "dilation")
    if min(*kernel, *stride, *dilation) < 1:
        raise RuntimeError("pooling: kernel_size, stride and dilation must be positive")
    size = []
    for length, k, step, margin, spacing in zip(
        input.shape[-axes:], kernel, stride, padding, dilation
    ):
        if not 0 <= margin <= k // 2:
            raise RuntimeError(f"pooling: padding {margin} must be at most half of the kernel {k}")
        room = length + 2 * margin - spacing * (k - 1) - 1
        last = (room + (step - 1 if ceil_mode else 0)) // step
        # A window that ceil_mode adds must start inside the input.
        size.append(last if ceil_mode and last * step >= length + margin else last + 1)
    if min(size) < 1:
        raise RuntimeError(f"pooling: the input {list(input.shape)} is smaller than the window")
    return tuple(size), kernel, stride, padding, dilation


def _adaptive_size(input: Tensor, axes: int, output_size: OutputSize) -> tuple[int, ...]:
    is_batched("adaptive pooling", input, axes)
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * axes
    if len(sizes) != axes:
        raise RuntimeError(f"output_size must be one number or {axes}, but is {list(sizes)}")
    return tuple(old if new is None else new for old, new in zip(input.shape[-axes:], sizes))


def _maxima(input: Tensor, windows: Sequence[Sequence[int]], return_indices: bool) -> Any:
    size, kernel, stride, padding, dilation = windows
    values, indices = _ops.max_pool(
        amp.widen(input), size, kernel, stride, padding, dilation, return_indices
    )
    return (values.to(input.dtype), indices) if return_indices else values.to(input.dtype)


def max_pool(
    axes: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window, and with `return_indices` its place in its plane."""
    windows = _windows(input, axes, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(input, windows, return_indices)


def adaptive_max_pool(
    axes: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Max pooling with windows that give `output_size`."""
    return _maxima(
        input, (_adaptive_size(input, axes, output_size), (), (), (), ()), return_indices
    )


def avg_pool(
    axes: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    if divisor_override == 0:
        raise RuntimeError("avg_pool: divisor_override must not be zero")
    size, kernel, stride, padding, _ = _windows(
        input, axes, kernel_size, stride, padding, 1, ceil_mode
    )
    divisor = _BY_INPUTS_AND_PADDING if count_include_pad else _BY_INPUTS
    result = amp.widen(input)
    for dim, n, k, step, margin in zip(range(-axes, 0), size, kernel, stride, padding):
        result = _ops.avg_pool(
            result, dim, n, k, step, margin, _BY_ONE if divisor_override else divisor
        )
    return (result / divisor_override if divisor_override else result).to(input.dtype)


def adaptive_avg_pool(axes: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """Average pooling with windows that give `output_size`."""
    size = _adaptive_size(input, axes, output_size)
    if all(length == 1 for length in size):
        return _ops.mean(input, tuple(range(-axes, 0)), True)
    result = amp.widen(input)
    for dim, length in zip(range(-axes, 0), size):
        result = _ops.avg_pool(result, dim, length, 0, 0, 0, _BY_INPUTS)
    return result.to(input.dtype)


def _in_each_rank(
    function: Callable[Concatenate[int, _P], _Result],
) -> list[Callable[_P, _Result]]:
    """`function` for 1, 2 and 3 spatial dimensions."""

    def bind(axes: int) -> Callable[_P, _Result]:
        def pool(*args: _P.args, **kwargs: _P.kwargs) -> _Result:
            return function(axes, *args, **kwargs)

        pool.__name__ = pool.__qualname__ = f"{function.__name__}{axes}d"
        pool.__doc__ = function.__doc__
        return pool

    return [bind(axes) for axes in (1, 2, 3)]


max_pool1d, max_pool2d, max_pool3d = _in_each_rank(max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = _in_each_rank(avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _in_each_rank(adaptive_max_pool)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _in_each_rank(adaptive_avg_pool)
