"""Mixed precision: `with wherry.autocast("cpu")` runs products and attention in bfloat16.

Only their activations are narrowed. Parameters stay float32, and the kernels round them a tile at
a time, so there is no second copy of the weights. Sums and parameters' gradients are float32.
"""

from __future__ import annotations

import contextlib
import warnings

from wherry import _C
from wherry._tensor.autocast import NARROW
from wherry._tensor.autocast import lower as lower
from wherry._tensor.autocast import restored as restored
from wherry._tensor.autocast import state as state
from wherry._tensor.autocast import widen as widen
from wherry.amp.grad_scaler import GradScaler

__all__ = [
    "GradScaler",
    "autocast",
    "get_autocast_dtype",
    "has_fast_int16",
    "has_native_bfloat16",
    "is_autocast_available",
    "is_autocast_enabled",
]


def has_native_bfloat16() -> bool:
    """Whether products of bfloat16 run on AVX-512 BF16 or AMX, rather than as float32."""
    return _C.multiplies_bfloat16()


def has_fast_int16() -> bool:
    """Whether `set_float32_matmul_precision("high")` beats float32, by this CPU's features."""
    return _C.multiplies_int16_faster()


def is_autocast_available(device_type: str) -> bool:
    return device_type == "cpu"


def is_autocast_enabled(device_type: str = "cpu") -> bool:
    return is_autocast_available(device_type) and state.dtype is not None


def get_autocast_dtype(device_type: str = "cpu") -> _C.dtype:
    _require_cpu("get_autocast_dtype", device_type)
    return _C.bfloat16 if state.dtype is None else state.dtype


def _require_cpu(name: str, device_type: str) -> None:
    if not isinstance(device_type, str):
        raise ValueError(f"{name}: device_type must be a string, not {type(device_type).__name__}")
    if not is_autocast_available(device_type):
        raise RuntimeError(f"{name}: wherry runs on 'cpu' only, not on {device_type!r}")


class autocast(contextlib.ContextDecorator):
    """A context manager or decorator for the forward pass. Backward follows forward's dtypes.

    It warns where the CPU cannot multiply `dtype`: activations then take half the memory, but the
    step is no faster. `cache_enabled` changes nothing, since weights are never copied.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _C.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if enabled and device_type == "cuda":
            warnings.warn("autocast is disabled: there is no 'cuda' device", stacklevel=2)
        elif enabled:
            _require_cpu("autocast", device_type)
            dtype = get_autocast_dtype() if dtype is None else dtype
            if dtype not in NARROW:
                message = f"autocast is disabled: dtype must be bfloat16 or float16, not {dtype}"
                warnings.warn(message, stacklevel=2)
                enabled = False
            elif dtype is _C.float16 or not has_native_bfloat16():
                warnings.warn(_no_faster(dtype), stacklevel=2)
        self._applies = is_autocast_available(device_type)
        self._dtype = dtype if enabled else None

    def __enter__(self) -> autocast:
        state.outer.append(state.dtype)
        if self._applies:
            state.dtype = self._dtype
        return self

    def __exit__(self, *exception: object) -> None:
        state.dtype = state.outer.pop()


def _no_faster(dtype: _C.dtype) -> str:
    cause = "wherry only stores float16"
    if dtype is _C.bfloat16:
        cause = "this CPU has neither AVX-512 BF16 nor AMX"
    return (
        f"autocast: {cause}, so products are computed in float32. "
        "Activations take half the memory, but steps are no faster, and may be a little slower."
    )
