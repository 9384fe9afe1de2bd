"""Copies, and changes of dtype and memory format."""

from __future__ import annotations

from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    Operand,
    cast,
    castable,
)
from wherry._tensor.tensor import Tensor

_FORMATS = _types.memory_format
_PRESERVE = _FORMATS.preserve_format
_CONTIGUOUS = _FORMATS.contiguous_format


def _copied(x: Tensor, dtype: _C.dtype, memory_format: _types.memory_format) -> Tensor:
    if memory_format is _PRESERVE:
        return _ops.cast(x, dtype)
    return _ops.copy_(_C.zeros(x.shape, dtype, memory_format.strides(x.shape)), x)


def clone(input: Tensor, *, memory_format: _types.memory_format = _PRESERVE) -> Tensor:
    return _copied(input, input.dtype, memory_format)


def is_contiguous(self: Tensor, memory_format: _types.memory_format = _CONTIGUOUS) -> bool:
    if memory_format is _CONTIGUOUS or memory_format is _PRESERVE:
        return self._is_contiguous()
    if self.ndim != memory_format.value:
        return False
    dims = zip(self.shape, self._strides, memory_format.strides(self.shape))
    return all(size == 1 or stride == wanted for size, stride, wanted in dims)


def contiguous(self: Tensor, memory_format: _types.memory_format = _CONTIGUOUS) -> Tensor:
    if is_contiguous(self, memory_format):
        return self
    if memory_format is _CONTIGUOUS:
        return _ops.contiguous(self)
    return _copied(self, self.dtype, memory_format)


def to(
    self: Tensor,
    *args: Any,
    device: str | _types.device | None = None,
    dtype: _C.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: _types.memory_format | None = None,
) -> Tensor:
    """`to(dtype)`, `to(device, dtype)` or `to(other)`; the tensor itself if nothing changes."""
    flags = []
    for argument in map(_types.as_dtype, args):
        if isinstance(argument, _C.dtype):
            dtype = argument
        elif isinstance(argument, _C.TensorBase):
            dtype = argument.dtype
        elif isinstance(argument, bool):
            flags.append(argument)
        else:
            _types.check_device(argument)
    _types.check_device(device)
    dtype, wanted = _types.as_dtype(dtype) or self.dtype, memory_format or _PRESERVE
    # As in PyTorch, a format changes only the order of channels, and leaves other gaps alone.
    if wanted is _CONTIGUOUS:
        laid_out = self._is_contiguous() or self.ndim not in (4, 5) or self._strides[1] != 1
    else:
        laid_out = wanted is _PRESERVE or is_contiguous(self, wanted)
    if dtype is self.dtype and laid_out and not (copy or any(flags[1:])):
        return self
    return _copied(self, dtype, wanted)


def type_as(self: Tensor, other: Tensor) -> Tensor:
    return cast(self, other.dtype)


def cpu(self: Tensor) -> Tensor:
    return self


def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    return _ops.copy_(self, src)


def detach(input: Tensor) -> Tensor:
    return _ops.detach(input)


def detach_(self: Tensor) -> Tensor:
    if self.is_leaf:
        self.requires_grad = False
    else:
        self._detach_()
    return self


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    self.requires_grad = requires_grad
    return self


def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex


def is_signed(input: Tensor) -> bool:
    return input.dtype.is_signed


def is_tensor(obj: object) -> bool:
    return isinstance(obj, _C.TensorBase)


def numel(tensor: Tensor) -> int:
    return tensor.numel()


def can_cast(from_: _C.dtype, to: _C.dtype) -> bool:
    return castable(from_, to)
