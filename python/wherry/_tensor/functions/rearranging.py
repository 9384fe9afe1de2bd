"""Copies with the elements repeated, reversed, shifted or masked by position."""

from __future__ import annotations

from collections.abc import Sequence

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    Dims,
    distinct_dims,
    integers,
    length_of,
    require_ndim,
    wrap_dim,
)
from wherry._tensor.tensor import Tensor


def repeat(self: Tensor, *sizes: Dims, repeats: Sequence[int] | None = None) -> Tensor:
    counts = integers(sizes, repeats)
    if len(counts) < self.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat: cannot repeat shape {list(self.shape)} by {list(counts)}")
    shape = (1,) * (len(counts) - self.ndim) + tuple(self.shape)
    # Dimensions of size 1 are left out, so that large ranks stay within the limit.
    pairs = [
        p for count, size in zip(counts, shape) for p in ((1, count), (size, size)) if p[1] != 1
    ]
    spread = self.reshape([old for old, _ in pairs]).expand([new for _, new in pairs])
    copies = spread.clone(memory_format=_types.memory_format.contiguous_format)
    return copies.view([count * size for count, size in zip(counts, shape)])


def tile(input: Tensor, *sizes: Dims, dims: Sequence[int] | None = None) -> Tensor:
    counts = integers(sizes, dims)
    return repeat(input, (*[1] * (input.ndim - len(counts)), *counts))


def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """A tensor of repeats has to be read, unless `output_size` gives its sum."""
    if repeats is None:
        input, repeats = _ops.arange(input.numel(), 0, 1, input.dtype), input
    if dim is None:
        input, dim = input.flatten(), 0
    dim, length = wrap_dim(dim, input.ndim), length_of(input, dim)
    if not isinstance(repeats, _C.TensorBase):
        if repeats < 0 or output_size not in (None, repeats * length):
            raise RuntimeError(f"repeat_interleave: cannot repeat {repeats} times to this size")
        counts = [repeats if i == dim + 1 else 1 for i in range(input.ndim + 1)]
        return repeat(input.unsqueeze(dim + 1), counts).flatten(dim, dim + 1)
    if repeats.ndim > 1 or repeats.numel() not in (1, length) or repeats.is_floating_point():
        raise RuntimeError(f"repeat_interleave: expected 1 or {length} whole numbers of repeats")
    repeats = repeats.flatten().expand(length)
    if output_size is None:
        if (repeats < 0).any():
            raise RuntimeError("repeat_interleave: repeats must not be negative")
        output_size = int(repeats.sum())
    positions = _ops.arange(output_size, 0, 1, _C.int64)
    return _ops.index_select(input, dim, _ops.searchsorted(repeats.cumsum(0), positions, True))


def flip(input: Tensor, *which: Dims, dims: Sequence[int] | None = None) -> Tensor:
    return _ops.flip(input, integers(which, dims))


def _require_matrix(name: str, x: Tensor) -> None:
    if x.ndim < 2:
        raise RuntimeError(f"{name}: expected at least 2 dimensions, got shape {list(x.shape)}")


def fliplr(input: Tensor) -> Tensor:
    _require_matrix("fliplr", input)
    return _ops.flip(input, (1,))


def flipud(input: Tensor) -> Tensor:
    return _ops.flip(input, (0,))


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    _require_matrix("rot90", input)
    first, second = distinct_dims(dims, input.ndim)
    flipped = _ops.flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: Dims, dims: Dims | None = None) -> Tensor:
    steps, axes = integers((shifts,)), () if dims is None else integers((dims,))
    if not axes:
        return roll(input.flatten(), shifts, 0).view(input.shape)
    if len(steps) != len(axes):
        raise RuntimeError(f"roll: there are {len(steps)} shifts for {len(axes)} dimensions")
    for step, dim in zip(steps, axes):
        length = length_of(input, dim)
        cut = -step % max(length, 1)
        input = _ops.cat([_ops.slice(input, dim, cut, length), _ops.slice(input, dim, 0, cut)], dim)
    return input


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return _ops.tril(input, diagonal)


def tril_(self: Tensor, diagonal: int = 0) -> Tensor:
    return _ops.tril_(self, diagonal)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return _ops.triu(input, diagonal)


def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
    return _ops.triu_(self, diagonal)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    shape = list(input.shape[:-1])
    for dim in sorted(distinct_dims((dim1, dim2), input.ndim + 1)):
        shape.insert(dim, input.shape[-1] + abs(offset))
    result = _C.zeros(shape, input.dtype)
    result.diagonal(offset, dim1, dim2).copy_(input)
    return result


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    require_ndim("diag", 2, input)
    return input.diagonal(diagonal).clone()


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return diag_embed(input.flatten(), offset)


def fill_diagonal_(self: Tensor, fill_value: float) -> Tensor:
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_: shape {list(self.shape)} has no main diagonal")
    diagonal = self.as_strided((min(self.shape),), (sum(self._strides),))
    _C.stands_for(diagonal, self)
    diagonal.fill_(fill_value)
    return self


def constant_pad_nd(tensor: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """Pads the last dimensions, from the innermost out. A negative width crops."""
    if len(pad) % 2 or len(pad) > 2 * tensor.ndim:
        raise RuntimeError(f"pad: {list(pad)} are not pairs for shape {list(tensor.shape)}")
    sides = [(-1 - i, pad[2 * i], pad[2 * i + 1]) for i in range(len(pad) // 2)]
    shape = list(tensor.shape)
    for dim, before, after in sides:
        kept = shape[dim] + min(before, 0) + min(after, 0)
        tensor = tensor.narrow(dim, -min(before, 0), kept)
        shape[dim] += before + after
    inside = result = _ops.full(shape, value, tensor.dtype)
    for dim, before, _ in sides:
        inside = inside.narrow(dim, max(before, 0), tensor.shape[dim])
    inside.copy_(tensor)
    return result
