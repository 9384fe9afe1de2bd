"""Losses."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import wherry
from wherry import _C, _ops, amp
from wherry._tensor import Tensor
from wherry.nn.functional.dense import linear, pairwise_distance

_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}
_Loss = TypeVar("_Loss", bound=Callable[..., Any])


def takes_size_average(loss: _Loss) -> _Loss:
    """Accepts `size_average` and `reduce`, PyTorch's older keywords for `reduction`."""

    @functools.wraps(loss)
    def call(*args: Any, size_average: Any = None, reduce: Any = None, **kwargs: Any) -> Any:
        if size_average is not None or reduce is not None:
            total = "mean" if size_average in (None, True) else "sum"
            kwargs["reduction"] = total if reduce in (None, True) else "none"
        return loss(*args, **kwargs)

    return cast(_Loss, call)


def _code(reduction: str) -> int:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return _REDUCTIONS[reduction]


def _reduce(losses: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    losses = losses if weight is None else losses * weight
    if _code(reduction) == 0:
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _class_dim(name: str, input: Tensor, target: Tensor) -> int:
    """Checks that `target` has an index for each row of `input`."""
    if input.ndim == 0:
        raise ValueError(f"{name}: the input needs a dimension of classes")
    dim = min(input.ndim - 1, 1)
    expected = (*input.shape[:dim], *input.shape[dim + 1 :])
    if target.shape != expected:
        error = ValueError if target.shape[:1] != expected[:1] else RuntimeError
        raise error(
            f"{name}: the input is {list(input.shape)}, so the target must be {list(expected)}, "
            f"but is {list(target.shape)}"
        )
    return dim


@takes_size_average
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits, whose classes are dimension 1, for class indices or probabilities."""
    if target.dtype is not _C.int64:
        if target.dtype.is_floating_point and target.shape == input.shape:
            if ignore_index >= 0:
                raise RuntimeError("cross_entropy: ignore_index needs class indices as the target")
            return _soft_cross_entropy(input, target, weight, reduction, label_smoothing)
        target = target.to(_C.int64) if target.dtype == _C.uint8 else target
    code = _code(reduction)
    if input.ndim == 2 and target.ndim == 1:
        loss = _ops.cross_entropy(input, target, weight, code, ignore_index, label_smoothing)[0]
    else:
        dim = _class_dim("cross_entropy", input, target)
        rows = input.movedim(dim, -1).reshape(target.numel(), input.shape[dim])
        flat = target.reshape(-1)
        loss = _ops.cross_entropy(rows, flat, weight, code, ignore_index, label_smoothing)[0]
        loss = loss if code else loss.view(target.shape)
    if loss.dtype is input.dtype or amp.state.dtype is not None:
        return loss
    return loss.to(input.dtype)


def _soft_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Tensor:
    if not 0 <= smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {smoothing}")
    dim = min(input.ndim - 1, 1)
    classes = input.shape[dim]
    if smoothing:
        target = target * (1 - smoothing) + smoothing / classes
    if weight is not None:
        target = target * weight.view(classes, *(1,) * (input.ndim - dim - 1))
    return _reduce(-(_ops.log_softmax(input, dim) * target).sum(dim), reduction)


@takes_size_average
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    dim = _class_dim("nll_loss", input, target)
    if target.dtype not in (_C.int64, _C.uint8):
        raise RuntimeError(f"nll_loss: class indices must be int64, not {target.dtype}")
    if weight is not None and weight.shape != (input.shape[dim],):
        raise RuntimeError(
            f"nll_loss: the weight is {list(weight.shape)} for {input.shape[dim]} classes"
        )
    ignored = target.long() == ignore_index
    index = target.long().masked_fill(ignored, 0)
    # An embedding refuses a class that does not exist with the IndexError that PyTorch raises.
    table = input.new_ones(input.shape[dim]) if weight is None else weight
    weights = _ops.embedding(table.unsqueeze(1), index, input.dtype).squeeze(-1)
    picked = input.gather(dim, index.unsqueeze(dim)).squeeze(dim)
    losses = (-picked * weights).masked_fill(ignored, 0)
    if reduction == "mean":
        return losses.sum() / weights.masked_fill(ignored, 0).sum()
    return _reduce(losses, reduction)


def _difference(input: Tensor, target: Tensor) -> Tensor:
    if input.shape != target.shape:
        warnings.warn(
            f"The target is {list(target.shape)} and the input is {list(input.shape)}: "
            "broadcasting them will likely give a wrong loss.",
            stacklevel=5,
        )
    return input - target


def _weighted_mean(losses: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    if weight is not None and weight.shape != losses.shape:
        raise ValueError("Weights and input must have the same size.")
    if weight is not None and reduction == "mean":
        return (losses * weight).sum() / weight.sum()
    return _reduce(losses, reduction, weight)


@takes_size_average
def mse_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    return _weighted_mean(_difference(input, target).square(), reduction, weight)


@takes_size_average
def l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    return _weighted_mean(_difference(input, target).abs(), reduction, weight)


def _huber(difference: Tensor, delta: float) -> Tensor:
    inner = difference.clamp(-delta, delta)
    return inner * (difference - 0.5 * inner)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but is {delta}")
    return _reduce(_huber(_difference(input, target), delta), reduction, weight)


@takes_size_average
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    if not beta >= 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, but is {beta}")
    difference = _difference(input, target)
    return _reduce(_huber(difference, beta) / beta if beta else difference.abs(), reduction)


def _require_same_shape(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(
            f"Target size ({list(target.shape)}) must be the same as input size "
            f"({list(input.shape)})"
        )


@takes_size_average
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    _require_same_shape(input, target)
    losses = _ops.binary_cross_entropy(amp.widen(input), amp.widen(target)).to(input.dtype)
    return _reduce(losses, reduction, weight)


@takes_size_average
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    _require_same_shape(input, target)
    log_p = _ops.log_sigmoid(input)
    if pos_weight is not None:
        log_p = log_p * ((pos_weight - 1) * target + 1)
    return _reduce((1 - target) * input - log_p, reduction, weight)


def _x_log_x(x: Tensor) -> Tensor:
    return x * x.masked_fill(x == 0, 1).log()


@takes_size_average
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    losses = target.exp() * (target - input) if log_target else _x_log_x(target) - target * input
    if reduction == "batchmean":
        return losses.sum() / (input.shape[0] if input.ndim else 1)
    return _reduce(losses, reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        stirling = _x_log_x(target) - target + 0.5 * (2 * math.pi * target).log()
        losses = losses + stirling.masked_fill(target <= 1, 0)
    return _reduce(losses, reduction)


def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _reduce(-_ops.log_sigmoid(input * target), reduction)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    return _reduce((margin - target * (input1 - input2)).clamp(min=0), reduction)


def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    apart = wherry.where(target != 1, (margin - input).clamp(min=0), 0)
    return _reduce(apart + wherry.where(target != -1, input, 0), reduction)


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    squares = (input1.square().sum(-1) + 1e-12) * (input2.square().sum(-1) + 1e-12)
    cosine = (input1 * input2).sum(-1) / squares.sqrt()
    apart = wherry.where(target == -1, (cosine - margin).clamp(min=0), 0)
    return _reduce(apart + wherry.where(target == 1, 1 - cosine, 0), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(a, b, p, eps),
        margin=margin,
        swap=swap,
        reduction=reduction,
    )


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    variance = var if isinstance(var, Tensor) else input.new_full((), var)
    if not _C.is_recording() and (variance < 0).any():
        raise ValueError("gaussian_nll_loss: var has negative entries")
    if variance.shape == input.shape[:-1]:
        variance = variance.unsqueeze(-1)
    # The floor passes the gradient on, so that a variance below it can still grow.
    variance = variance + (variance.clamp(min=eps) - variance).detach()
    losses = (variance.log() + (input - target).square() / variance) / 2
    return _reduce(losses + math.log(math.tau) / 2 if full else losses, reduction)


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    each = binary_cross_entropy_with_logits(input, target.to(input.dtype), weight, reduction="none")
    return _reduce(each.mean(-1), reduction)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, got {margin}")
    distance = distance_function or pairwise_distance
    far = distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return _reduce((margin + distance(anchor, positive) - far).clamp(min=0), reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    if p not in (1, 2) or input.ndim > 2:
        raise ValueError(
            f"multi_margin_loss: needs p of 1 or 2 and a matrix, not {p} and {list(input.shape)}"
        )
    rows, index = wherry.atleast_2d(input), target.reshape(-1, 1)
    gaps = (margin - rows.gather(1, index) + rows).relu().pow(p).scatter(1, index, 0).mean(1)
    losses = gaps if weight is None else gaps * weight.view(-1)[index[:, 0]]
    return _reduce(losses.view(target.shape), reduction)


def multilabel_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """Each row of `target` lists classes, up to its first negative number."""
    rows, labels = wherry.atleast_2d(input), wherry.atleast_2d(target)
    listed, index = (labels < 0).cumsum(1) == 0, labels.clamp(min=0)
    is_other = wherry.zeros_like(labels).scatter_add(1, index, listed.long()) == 0
    gaps = (1 - rows.gather(1, index).unsqueeze(2) + rows.unsqueeze(1)).relu()
    losses = (gaps * (listed.unsqueeze(2) & is_other.unsqueeze(1))).sum((1, 2)) / rows.shape[1]
    return _reduce(losses if input.ndim == 2 else losses[0], reduction)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """`options` is ignored: under `to_static`, the budget decides how the logits are tiled."""
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = linear(input, linear_weight.flatten(0, -2), bias)
    return cross_entropy(
        logits.unflatten(-1, linear_weight.shape[:-1]) if linear_weight.ndim > 2 else logits,
        target,
        weight,
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The distance between every two rows."""
    if input.ndim != 2:
        raise RuntimeError(f"pdist: expected a matrix, but got {list(input.shape)}")
    first, second = wherry.triu_indices(len(input), len(input), 1)
    return (input[first] - input[second]).norm(p, 1)
