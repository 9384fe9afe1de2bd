"""Joining tensors, and cutting them into views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from wherry import _C, _ops
from wherry._tensor.functions import views
from wherry._tensor.functions._common import (
    Dims,
    cast,
    integers,
    length_of,
    require_ndim,
    takes_axis,
)
from wherry._tensor.tensor import Tensor


def _listed(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(
            f"{name}: expected a list or tuple of tensors, not {type(tensors).__name__}"
        )
    for x in tensors:
        if not isinstance(x, _C.TensorBase):
            raise TypeError(f"{name}: expected tensors, but one is a {type(x).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name}: there are no tensors")
    return tensors


@takes_axis
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    # An empty vector may stand beside tensors of any shape, and counts only for the dtype.
    kept = [x for x in _listed("cat", tensors) if x.shape != (0,)]
    if len(kept) == len(tensors):
        return _ops.cat(kept, dim)
    joined = _ops.cat(kept, dim) if kept else _ops.cat(tensors, 0)
    return cast(joined, _C.result_type(*tensors))


concat = concatenate = cat


@takes_axis
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    shape = _listed("stack", tensors)[0].shape
    for i, x in enumerate(tensors):
        if x.shape != shape:
            raise RuntimeError(f"stack: tensor 0 is {list(shape)}, but {i} is {list(x.shape)}")
    return _ops.cat([_ops.unsqueeze(x, dim) for x in tensors], dim)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    parts = views.atleast_1d(_listed("hstack", tensors))
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(views.atleast_2d(_listed("vstack", tensors)), 0)


row_stack = vstack


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(views.atleast_3d(_listed("dstack", tensors)), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return hstack([x.reshape(x.numel(), 1) if x.ndim < 2 else x for x in tensors])


def block_diag(*tensors: Tensor) -> Tensor:
    blocks = views.atleast_2d(list(tensors))
    require_ndim("block_diag", 2, *blocks)
    shape = [sum(block.shape[dim] for block in blocks) for dim in (0, 1)]
    result, row, column = _C.zeros(shape, _C.result_type(*blocks)), 0, 0
    for block in blocks:
        height, width = block.shape
        result[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return result


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    axes: list[Any] = list(integers(tensors))
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in axes):
        raise RuntimeError("meshgrid: expected vectors, and indexing 'ij' or 'xy'")
    places = list(range(len(axes)))
    if indexing == "xy":
        places[:2] = reversed(places[:2])
    shape = [axes[place].numel() for place in places]
    return tuple(
        x.reshape([x.numel() if dim == place else 1 for dim in range(len(axes))]).expand(shape)
        for x, place in zip(axes, places)
    )


def cartesian_prod(*tensors: Tensor) -> Tensor:
    require_ndim("cartesian_prod", 1, *tensors)
    if len(tensors) == 1:
        return tensors[0]
    return stack([grid.flatten() for grid in meshgrid(*tensors)], 1)


def _length(name: str, x: Tensor, dim: int) -> int:
    if x.ndim == 0:
        raise RuntimeError(f"{name}: the tensor has no dimensions")
    return length_of(x, dim)


def _cut(x: Tensor, dim: int, edges: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(_ops.slice(x, dim, start, stop) for start, stop in itertools.pairwise(edges))


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    length = _length("split", input, dim)
    if sum(split_sizes) != length or min(split_sizes, default=0) < 0:
        raise RuntimeError(f"split: sizes {list(split_sizes)} do not add up to {length}")
    return _cut(input, dim, [0, *itertools.accumulate(split_sizes)])


def split(
    input: Tensor,
    split_size_or_sections: Dims | None = None,
    dim: int = 0,
    *,
    split_size: Dims | None = None,
) -> tuple[Tensor, ...]:
    size: Any = split_size if split_size_or_sections is None else split_size_or_sections
    if isinstance(size, (list, tuple)):
        return split_with_sizes(input, size, dim)
    length = _length("split", input, dim)
    if size < 0 or (size == 0 and length):
        raise RuntimeError(f"split: cannot cut {length} elements into parts of {size}")
    return _cut(input, dim, [*range(0, length or 1, size or 1), length])


@takes_axis
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    if chunks <= 0:
        raise RuntimeError(f"chunk: the number of chunks must be positive, got {chunks}")
    length = _length("chunk", input, dim)
    return split(input, -(-length // chunks) or [0] * chunks, dim)


def tensor_split(
    input: Tensor, indices_or_sections: Dims | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    length = _length("tensor_split", input, dim)
    cuts: Any = indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, _C.TensorBase) else cuts
    if not isinstance(cuts, int):
        return _cut(input, dim, [0, *cuts, length])
    if cuts <= 0:
        raise RuntimeError(f"tensor_split: the number of sections must be positive, got {cuts}")
    size, longer = divmod(length, cuts)
    return _cut(input, dim, [i * size + min(i, longer) for i in range(cuts + 1)])


def _even_split(name: str, x: Tensor, cuts: Dims, dim: int, ndim: int) -> tuple[Tensor, ...]:
    if x.ndim < ndim or (isinstance(cuts, int) and cuts and x.shape[dim] % cuts):
        raise RuntimeError(f"{name}: cannot cut shape {list(x.shape)} evenly into {cuts}")
    return tensor_split(x, cuts, dim)


def hsplit(input: Tensor, indices_or_sections: Dims) -> tuple[Tensor, ...]:
    return _even_split("hsplit", input, indices_or_sections, int(input.ndim > 1), 1)


def vsplit(input: Tensor, indices_or_sections: Dims) -> tuple[Tensor, ...]:
    return _even_split("vsplit", input, indices_or_sections, 0, 2)


def dsplit(input: Tensor, indices_or_sections: Dims) -> tuple[Tensor, ...]:
    return _even_split("dsplit", input, indices_or_sections, 2, 3)


@takes_axis
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    if input.ndim == 0:
        raise IndexError("unbind: the tensor has no dimensions")
    return tuple(_ops.select(input, dim, i) for i in range(length_of(input, dim)))


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"combinations: cannot choose {r} from shape {list(input.shape)}")
    if r == 0:
        return input[:0].clone()
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = [place for chosen in choose(range(len(input)), r) for place in chosen]
    return input.index_select(0, _C.from_data(places, _C.int64)).view(len(places) // r, r)
