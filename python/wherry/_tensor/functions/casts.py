"""The methods that are named after dtypes."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    cast,
)
from wherry._tensor.tensor import Tensor

LEGACY_NAMES = {
    _C.float32: "FloatTensor",
    _C.float64: "DoubleTensor",
    _C.float16: "HalfTensor",
    _C.bfloat16: "BFloat16Tensor",
    _C.int64: "LongTensor",
    _C.int32: "IntTensor",
    _C.uint8: "ByteTensor",
    _C.bool: "BoolTensor",
}


def _caster(dtype: _C.dtype) -> Callable[..., Tensor]:
    def convert(self: Tensor, *, memory_format: _types.memory_format | None = None) -> Tensor:
        if memory_format is not None:
            return self.to(dtype, memory_format=memory_format)
        return self if self.dtype is dtype else _ops.cast(self, dtype)

    return convert


float = _caster(_C.float32)
double = _caster(_C.float64)
half = _caster(_C.float16)
bfloat16 = _caster(_C.bfloat16)
long = _caster(_C.int64)
int = _caster(_C.int32)
byte = _caster(_C.uint8)
bool = _caster(_C.bool)


def type(self: Tensor, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
    """The name of the tensor's legacy class, or a cast to a dtype, such a class or its name."""
    if dtype is None:
        return f"wherry.{LEGACY_NAMES[self.dtype]}"
    if isinstance(dtype, str):
        named = [key for key, name in LEGACY_NAMES.items() if dtype.split(".")[1:] == [name]]
        if not named:
            raise ValueError(f"type: there is no tensor type {dtype!r}")
        dtype = named[0]
    return cast(self, getattr(dtype, "dtype", dtype))
