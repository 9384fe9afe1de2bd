"""PyTorch's oldest constructors: `Tensor(2, 3)`, `tensor.new(...)` and `FloatTensor(...)`."""

from __future__ import annotations

from typing import Any

from wherry import _C
from wherry._tensor import _types
from wherry._tensor._types import Size
from wherry._tensor.functions import casts, exchange
from wherry._tensor.tensor import Tensor


def _legacy(args: tuple[Any, ...], dtype: _C.dtype) -> Tensor:
    """`Tensor(2, 3)` is empty, and `Tensor([2, 3])` holds two numbers."""
    if len(args) == 1 and isinstance(args[0], Size):
        args = args[0]
    elif len(args) == 1 and hasattr(args[0], "__len__"):
        return exchange.as_tensor(args[0], dtype)
    return _C.zeros(args or (0,), dtype)


def initialize(self: Tensor, *args: Any) -> None:
    shares = len(args) == 1 and isinstance(args[0], Tensor)
    _C.TensorBase.__init__(self, args[0] if shares else _legacy(args, _types.defaults.dtype))


def new(self: Tensor, *args: Any) -> Tensor:
    return _legacy(args, self.dtype)


class _Typed(type):
    """The type of `FloatTensor` and its like, which make and recognize tensors of one dtype."""

    dtype: _C.dtype

    def __call__(cls, *args: Any) -> Tensor:
        return _legacy(args, cls.dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


def typed_class(dtype: _C.dtype) -> Any:
    return _Typed(casts.LEGACY_NAMES[dtype], (), {"dtype": dtype, "__module__": "wherry"})
