"""Copies of saved state, made in two passes: tensors that take no memory yet, then their values."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wherry import _C
from wherry._tensor import Tensor
from wherry.autograd import no_grad


@dataclass(frozen=True)
class Unread:
    """Stands in a state dict for a tensor that is read a block at a time."""

    shape: tuple[int, ...]
    dtype: _C.dtype
    read_into: Callable[[Tensor], None]


class Copies:
    def __init__(self) -> None:
        self._pairs: list[tuple[Tensor, Any]] = []

    def into(self, target: Tensor, source: Tensor | Unread | float) -> Tensor:
        self._pairs.append((target, source))
        return target

    def of(self, value: Any, param: Tensor | None = None, dtype: _C.dtype | None = None) -> Any:
        """A copy of nested values, whose tensors live where `param` does."""
        if isinstance(value, Tensor | Unread):
            layout = value.shape, dtype or value.dtype
            empty = _C.zeros(*layout) if param is None else _C.zeros_beside(param, *layout)
            return self.into(empty, value)
        if type(value) is dict:
            return {key: self.of(item, param) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self.of(item, param) for item in value)
        return copy.deepcopy(value)

    def fill(self) -> None:
        with no_grad():
            for target, source in self._pairs:
                if isinstance(source, Unread):
                    source.read_into(target)
                else:
                    target.copy_(source)
