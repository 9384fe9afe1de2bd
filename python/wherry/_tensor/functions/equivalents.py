"""Names that other functions cover between them, as there are no complex numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions import conversion, gathering, joining, views
from wherry._tensor.functions._common import Dims, in_place, integers, wrap_dim
from wherry._tensor.tensor import Tensor


def resolve_conj(input: Tensor) -> Tensor:
    return input


resolve_neg = conj_physical = resolve_conj


def real(tensor: Tensor) -> Tensor:
    return tensor


def isreal(input: Tensor) -> Tensor:
    return _ops.full(input.shape, True, _C.bool)


def adjoint(input: Tensor) -> Tensor:
    return input.mT


def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> Sequence[Tensor]:
    return joining.chunk(input, chunks, dim)


def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> Sequence[Tensor]:
    return joining.split(input, split_size, dim)


def _copying(view: Callable[..., Any]) -> Callable[..., Any]:
    dense = functools.partial(
        conversion.clone, memory_format=_types.memory_format.contiguous_format
    )

    def copy(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        result = view(tensor, *args, **kwargs)
        return dense(result) if isinstance(result, Tensor) else tuple(map(dense, result))

    return copy


alias_copy, as_strided_copy = _copying(_ops.alias), _copying(views.as_strided)
diagonal_copy, expand_copy = _copying(views.diagonal), _copying(views.expand)
narrow_copy, permute_copy = _copying(views.narrow), _copying(views.permute)
select_copy, squeeze_copy = _copying(views.select), _copying(views.squeeze)
t_copy, transpose_copy = _copying(views.t), _copying(views.transpose)
unfold_copy, unsqueeze_copy = _copying(views.unfold), _copying(views.unsqueeze)
view_copy, unbind_copy = _copying(views.view), _copying(joining.unbind)
split_with_sizes_copy = _copying(joining.split_with_sizes)


def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    result = input.clone()
    result.diagonal(offset, dim1, dim2).copy_(src)
    return result


def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    after = (1,) * (source.ndim - 1 - wrap_dim(dim, source.ndim))
    spread = index.long().view((-1, *after) if source.ndim else ()).expand(source.shape)
    return gathering.scatter_reduce(input, dim, spread, source, reduce, include_self=include_self)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    flat = input.flatten().index_put((index.flatten(),), source.flatten(), accumulate)
    return flat.view(input.shape)


index_reduce_, put_ = in_place(index_reduce), in_place(put)


def resize_(self: Tensor, *sizes: Dims) -> Tensor:
    """Keeps the first elements, and adds zeros. Growing leaves the memory that views share."""
    shape = integers(sizes)
    if self.requires_grad:
        raise RuntimeError("resize_: cannot resize a tensor that requires grad")
    flat, count = self.flatten(), math.prod(shape)
    if count > len(flat):
        flat = _ops.cat([flat, flat.new_zeros(count - len(flat))], 0)
    if tuple(shape) != self.shape:
        self._set_data(flat[:count].view(shape))
    return self


def resize_as_(input: Tensor, tensor: Tensor) -> Tensor:
    return resize_(input, tensor.shape)


def zero_(tensor: Tensor) -> Tensor:
    return tensor.zero_()


def get_device(input: Tensor) -> int:
    """PyTorch's number for the CPU."""
    return -1


def pin_memory(self: Tensor) -> Tensor:
    """The tensor itself, since there is no device to copy it to."""
    return self
