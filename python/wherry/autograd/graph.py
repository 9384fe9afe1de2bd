"""Control over what the tape saves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wherry import _C
from wherry._C import Node
from wherry._tensor import Tensor

__all__ = ["Node", "saved_tensors_hooks"]


class saved_tensors_hooks:
    """In this block the tape keeps `pack_hook(tensor)`, and `unpack_hook` of that must give the
    tensor back."""

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        _C.push_saved_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C.pop_saved_hooks()
