"""Layers that change an image's size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn.functional._spatial import Sizes, per_axis
from wherry.nn.modules._layer import Layer
from wherry.nn.modules.activation import Applied

Factors = float | Sequence[float] | None


class Upsample(Applied):
    _function = F.interpolate
    _shown = ("size", "scale_factor", "mode", "align_corners", "recompute_scale_factor")

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Factors = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self._store(size, scale_factor, mode, align_corners, recompute_scale_factor)


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: Sizes | None = None, scale_factor: Factors = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: Sizes | None = None, scale_factor: Factors = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


class PixelShuffle(Applied):
    _function, _shown = F.pixel_shuffle, ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        self._store(upscale_factor)


class PixelUnshuffle(Applied):
    _function, _shown = F.pixel_unshuffle, ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        self._store(downscale_factor)


class Unfold(Applied):
    _function, _shown = F.unfold, ("kernel_size", "dilation", "padding", "stride")

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        self._store(kernel_size, dilation, padding, stride)


class Fold(Applied):
    _function, _shown = F.fold, ("output_size", "kernel_size", "dilation", "padding", "stride")

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        self._store(output_size, kernel_size, dilation, padding, stride)


class _PadNd(Layer):
    _shown = ("padding",)
    _mode: ClassVar[str] = "constant"
    _axes: ClassVar[int]
    value = 0.0

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_axis(padding, 2 * self._axes, "padding")

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_PadNd):
    _axes = 1


class ConstantPad1d(_ConstantPadNd):
    _axes = 1


class ZeroPad2d(_PadNd):
    _axes = 2


class ConstantPad2d(_ConstantPadNd):
    _axes = 2


class ZeroPad3d(_PadNd):
    _axes = 3


class ConstantPad3d(_ConstantPadNd):
    _axes = 3


class ReflectionPad1d(_PadNd):
    _mode, _axes = "reflect", 1


class ReflectionPad2d(_PadNd):
    _mode, _axes = "reflect", 2


class ReflectionPad3d(_PadNd):
    _mode, _axes = "reflect", 3


class ReplicationPad1d(_PadNd):
    _mode, _axes = "replicate", 1


class ReplicationPad2d(_PadNd):
    _mode, _axes = "replicate", 2


class ReplicationPad3d(_PadNd):
    _mode, _axes = "replicate", 3


class CircularPad1d(_PadNd):
    _mode, _axes = "circular", 1


class CircularPad2d(_PadNd):
    _mode, _axes = "circular", 2


class CircularPad3d(_PadNd):
    _mode, _axes = "circular", 3


class ChannelShuffle(Applied):
    _function = F.channel_shuffle
    _shown = ("groups",)

    def __init__(self, groups: int) -> None:
        self._store(groups)
