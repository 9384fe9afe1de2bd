"""The dtype that `wherry.autocast` has put in force, for the functions that obey it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import overload

from wherry import _C
from wherry._tensor.tensor import Tensor

NARROW = (_C.bfloat16, _C.float16)


class _State(threading.local):
    dtype: _C.dtype | None = None  # None outside autocast.

    def __init__(self) -> None:
        self.outer: list[_C.dtype | None] = []


state = _State()


@contextlib.contextmanager
def restored(dtype: _C.dtype | None) -> Iterator[None]:
    """Runs a block under an earlier `state.dtype`, as a recomputation must."""
    current, state.dtype = state.dtype, dtype
    try:
        yield
    finally:
        state.dtype = current


def lower(tensor: Tensor) -> Tensor:
    """`tensor` in autocast's dtype. Outside autocast, and for float64 and integers, itself."""
    dtype = state.dtype
    if dtype is None or not (tensor.dtype is _C.float32 or tensor.dtype in NARROW):
        return tensor
    return tensor.to(dtype)


@overload
def widen(tensor: Tensor) -> Tensor: ...
@overload
def widen(tensor: None) -> None: ...
def widen(tensor: Tensor | None) -> Tensor | None:
    """A 16-bit float as float32, for kernels that have no narrow form. Anything else, itself."""
    return tensor.to(_C.float32) if tensor is not None and tensor.dtype in NARROW else tensor
