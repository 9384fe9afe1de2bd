"""Pooling layers."""

from __future__ import annotations

from wherry.nn import functional as F
from wherry.nn.functional._spatial import Sizes
from wherry.nn.functional.pool import OutputSize
from wherry.nn.modules.activation import Applied


class _MaxPoolNd(Applied):
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode", "return_indices")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        stride = kernel_size if stride is None else stride
        self._store(kernel_size, stride, padding, dilation, ceil_mode, return_indices)


class _AvgPoolNd(Applied):
    _shown = (
        "kernel_size",
        "stride",
        "padding",
        "ceil_mode",
        "count_include_pad",
        "divisor_override",
    )

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        self._store(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


class _AdaptiveMaxPoolNd(Applied):
    _shown = ("output_size", "return_indices")

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        self._store(output_size, return_indices)


class _AdaptiveAvgPoolNd(Applied):
    _shown = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        self._store(output_size)


class MaxPool1d(_MaxPoolNd):
    _function = F.max_pool1d


class MaxPool2d(_MaxPoolNd):
    _function = F.max_pool2d


class MaxPool3d(_MaxPoolNd):
    _function = F.max_pool3d


class AvgPool1d(_AvgPoolNd):
    _function = F.avg_pool1d


class AvgPool2d(_AvgPoolNd):
    _function = F.avg_pool2d


class AvgPool3d(_AvgPoolNd):
    _function = F.avg_pool3d


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    _function = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    _function = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    _function = F.adaptive_max_pool3d


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    _function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    _function = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    _function = F.adaptive_avg_pool3d
