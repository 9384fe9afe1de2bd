"""Ways to give parameters their first values. All work in place and outside autograd."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec

import wherry
from wherry import _C
from wherry._tensor import Tensor
from wherry.autograd import no_grad

_P = ParamSpec("_P")
_CHUNK = 1 << 20  # Elements written at a time.
_skipping = contextvars.ContextVar("skipping", default=False)
_UNIT_GAIN = ("linear", "sigmoid", "conv1d", "conv2d", "conv3d")


@contextlib.contextmanager
def skipped() -> Iterator[None]:
    """Makes every function here do nothing, so that new layers hold zeros that take no memory.

    It is for models whose weights are about to be loaded.
    """
    token = _skipping.set(True)
    try:
        yield
    finally:
        _skipping.reset(token)


def _initializer(
    fill: Callable[Concatenate[Tensor, _P], object],
) -> Callable[Concatenate[Tensor, _P], Tensor]:
    @functools.wraps(fill)
    def initialize(tensor: Tensor, *args: _P.args, **kwargs: _P.kwargs) -> Tensor:
        if not _skipping.get() and tensor.numel():
            with no_grad():
                fill(tensor, *args, **kwargs)
        return tensor

    return initialize  # type: ignore[return-value]


def _chunks(tensor: Tensor) -> list[Tensor]:
    """Rows in pieces, so that a tensor on disk is never in memory whole.

    Resident tensors are cut alike, so a seed gives the same model wherever it lives.
    """
    if tensor.numel() <= _CHUNK:
        return [tensor]
    return list(tensor.split(max(1, _CHUNK * tensor.shape[0] // tensor.numel())))


@_initializer
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: _C.Generator | None = None
) -> None:
    for chunk in _chunks(tensor):
        chunk.uniform_(a, b, generator=generator)


@_initializer
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: _C.Generator | None = None
) -> None:
    for chunk in _chunks(tensor):
        chunk.normal_(mean, std, generator=generator)


@_initializer
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: _C.Generator | None = None,
) -> None:
    """Draws from the part of a normal distribution that lies in [a, b]."""
    scale = std * math.sqrt(2)
    # The inverse is infinite at -1 and 1, and clamping that would leave rare, huge outliers.
    edge = 1 - 2**-24
    low, high = (min(max(math.erf((bound - mean) / scale), -edge), edge) for bound in (a, b))
    for chunk in _chunks(tensor):
        noise = _C.zeros(chunk.shape, _C.promote_types(chunk.dtype, _C.float32))
        noise.uniform_(low, high, generator=generator)
        chunk.copy_(noise.erfinv_().mul_(scale).add_(mean).clamp_(a, b))


@_initializer
def constant_(tensor: Tensor, val: float) -> None:
    for chunk in _chunks(tensor):
        chunk.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1.0)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0.0)


@_initializer
def eye_(tensor: Tensor) -> None:
    if tensor.ndim != 2:
        raise ValueError(f"eye_ takes a matrix, not {tensor.ndim} dimensions")
    zeros_(tensor).diagonal().fill_(1)


@_initializer
def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """Makes a convolution copy its input, for as many channels as it can."""
    if tensor.ndim not in (3, 4, 5):
        raise ValueError(f"dirac_ takes 3, 4 or 5 dimensions, not {tensor.ndim}")
    if tensor.shape[0] % groups:
        raise ValueError("dim 0 must be divisible by groups")
    centres = zeros_(tensor)[(..., *(size // 2 for size in tensor.shape[2:]))]
    for block in centres.chunk(groups):
        block.diagonal().fill_(1)


@_initializer
def orthogonal_(tensor: Tensor, gain: float = 1, generator: _C.Generator | None = None) -> None:
    """Makes the rows orthonormal, or the columns if they are fewer. Later dimensions are joined."""
    if tensor.ndim < 2:
        raise ValueError("Only tensors with 2 or more dimensions are supported")
    rows = tensor.shape[0]
    columns = tensor.numel() // rows
    basis = _C.zeros(sorted((rows, columns)), _C.float64).normal_(generator=generator)
    for i in range(basis.shape[0]):
        vector, done = basis[i], basis[:i]
        # A second projection removes what rounding left of the first.
        for _ in range(2 if i else 0):
            vector.sub_(wherry.matmul(wherry.matmul(done, vector), done))
        vector.div_(vector.norm())
    tensor.copy_((basis if rows <= columns else basis.t()).reshape(tensor.shape) * gain)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity.replace("_transpose", "") in _UNIT_GAIN:
        return 1
    slope = 0.01 if param is None else param
    gains = {
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + slope**2)),
        "selu": 3 / 4,
    }
    if nonlinearity not in gains:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    return gains[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError("Fan in and fan out need a tensor of at least 2 dimensions")
    window = math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor)))
    if mode.lower() not in fans:
        raise ValueError(f"Mode {mode} not supported, please use one of {list(fans)}")
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode.lower()])


@_initializer
def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: _C.Generator | None = None
) -> None:
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    uniform_(tensor, -bound, bound, generator)


@_initializer
def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, generator: _C.Generator | None = None
) -> None:
    normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


@_initializer
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _C.Generator | None = None,
) -> None:
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    uniform_(tensor, -bound, bound, generator)


@_initializer
def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _C.Generator | None = None,
) -> None:
    normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


# The names that PyTorch has deprecated.
constant, normal, orthogonal, uniform = constant_, normal_, orthogonal_, uniform_
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_
