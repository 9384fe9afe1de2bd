"""Activations and dropout."""

from __future__ import annotations

import wherry
from wherry import _C, _ops
from wherry._tensor import Tensor

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _result(input: Tensor, value: Tensor, inplace: bool) -> Tensor:
    return input.copy_(value) if inplace else value


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.relu_(input) if inplace else _ops.relu(input)


def relu_(input: Tensor) -> Tensor:
    return _ops.relu_(input)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is greater than max_val {max_val}")
    return (_ops.hardtanh_ if inplace else _ops.hardtanh)(input, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0.0, 6.0, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return (_ops.leaky_relu_ if inplace else _ops.leaky_relu)(input, negative_slope)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    return _ops.leaky_relu_(input, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return (_ops.elu_ if inplace else _ops.elu)(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return (_ops.elu_ if inplace else _ops.elu)(input, _SELU_ALPHA, _SELU_SCALE)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    if alpha == 0:
        raise RuntimeError("celu: alpha cannot be 0")
    return (_ops.elu_ if inplace else _ops.elu)(input, alpha, 1.0, 1 / alpha)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return _ops.gelu_tanh(input) if approximate == "tanh" else _ops.gelu(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.silu_(input) if inplace else _ops.silu(input)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up` in one pass, which keeps one tensor fewer for backward."""
    return _ops.swiglu(gate, up)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.mish_(input) if inplace else _ops.mish(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.hardswish_(input) if inplace else _ops.hardswish(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.hardsigmoid_(input) if inplace else _ops.hardsigmoid(input)


def sigmoid(input: Tensor) -> Tensor:
    return _ops.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    return _ops.tanh(input)


def logsigmoid(input: Tensor) -> Tensor:
    return _ops.log_sigmoid(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return _ops.softplus(input, beta, threshold)


def softsign(input: Tensor) -> Tensor:
    return input / (input.abs() + 1)


def tanhshrink(input: Tensor) -> Tensor:
    return input - input.tanh()


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return input.masked_fill(input.abs() <= lambd, 0)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    if lambd < 0:
        raise RuntimeError(f"softshrink: lambd must not be negative, but is {lambd}")
    return input - input.clamp(-lambd, lambd)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    return _result(input, input.masked_fill(input <= threshold, value), inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"prelu: the weight is {list(weight.shape)} for {channels} channels")
    slopes = weight.reshape((-1,) + (1,) * (input.ndim - 2) if input.ndim else ())
    return _ops.where(input > 0, input, input * slopes)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    if input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim} must be even, but is {input.size(dim)}")
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


def _softmax_arguments(
    input: Tensor, dim: int | None, dtype: _C.dtype | None
) -> tuple[Tensor, int]:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
    return (input if dtype is None else input.to(dtype)), dim


def softmax(input: Tensor, dim: int | None = None, *, dtype: _C.dtype | None = None) -> Tensor:
    return _ops.softmax(*_softmax_arguments(input, dim, dtype))


def softmin(input: Tensor, dim: int | None = None, *, dtype: _C.dtype | None = None) -> Tensor:
    return softmax(-input, dim, dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: _C.dtype | None = None) -> Tensor:
    return _ops.log_softmax(*_softmax_arguments(input, dim, dtype))


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A sample of the categorical distribution, smooth or with a smooth gradient."""
    uniform = wherry.rand(logits.shape).clamp_(min=1e-20)
    soft = softmax((logits - uniform.log_().neg_().log_().to(logits.dtype)) / tau, dim)
    if not hard:
        return soft
    return wherry.zeros_like(soft).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0) + (
        soft - soft.detach()
    )


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    check_probability(p)
    if not training or p == 0:
        return input
    return _ops.dropout_(input, p) if inplace else _ops.dropout(input, p)


def _drop_channels(input: Tensor, leading: int, p: float, training: bool, inplace: bool) -> Tensor:
    check_probability(p)
    if not training or p == 0:
        return input
    shape = (*input.shape[:leading], *(1,) * (input.ndim - leading))
    mask = _ops.dropout(_ops.full(shape, 1, input.dtype), p)
    return input.mul_(mask) if inplace else input * mask


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: expected 2 or 3 dimensions, but got {input.ndim}")
    return _drop_channels(input, input.ndim - 1, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"dropout2d: expected at least 2 dimensions, but got {input.ndim}")
    return _drop_channels(input, 2, p, training, inplace)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    return _drop_channels(input, 2 if input.ndim == 5 else 1, p, training, inplace)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout that keeps the mean and variance of SELU's outputs."""
    return _alpha_dropout(input, input.shape, p, training, inplace)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    return _alpha_dropout(input, input.shape[:2] + (1,) * (input.ndim - 2), p, training, inplace)


def _alpha_dropout(
    input: Tensor, draws: tuple[int, ...], p: float, training: bool, inplace: bool
) -> Tensor:
    check_probability(p)
    if not training or p == 0:
        return input
    floor = -_SELU_ALPHA * _SELU_SCALE
    scale = 0.0 if p == 1 else ((floor**2 * p + 1) * (1 - p)) ** -0.5
    dropped = input.masked_fill(wherry.rand(draws) < p, floor)
    return _result(input, (dropped - floor * p) * scale, inplace)


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    if lower > upper:
        raise RuntimeError(f"rrelu: lower {lower} is greater than upper {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    slopes = wherry.empty_like(input).uniform_(lower, upper).masked_fill_(input > 0, 1)
    return input.mul_(slopes) if inplace else input * slopes
