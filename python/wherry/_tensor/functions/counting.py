"""Distinct values and histograms. Most read values to find the shape of the result."""

from __future__ import annotations

import itertools
import math
from typing import Any

from wherry import _C, _ops
from wherry._tensor.functions._common import (
    cast,
)
from wherry._tensor.tensor import Tensor


def _runs(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of the runs of equal rows: where each starts, which each row is in, and their lengths."""
    changes = (rows[1:] != rows[:-1]).any(1)
    is_first = _ops.cat([changes.new_ones(min(len(rows), 1)), changes], 0)
    starts = is_first.argwhere().flatten()
    return starts, is_first.cumsum(0) - 1, starts.diff(append=starts.new_full((1,), len(rows)))


def _distinct(x: Tensor, dim: int | None, sort: bool, wanted: tuple[bool, bool]) -> Any:
    items = x.detach().flatten() if dim is None else x.detach().movedim(dim, 0)
    rows = items.reshape(len(items), items.shape[1:].numel())
    order = _ops.arange(len(rows), 0, 1, _C.int64)
    for column in reversed(rows.unbind(1) if sort else ()):
        order = order[column[order].argsort()]
    starts, groups, counts = _runs(rows[order])
    inverse = groups.scatter(0, order, groups)
    values = items[order[starts]].movedim(0, dim or 0)
    extras = itertools.compress((inverse.view(x.shape) if dim is None else inverse, counts), wanted)
    return (values, *extras) if any(wanted) else values


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    return _distinct(input, dim, True, (return_inverse, return_counts))


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    return _distinct(input, dim, False, (return_inverse, return_counts))


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    integral = not input.dtype.is_floating_point and input.dtype is not _C.bool
    if input.ndim != 1 or not integral or minlength < 0 or (input < 0).any():
        raise RuntimeError("bincount: expected a vector of integers that are not negative")
    if weights is None:
        weights = _ops.full(input.shape, 1, _C.int64)
    elif weights.dtype is not _C.float32:
        weights = cast(weights, _C.float64)
    length = max(minlength, int(input.max()) + 1 if len(input) else 0)
    return weights.new_zeros(length).index_add_(0, input.long(), weights.detach())


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = input.detach().flatten()
    if min == max and len(values):
        min, max = float(values.min()), float(values.max())
    if min == max:
        min, max = min - 1, max + 1
    if bins <= 0 or not (math.isfinite(min) and math.isfinite(max) and min < max):
        raise RuntimeError(f"histc: cannot cut the range from {min} to {max} into {bins} bins")
    inside = (values >= min) & (values <= max)
    places = _ops.where(inside, (values - min) * bins / (max - min), 0).long().clamp(max=bins - 1)
    return cast(_C.zeros((bins,), _C.int64).index_add_(0, places, inside.long()), input.dtype)
