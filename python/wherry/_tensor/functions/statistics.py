"""Means, spreads and quantiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from wherry import _C, _ops
from wherry._tensor.functions._common import (
    Dims,
    Operand,
    as_operand,
    cast,
    floating,
    length_of,
    reduced_dims,
    require_ndim,
    takes_axis,
)
from wherry._tensor.functions._results import Found
from wherry._tensor.tensor import Tensor


@takes_axis
def mean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: _C.dtype | None = None
) -> Tensor:
    return _ops.mean(cast(input, dtype), reduced_dims(input, dim), keepdim)


@takes_axis
def nanmean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: _C.dtype | None = None
) -> Tensor:
    return input.nansum(dim, keepdim, dtype=dtype) / (input == input).sum(dim, keepdim)


def _spread(
    op: Callable[..., Tensor],
    x: Tensor,
    dim: Dims | None,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> Tensor:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    return op(x, reduced_dims(x, dim), correction, keepdim)


@takes_axis
def var(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread(_ops.var, input, dim, unbiased, keepdim, correction)


@takes_axis
def std(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread(_ops.stddev, input, dim, unbiased, keepdim, correction)


def var_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    spread = var(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def std_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    spread = std(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def _median(x: Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> Any:
    if dim is None:
        if x.numel() == 0:
            return x.new_full((), math.nan)
        return _median(x.flatten(), 0, False, skip_nan).values
    length = length_of(x, dim)
    if length == 0:
        raise IndexError(f"median: dimension {dim} of shape {list(x.shape)} is empty")
    # NaNs sort last, so the first of them comes right after the numbers.
    numbers = (x == x).sum(dim, keepdim=True)
    rank = ((numbers - 1) // 2).clamp(min=0)
    if not skip_nan:
        rank = _ops.where(numbers < length, numbers, rank)
    indices = x.argsort(dim).gather(dim, rank)
    found = x.gather(dim, indices), indices
    return Found(*(found if keepdim else (part.squeeze(dim) for part in found)))


@takes_axis
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median(input, dim, keepdim, False)


def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median(input, dim, keepdim, True)


def _quantile(
    x: Tensor, q: Operand, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool
) -> Tensor:
    roundings = {"lower": _ops.floor, "higher": _ops.ceil, "nearest": _ops.round}
    if interpolation not in (*roundings, "linear", "midpoint"):
        raise RuntimeError(f"quantile: there is no interpolation {interpolation!r}")
    if x.numel() == 0 or not x.dtype.is_floating_point:
        raise RuntimeError("quantile: the input must be floating-point, and not empty")
    levels = as_operand(q, x.dtype)
    if levels.ndim > 1 or not (isinstance(q, _C.TensorBase) or 0 <= q <= 1):
        raise RuntimeError("quantile: q must be a number or a vector, between 0 and 1")
    rows = (x.flatten() if dim is None or x.ndim == 0 else x.movedim(dim, -1)).sort().values
    numbers, last = (rows == rows).sum(-1, keepdim=True), rows.shape[-1] - 1
    ranks = levels.flatten() * (numbers - 1).clamp(min=0)
    if not skip_nan:
        ranks = ranks.masked_fill(numbers <= last, last)
    if interpolation in roundings:
        result = rows.gather(-1, roundings[interpolation](ranks).long())
    else:
        weight = 0.5 if interpolation == "midpoint" else ranks - ranks.floor()
        result = rows.gather(-1, ranks.long()).lerp(rows.gather(-1, ranks.ceil().long()), weight)
    shape = _ops.any(x, reduced_dims(x, dim), keepdim).shape
    return result.movedim(-1, 0).reshape(levels.shape + shape)


def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, False)


def nanquantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, True)


def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    rows = floating(input if input.ndim > 1 else input.reshape(1, -1))
    require_ndim("cov", 2, rows)
    weights = rows.new_ones(rows.shape[1])
    for given in (fweights, aweights):
        weights = weights if given is None else weights * given
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    return (centred @ (centred * weights).T / (total - lost).clamp(min=0)).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    covariance = cov(input)
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = covariance.diagonal().sqrt()
    return (covariance / deviations.outer(deviations)).clamp(-1, 1)
