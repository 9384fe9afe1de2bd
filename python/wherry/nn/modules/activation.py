"""Activations and dropout as layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn import init
from wherry.nn.functional.activation import check_probability
from wherry.nn.modules._layer import DType, Layer
from wherry.nn.parameter import Parameter


class Applied(Layer):
    """Calls `_function` on its input and then the attributes named in `_shown`."""

    _function: ClassVar[Callable[..., Tensor]]

    def _store(self, *values: object) -> None:
        Layer.__init__(self)
        for name, value in zip(self._shown, values, strict=True):
            setattr(self, name, value)

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, *[getattr(self, name) for name in self._shown])


class _MayBeInPlace(Applied):
    _shown = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        self._store(inplace)

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class ReLU(_MayBeInPlace):
    _function = F.relu


class ReLU6(_MayBeInPlace):
    _function = F.relu6


class SELU(_MayBeInPlace):
    _function = F.selu


class SiLU(_MayBeInPlace):
    _function = F.silu


class Mish(_MayBeInPlace):
    _function = F.mish


class Hardswish(_MayBeInPlace):
    _function = F.hardswish


class Hardsigmoid(_MayBeInPlace):
    _function = F.hardsigmoid


class Sigmoid(Applied):
    _function = F.sigmoid


class Tanh(Applied):
    _function = F.tanh


class LogSigmoid(Applied):
    _function = F.logsigmoid


class Softsign(Applied):
    _function = F.softsign


class Tanhshrink(Applied):
    _function = F.tanhshrink


class GELU(Applied):
    _function, _shown = F.gelu, ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        self._store(approximate)


class LeakyReLU(Applied):
    _function, _shown = F.leaky_relu, ("negative_slope", "inplace")

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._store(negative_slope, inplace)


class _Exponential(Applied):
    _shown = ("alpha", "inplace")

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._store(alpha, inplace)


class ELU(_Exponential):
    _function = F.elu


class CELU(_Exponential):
    _function = F.celu


class Hardtanh(Applied):
    _function, _shown = F.hardtanh, ("min_val", "max_val", "inplace")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self._store(min_val, max_val, inplace)


class Threshold(Applied):
    _function, _shown = F.threshold, ("threshold", "value", "inplace")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        self._store(threshold, value, inplace)


class Softplus(Applied):
    _function, _shown = F.softplus, ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self._store(beta, threshold)


class _Shrink(Applied):
    _shown = ("lambd",)

    def __init__(self, lambd: float = 0.5) -> None:
        self._store(lambd)


class Hardshrink(_Shrink):
    _function = F.hardshrink


class Softshrink(_Shrink):
    _function = F.softshrink


class GLU(Applied):
    _function, _shown = F.glu, ("dim",)

    def __init__(self, dim: int = -1) -> None:
        self._store(dim)


class _AlongDim(Applied):
    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        self._store(dim)


class Softmax(_AlongDim):
    _function = F.softmax


class Softmin(_AlongDim):
    _function = F.softmin


class LogSoftmax(_AlongDim):
    _function = F.log_softmax


class PReLU(Layer):
    weight: Parameter
    _shown = ("num_parameters",)

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: DType = None
    ) -> None:
        super().__init__()
        self.num_parameters = num_parameters
        self.init = init
        self._new_parameter("weight", (num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


class _DropoutNd(Applied):
    _shown = ("p", "inplace")

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability(p)
        self._store(p, inplace)

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.p, self.training, self.inplace)


class Dropout(_DropoutNd):
    _function = F.dropout


class Dropout1d(_DropoutNd):
    _function = F.dropout1d


class Dropout2d(_DropoutNd):
    _function = F.dropout2d


class Dropout3d(_DropoutNd):
    _function = F.dropout3d


class AlphaDropout(_DropoutNd):
    _function = F.alpha_dropout


class FeatureAlphaDropout(AlphaDropout):
    _function = F.feature_alpha_dropout


class RReLU(Applied):
    _shown = ("lower", "upper", "inplace")

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        self._store(lower, upper, inplace)

    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class Softmax2d(Layer):
    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, -3)
