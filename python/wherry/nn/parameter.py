"""Tensors that a Module registers when they are assigned to it."""

from __future__ import annotations

import copy
from typing import Any

from wherry import _C
from wherry._tensor import Tensor, foreign


def _source(kind: str, data: Tensor | None) -> Tensor:
    if data is None:
        return _C.zeros((0,), _C.float32)
    if foreign.is_foreign(data):
        return foreign.shared(data)
    if not isinstance(data, Tensor):
        raise TypeError(f"{kind}: data must be a Tensor, not {type(data).__name__}")
    return data


class Parameter(Tensor):
    """A trainable leaf that shares the memory of `data`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        _C.TensorBase.__init__(self, _source("Parameter", data))
        self.requires_grad = requires_grad
        _C.set_role(self, "parameter")

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        result = memo[id(self)] = type(self)(self.detach().clone(), self.requires_grad)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return Parameter, (self.detach(), self.requires_grad), vars(self) or None


class Buffer(Tensor):
    """State that is not trained; it is left out of `state_dict()` unless `persistent`."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        _C.TensorBase.__init__(self, _source("Buffer", data))
        self.persistent = persistent
