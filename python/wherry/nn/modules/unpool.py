"""The partial inverse of max pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from wherry._tensor import Tensor
from wherry.nn.functional._spatial import Sizes
from wherry.nn.functional.unpool import _max_unpool
from wherry.nn.modules._layer import Layer


class _MaxUnpool(Layer):
    _axes: ClassVar[int]
    _shown = ("kernel_size", "stride", "padding")

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        geometry = (self.kernel_size, self.stride, self.padding)
        return _max_unpool(self._axes, input, indices, *geometry, output_size)


class MaxUnpool1d(_MaxUnpool):
    _axes = 1


class MaxUnpool2d(_MaxUnpool):
    _axes = 2


class MaxUnpool3d(_MaxUnpool):
    _axes = 3
