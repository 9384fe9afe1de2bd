"""Putting the results of max pooling back where they came from."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from wherry._tensor import Tensor
from wherry.nn.functional._spatial import Sizes, is_batched, per_axis


def _max_unpool(
    axes: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    name = f"max_unpool{axes}d"
    is_batched(name, input, axes)
    if indices.shape != input.shape:
        raise RuntimeError(f"{name}: indices {list(indices.shape)}, but input {list(input.shape)}")
    kernels = per_axis(kernel_size, axes, "kernel_size")
    strides = per_axis(stride or kernel_size, axes, "stride")
    geometry = zip(input.shape[-axes:], kernels, strides, per_axis(padding, axes, "padding"))
    usual = [(count - 1) * step + kernel - 2 * pad for count, kernel, step, pad in geometry]
    sizes = usual if output_size is None else list(output_size[-axes:])
    if len(sizes) != axes or any(abs(a - b) >= step for a, b, step in zip(sizes, usual, strides)):
        raise ValueError(f"{name}: output_size {sizes} must be within a stride of {usual}")
    empty = input.new_zeros((*input.shape[:-axes], math.prod(sizes)))
    return empty.scatter(-1, indices.flatten(-axes), input.flatten(-axes)).unflatten(-1, sizes)


max_unpool1d, max_unpool2d, max_unpool3d = (functools.partial(_max_unpool, n) for n in (1, 2, 3))
