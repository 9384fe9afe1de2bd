"""PyTorch's CPU tensors, taken in without a copy. PyTorch is never imported for this."""

from __future__ import annotations

import functools
from collections.abc import Callable
from sys import modules
from types import FunctionType
from typing import Any, TypeVar, cast

from wherry import _C
from wherry._tensor.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_MAX_DEPTH = 4
# The types that need no second look. Tensor's subclasses join as they are met.
_PLAIN: set[type] = {Tensor, int, float, bool, str, type(None), _C.dtype}


def is_foreign(value: object) -> bool:
    return isinstance(value, getattr(modules.get("torch"), "Tensor", ()))


def shared(tensor: Any) -> Tensor:
    """A wherry tensor on the memory of a PyTorch tensor."""
    if tensor.requires_grad:
        raise ValueError(
            "this PyTorch tensor requires grad, and no gradient can reach it from wherry. Pass "
            "tensor.detach(), or convert the module that made it with wherry.from_torch"
        )
    dtype = getattr(_C, str(tensor.dtype).removeprefix("torch."), None)
    if not (
        isinstance(dtype, _C.dtype) and tensor.is_cpu and tensor.layout == modules["torch"].strided
    ):
        raise TypeError(
            f"wherry cannot take a PyTorch tensor of {tensor.dtype} with {tensor.layout} on "
            f"{tensor.device}: make it a dense CPU tensor of a dtype that wherry has"
        )
    return _C.from_array(tensor) if tensor.numel() else _C.zeros(tensor.shape, dtype)


def adopted(value: Any, depth: int = 0) -> Any:
    """`value` with wherry's tensors in place of PyTorch's. Itself, if it holds none."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is tuple or kind is list or kind is dict:
        old = value.values() if kind is dict else value
        if depth == _MAX_DEPTH or _PLAIN.issuperset(map(type, old)):
            return value
        new = [adopted(item, depth + 1) for item in old]
        if all(a is b for a, b in zip(new, old)):
            return value
        return dict(zip(value, new)) if kind is dict else kind(new)
    if isinstance(value, Tensor):
        _PLAIN.add(kind)
    return shared(value) if is_foreign(value) else value


def welcoming(function: F, module: str, name: str) -> F:
    """`function`, taking PyTorch's tensors too. Pickle will look for it as `name` in `module`."""

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if "torch" in modules:
            args, kwargs = adopted(args), kwargs and adopted(kwargs)
        return function(*args, **kwargs)

    public.__module__, public.__qualname__ = module, name
    return cast(F, public)


def torch_function(
    cls: type, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
) -> Any:
    """Runs a method of a PyTorch tensor as ours when it is given something of wherry's.

    That makes `labels.view_as(prediction)` work on what a PyTorch DataLoader gave.
    """
    name = getattr(function, "__name__", "")
    is_method = getattr(function, "__qualname__", "").startswith("Tensor")
    if not (is_method and is_foreign(args[0]) and hasattr(Tensor, name)):
        return NotImplemented
    return getattr(shared(args[0]), name)(*args[1:], **(kwargs or {}))


def welcome_all(namespace: dict[str, Any]) -> None:
    """Makes every function in a module's `__all__` welcoming."""
    for name in namespace["__all__"]:
        if isinstance(namespace[name], FunctionType):
            namespace[name] = welcoming(namespace[name], namespace["__name__"], name)
