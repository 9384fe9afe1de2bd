"""Settings of the whole process."""

from __future__ import annotations

from typing import Any

from wherry import _C
from wherry._tensor import _types

_PRECISIONS = ("highest", "high", "medium")


def get_default_dtype() -> _C.dtype:
    return _types.defaults.dtype


def set_default_dtype(d: _C.dtype) -> None:
    """The dtype of new floating-point tensors. Arithmetic on integers still gives float32."""
    if not (isinstance(d, _C.dtype) and d.is_floating_point):
        raise TypeError(f"set_default_dtype: expected a floating-point dtype, got {d}")
    _types.defaults.dtype = d


def set_default_tensor_type(t: Any) -> None:
    """`set_default_dtype`, from a class such as `FloatTensor` or from its name."""
    set_default_dtype(_C.zeros((0,), _C.float32).type(t).dtype)


def get_default_device() -> _types.device:
    return _types.CPU


def set_default_device(device: str | _types.device | None) -> None:
    _types.check_device(device)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Has nothing to change: for a given thread count, every op gives the same result each time."""


def are_deterministic_algorithms_enabled() -> bool:
    return True


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", large products of float32 run in blocks of 16-bit integers.

    "highest", the default, multiplies in float32. An op takes the setting of when it is called.
    """
    if precision not in _PRECISIONS:
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _C.set_matmul_precision(_PRECISIONS.index(precision))


def get_float32_matmul_precision() -> str:
    return _PRECISIONS[_C.get_matmul_precision()]
