"""Normalizations."""

from __future__ import annotations

import math
from collections.abc import Sequence

import wherry
from wherry import _ops, amp
from wherry._tensor import Tensor, recompute


def _rows(
    name: str, input: Tensor, shape: Sequence[int], *affine: Tensor | None
) -> tuple[Tensor, list[Tensor | None]]:
    """Joins the normalized dimensions into one."""
    shape = tuple(shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"{name}: normalized_shape is {list(shape)}, "
            f"so the input must end in it, but is {list(input.shape)}"
        )
    if len(shape) == 1:
        return input, list(affine)
    if any(tensor is not None and tensor.shape != shape for tensor in affine):
        raise RuntimeError(f"{name}: the weight and bias must have the shape {list(shape)}")
    return input.flatten(-len(shape)), [None if t is None else t.flatten() for t in affine]


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    rows, (weight, bias) = _rows("layer_norm", input, normalized_shape, weight, bias)
    result = _ops.layer_norm(rows, weight, bias, eps)[0]
    return result if rows is input else result.view(input.shape)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    rows, (weight,) = _rows("rms_norm", input, normalized_shape, weight)
    if eps is None:
        eps = wherry.finfo(wherry.promote_types(input.dtype, wherry.float32)).eps
    result = _ops.rms_norm(rows, weight, eps)[0]
    return result if rows is input else result.view(input.shape)


def _channels(name: str, input: Tensor, *per_channel: Tensor | None) -> int:
    if input.ndim < 2:
        raise ValueError(f"{name}: expected [batch, channels, ...], but got {list(input.shape)}")
    channels = input.shape[1]
    for tensor in per_channel:
        if tensor is not None and tensor.shape != (channels,):
            raise RuntimeError(
                f"{name}: the input has {channels} channels, "
                f"but a weight, bias or statistic is {list(tensor.shape)}"
            )
    return channels


def _scale_channels(x: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    shape = (x.shape[1],) + (1,) * (x.ndim - 2)
    if scale is None:
        return x if shift is None else x + shift.view(shape)
    if shift is None:
        return x * scale.view(shape)
    return _ops.addcmul(shift.view(shape), x, scale.view(shape))


def _with_known_statistics(
    input: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if mean is None or variance is None:
        raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
    scale = (amp.widen(variance.detach()) + eps).rsqrt()
    scale = scale if weight is None else scale * weight
    shift = -mean.detach() * scale
    return _scale_channels(input, scale, shift if bias is None else shift + bias).to(input.dtype)


def _track(running: Tensor | None, statistic: Tensor, momentum: float | Tensor) -> None:
    if running is not None and not recompute.state.repeating:
        weight = momentum.to(running.dtype) if isinstance(momentum, Tensor) else momentum
        _ops.lerp_(running.detach(), statistic.to(running.dtype), weight)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if input.shape == (0,):  # PyTorch takes it for an empty batch.
        return input.clone()
    channels = _channels("batch_norm", input, running_mean, running_var, weight, bias)
    if not training:
        return _with_known_statistics(input, running_mean, running_var, weight, bias, eps)
    if input.numel() == channels:
        raise ValueError(
            "Expected more than 1 value per channel when training, "
            f"got input size {list(input.shape)}"
        )
    if input.numel() == 0:
        return _scale_channels(input.clone(), weight, bias)
    result, mean, _, variance = _ops.batch_norm(
        amp.widen(input), amp.widen(weight), amp.widen(bias), eps
    )
    # Apart from the op, so that a plan which recomputes it moves the statistics once.
    _track(running_mean, mean, momentum)
    _track(running_var, variance, momentum)
    return result.to(input.dtype)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    channels = _channels("instance_norm", input, running_mean, running_var, weight, bias)
    if not use_input_stats:
        return _with_known_statistics(input, running_mean, running_var, weight, bias, eps)
    batch, size = input.shape[0], math.prod(input.shape[2:])
    if size == 1:
        raise ValueError(
            f"Expected more than 1 spatial element when training, got size {list(input.shape)}"
        )
    if input.numel() == 0:
        return _scale_channels(input.clone(), weight, bias)
    weight, bias = (None if t is None else amp.widen(t).repeat(batch) for t in (weight, bias))
    planes = amp.widen(input).reshape(1, batch * channels, size)
    result, mean, _, variance = _ops.batch_norm(planes, weight, bias, eps)
    for running, statistic in ((running_mean, mean), (running_var, variance)):
        if running is not None:
            _track(running, statistic.view(batch, channels).mean(0), momentum)
    return result.view(input.shape).to(input.dtype)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    channels = _channels("group_norm", input, weight, bias)
    if num_groups <= 0 or channels % num_groups:
        raise RuntimeError(f"group_norm: {channels} channels do not make {num_groups} equal groups")
    if input.numel() == 0:
        return _scale_channels(input.clone(), weight, bias)
    x = amp.widen(input)
    weight, bias = (None if t is None else t.to(x.dtype) for t in (weight, bias))
    return _ops.group_norm(x, weight, bias, num_groups, eps)[0].to(input.dtype)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: expected 3 or more dimensions, got {input.ndim}")
    squares = wherry.nn.functional.pad(input.square().movedim(1, -1), (size // 2, (size - 1) // 2))
    means = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
    return input / (means * alpha + k) ** beta
