"""Sorting, and searching what is sorted. Every sort is stable."""

from __future__ import annotations

from wherry import _C, _ops
from wherry._tensor.functions._common import (
    Operand,
    cast,
    length_of,
    require_ndim,
    takes_axis,
)
from wherry._tensor.functions._results import Found
from wherry._tensor.tensor import Tensor


@takes_axis
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Found:
    return Found(*_ops.sort(input, dim, descending))


@takes_axis
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    return _ops.sort(input.detach(), dim, descending)[1]


def msort(input: Tensor) -> Tensor:
    return _ops.sort(input, 0)[0]


@takes_axis
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
    return Found(*_ops.topk(input, dim, k, largest))


def _picked(x: Tensor, dim: int, indices: Tensor, keepdim: bool) -> Found:
    values = x.gather(dim, indices)
    return Found(values, indices) if keepdim else Found(values.squeeze(dim), indices.squeeze(dim))


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Found:
    length = length_of(input, dim)
    if not 1 <= k <= length:
        error = RuntimeError if length else IndexError
        raise error(f"kthvalue: k is {k}, but there are {length} elements")
    indices = _ops.topk(input.detach(), dim, k, False)[1]
    return _picked(input, dim, indices.narrow(dim, k - 1, 1) if input.ndim else indices, keepdim)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Found:
    """The smallest of the most frequent values, and its last position."""
    if input.ndim == 0:
        return _picked(input, dim, _C.zeros((), _C.int64), keepdim)
    rows, order = input.detach().movedim(dim, -1).sort()
    ends = _ops.searchsorted(rows, rows, True)
    longest = (ends - _ops.searchsorted(rows, rows)).argmax(-1, keepdim=True)
    indices = order.gather(-1, (ends.gather(-1, longest) - 1).clamp(min=0))
    return _picked(input, dim, indices.movedim(-1, dim), keepdim)


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side={side!r} does not go with right={right}")
    if sorter is not None:
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    found = _ops.searchsorted(sorted_sequence, input, right or side == "right")
    return cast(found, _C.int32) if out_int32 else found


def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    require_ndim("bucketize", 1, boundaries)
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
