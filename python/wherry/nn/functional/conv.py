"""Convolutions. The 16-bit floats are computed in float32."""

from __future__ import annotations

from typing import Protocol

from wherry import _ops, amp
from wherry._tensor import Tensor
from wherry.nn.functional._spatial import Sizes, is_batched, per_axis
from wherry.nn.functional.resize import pad


def same_padding(kernel: tuple[int, ...], dilation: tuple[int, ...]) -> list[tuple[int, int]]:
    """The padding before and after each dimension that keeps its size."""
    totals = (spacing * (size - 1) for size, spacing in zip(kernel, dilation))
    return [(total // 2, total - total // 2) for total in totals]


def _operand(name: str, input: Tensor, weight: Tensor, axes: int) -> Tensor:
    if weight.ndim != axes + 2:
        raise RuntimeError(
            f"{name}: the weight must have {axes + 2} dimensions: {list(weight.shape)}"
        )
    if weight.dtype is not input.dtype and amp.state.dtype is None:
        raise RuntimeError(
            f"{name}: the input's dtype is {input.dtype}, but the weight's is {weight.dtype}"
        )
    return amp.widen(input if is_batched(name, input, axes) else input.unsqueeze(0))


def _like(input: Tensor, result: Tensor) -> Tensor:
    return (result if result.ndim == input.ndim else result.squeeze(0)).to(input.dtype)


class _Convolution(Protocol):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor: ...


class _TransposedConvolution(Protocol):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor: ...


def _convolution(axes: int) -> _Convolution:
    name = f"conv{axes}d"

    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Cross-correlates [batch, channels, ...] with [outputs, channels / groups, ...]."""
        x = _operand(name, input, weight, axes)
        stride, dilation = per_axis(stride, axes, "stride"), per_axis(dilation, axes, "dilation")
        if padding == "same":
            if any(step != 1 for step in stride):
                raise RuntimeError("padding='same' is not supported for strided convolutions")
            sides = same_padding(weight.shape[2:], dilation)
            padding = [before for before, _ in sides]
            if any(before != after for before, after in sides):
                x = pad(x, [n for before, after in sides[::-1] for n in (0, after - before)])
        elif isinstance(padding, str):
            if padding != "valid":
                raise RuntimeError(f"{name}: invalid padding string {padding!r}")
            padding = 0
        geometry = stride, per_axis(padding, axes, "padding"), dilation, groups
        return _like(input, _ops.convolution(x, amp.widen(weight), amp.widen(bias), *geometry))

    convolve.__name__ = convolve.__qualname__ = name
    return convolve


def _transposed_convolution(axes: int) -> _TransposedConvolution:
    name = f"conv_transpose{axes}d"

    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The transpose of a convolution. The weight is [channels, outputs / groups, ...]."""
        x = _operand(name, input, weight, axes)
        stride, dilation = per_axis(stride, axes, "stride"), per_axis(dilation, axes, "dilation")
        padding = per_axis(padding, axes, "padding")
        extra = per_axis(output_padding, axes, "output_padding")
        if not all(0 <= n < max(s, d) and s > 0 for n, s, d in zip(extra, stride, dilation)):
            raise RuntimeError(
                f"{name}: output_padding {list(extra)} must be smaller than either "
                f"the stride {list(stride)} or the dilation {list(dilation)}"
            )
        size = [
            (x.shape[2 + i] - 1) * stride[i]
            + dilation[i] * (weight.shape[2 + i] - 1)
            + (1 + extra[i] - 2 * padding[i])
            for i in range(axes)
        ]
        # Whole strides of output padding are what further inputs of zero would give.
        zeros = [n // step for n, step in zip(extra, stride)]
        if any(zeros):
            x = pad(x, [n for count in zeros[::-1] for n in (0, count)])
        geometry = size, stride, padding, dilation, groups
        result = _ops.conv_transpose(x, amp.widen(weight), *geometry)
        if bias is not None:
            if bias.shape != result.shape[1:2] or amp.widen(bias).dtype != result.dtype:
                raise RuntimeError(
                    f"{name}: the bias must be {result.shape[1]} values of {input.dtype}, "
                    f"but is {list(bias.shape)} of {bias.dtype}"
                )
            result += bias.view(-1, *(1,) * axes)
        return _like(input, result)

    convolve.__name__ = convolve.__qualname__ = name
    return convolve


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed_convolution, (1, 2, 3))
