"""Tensors from and to Python data, NumPy, buffers and DLPack."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Unpack

from wherry import _C, _ops
from wherry._tensor import _types, foreign
from wherry._tensor.functions._common import (
    Options,
    cast,
    finish,
)
from wherry._tensor.tensor import Tensor

_MAX_DEPTH = 32
_NUMBERS = (float, int, bool)


def _first_leaf(data: Any) -> Any:
    for _ in range(_MAX_DEPTH):
        if not isinstance(data, (list, tuple, range)) or not data:
            return data
        data = data[0]
    raise ValueError(f"tensor: the data is nested more than {_MAX_DEPTH} levels deep")


def _from_parts(data: Sequence[Any], dtype: _C.dtype | None) -> Tensor:
    parts = [tensor(part, dtype=dtype) for part in data]
    if all(part.numel() == 1 for part in parts) and isinstance(data[0], _C.TensorBase):
        parts = [part.reshape(()) for part in parts]
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError("tensor: the nested sequences differ in length")
    return _ops.cat([part.unsqueeze(0) for part in parts], 0)


def _from_foreign(data: Any, dtype: _C.dtype | None) -> Tensor:
    import numpy

    array = numpy.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"tensor: cannot read {type(data).__name__} ({array.dtype}) as numbers")
    # Integers of a width that wherry lacks are widened, where that loses nothing.
    if not hasattr(_C, array.dtype.name) and (dtype is not None or array.itemsize < 8):
        array = array.astype(numpy.float64 if array.dtype.kind == "f" else numpy.int64)
    if not (array.flags.c_contiguous and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return cast(_C.copy_of_array(array), dtype)


def _read(data: Any, dtype: _C.dtype | None) -> Tensor:
    if foreign.is_foreign(data):
        data = foreign.shared(data)
    if isinstance(data, _C.TensorBase):
        source: Any = data
        return _ops.cast(_ops.detach(source), dtype or data.dtype)
    leaf = _first_leaf(data)
    if isinstance(leaf, _C.TensorBase) or foreign.is_foreign(leaf):
        return _from_parts(foreign.adopted(data), dtype)
    if hasattr(leaf, "__array__"):
        return _from_foreign(data, dtype)
    if leaf is None or isinstance(leaf, (str, dict, set)):
        raise TypeError(f"tensor: cannot read {type(leaf).__name__} as numbers")
    if leaf is data and not isinstance(data, (*_NUMBERS, list, tuple)):
        data = list(data)
    made = _C.from_data(data, dtype)
    if dtype is None and made.dtype.is_floating_point and made.dtype is not _types.defaults.dtype:
        return _C.from_data(data, _types.defaults.dtype)
    return made


def tensor(data: Any, *, dtype: _C.dtype | None = None, **options: Unpack[Options]) -> Tensor:
    """A copy of nested sequences of numbers, of an array or of a tensor."""
    return finish(_read(data, _types.as_dtype(dtype)), options)


def new_tensor(
    self: Tensor, data: Any, *, dtype: _C.dtype | None = None, **options: Unpack[Options]
) -> Tensor:
    return tensor(data, dtype=dtype or self.dtype, **options)


def _is_ndarray(data: object) -> bool:
    return "numpy" in sys.modules and isinstance(data, sys.modules["numpy"].ndarray)


def as_tensor(
    data: Any, dtype: _C.dtype | None = None, device: str | _types.device | None = None
) -> Tensor:
    """Like `tensor`, but shares the memory of a tensor or an array that has the right dtype."""
    _types.check_device(device)
    dtype = _types.as_dtype(dtype)
    if _is_ndarray(data) and hasattr(_C, data.dtype.name):
        data = _C.from_array(data)
    elif foreign.is_foreign(data):
        data = foreign.shared(data)
    source: Tensor = data
    return cast(source, dtype) if isinstance(data, _C.TensorBase) else _read(data, dtype)


def asarray(
    obj: Any, *, dtype: _C.dtype | None = None, copy: bool | None = None, **options: Unpack[Options]
) -> Tensor:
    obj = foreign.adopted(obj)
    result = as_tensor(obj, dtype)
    shared = (isinstance(obj, _C.TensorBase) or _is_ndarray(obj)) and as_tensor(
        obj
    ).dtype is result.dtype
    if copy is False and not shared:
        raise ValueError("asarray: copy=False, but this conversion needs a copy")
    return finish(result.clone() if copy and shared else result, options)


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor on the array's own memory."""
    if not _is_ndarray(ndarray):
        raise TypeError(f"from_numpy: expected a numpy.ndarray, got {type(ndarray).__name__}")
    if not hasattr(_C, ndarray.dtype.name):
        raise TypeError(
            f"from_numpy: wherry has no {ndarray.dtype}. Use astype(), or wherry.as_tensor(), "
            "which copies narrow integers into int64"
        )
    return _C.from_array(ndarray)


def from_dlpack(ext_tensor: Any) -> Tensor:
    if foreign.is_foreign(ext_tensor):
        return foreign.shared(ext_tensor)
    return _C.from_array(ext_tensor)


def to_dlpack(tensor: Tensor) -> Any:
    return tensor._dlpack()


def frombuffer(
    buffer: Any, *, dtype: _C.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector on a buffer's own memory, or on a copy if that is read-only or misaligned."""
    data = memoryview(buffer).cast("B")
    length = count * dtype.itemsize if count >= 0 else len(data) - offset
    if offset < 0 or length <= 0 or offset + length > len(data) or length % dtype.itemsize:
        raise ValueError(
            f"frombuffer: {len(data)} bytes do not hold {count if count >= 0 else 'whole'} "
            f"{dtype} elements from offset {offset}"
        )
    data = data[offset : offset + length]
    copied = data.readonly or offset % dtype.itemsize
    raw = _C.copy_of_array(data) if copied else _C.from_array(data)
    return finish(_ops.view_dtype(raw, dtype), {"requires_grad": requires_grad})


def numpy(self: Tensor, *, force: bool = False) -> Any:
    """An array on the tensor's own memory. While a step is recorded, it is a read-only copy."""
    if self.requires_grad and not force and _C.is_grad_enabled():
        raise RuntimeError("numpy: this tensor requires grad; use tensor.detach().numpy()")
    return self._numpy()
