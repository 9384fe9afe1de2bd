"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn.functional._spatial import Sizes, per_axis
from wherry.nn.functional.conv import same_padding
from wherry.nn.modules._layer import DType, Layer
from wherry.nn.modules.linear import init_by_fan_in
from wherry.nn.parameter import Parameter

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Layer):
    weight: Parameter
    bias: Parameter | None
    transposed: ClassVar[bool] = False
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"in_channels ({in_channels}) and out_channels ({out_channels}) "
                f"must be divisible by groups ({groups}), a positive integer"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}")
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"Invalid padding string {padding!r}, should be 'same' or 'valid'")
        axes = self._axes
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis(kernel_size, axes, "kernel_size")
        self.stride = per_axis(stride, axes, "stride")
        self.padding = padding if isinstance(padding, str) else per_axis(padding, axes, "padding")
        self.dilation = per_axis(dilation, axes, "dilation")
        self.output_padding = (0,) * axes
        self.groups = groups
        self.padding_mode = padding_mode
        if padding == "same" and self.stride != (1,) * axes:
            raise ValueError("padding='same' is not supported for strided convolutions")
        first, second = (in_channels, out_channels)[:: 1 if self.transposed else -1]
        self._new_parameter("weight", (first, second // groups, *self.kernel_size), device, dtype)
        self._new_parameter("bias", (out_channels,), device, dtype, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init_by_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._axes, (1,) * self._axes
        usual = {"kernel_size": None, "stride": None, "padding": zeros, "dilation": ones}
        usual |= {"output_padding": zeros}
        parts = [f"{self.in_channels}, {self.out_channels}"]
        for name, value in (*usual.items(), ("groups", 1), ("padding_mode", "zeros")):
            if getattr(self, name) != value:
                parts.append(f"{name}={getattr(self, name)}")
        return ", ".join(parts + ["bias=False"] * (self.bias is None))


class _Conv(_ConvNd):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            if isinstance(self.padding, str):
                sides = same_padding(self.kernel_size, self.dilation)
            else:
                sides = [(margin, margin) for margin in self.padding]
            input = F.pad(input, [n for pair in sides[::-1] for n in pair], self.padding_mode)
            padding = 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._axes - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    _axes = 1


class Conv2d(_Conv):
    _axes = 2


class Conv3d(_Conv):
    _axes = 3


class _ConvTransposeNd(_ConvNd):
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(f"{type(self).__name__} pads only with a given number of zeros")
        geometry = kernel_size, stride, padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, bias, "zeros", device, dtype)
        self.output_padding = per_axis(output_padding, self._axes, "output_padding")

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        axes = self._axes
        if len(output_size) not in (axes, input.ndim):
            raise ValueError(f"output_size must have {axes} or {input.ndim} elements")
        extra = []
        for i in range(-axes, 0):
            reach = self.dilation[i] * (self.kernel_size[i] - 1) + 1
            smallest = (input.shape[i] - 1) * self.stride[i] - 2 * self.padding[i] + reach
            extra.append(output_size[i] - smallest)
            if not 0 <= extra[-1] < self.stride[i]:
                raise ValueError(
                    f"requested an output size of {output_size[i]}, but valid sizes "
                    f"range from {smallest} to {smallest + self.stride[i] - 1}"
                )
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = (
            self.output_padding if output_size is None else self._padding_for(input, output_size)
        )
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._axes - 1]
        geometry = self.stride, self.padding, extra, self.groups, self.dilation
        return convolve(input, self.weight, self.bias, *geometry)


class ConvTranspose1d(_ConvTransposeNd):
    _axes = 1


class ConvTranspose2d(_ConvTransposeNd):
    _axes = 2


class ConvTranspose3d(_ConvTransposeNd):
    _axes = 3
