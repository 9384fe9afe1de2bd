"""The tensor functions, by family.

A function's first parameter says where it appears. `input` makes it a function of `wherry` and a
method of `Tensor`, `self` makes it a method alone, and any other name makes it a function alone.
Functions that give tensors gain `out=` as they are exported.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types, foreign
from wherry._tensor.functions import _common
from wherry._tensor.tensor import Tensor

FAMILIES = (
    *("creation", "sampling", "exchange", "conversion", "casts", "views", "joining"),
    *("rearranging", "gathering", "pointwise", "arithmetic", "comparison", "reduction"),
    *("statistics", "sorting", "counting", "products", "contraction", "matrices"),
    *("equivalents", "settings"),
)

Function = Callable[..., Any]


def members(family: str) -> Iterator[tuple[str, Function, str]]:
    """A family's functions, each with its name and the name of its first parameter."""
    module = importlib.import_module(f"{__name__}.{family}")
    for name, value in vars(module).items():
        if isinstance(value, FunctionType) and value.__module__ == module.__name__:
            code = getattr(value, "__wrapped__", value).__code__
            if not name.startswith("_"):
                yield name, value, code.co_varnames[0] if code.co_argcount else ""


def methods() -> dict[str, Function]:
    return {
        name: function
        for family in FAMILIES
        for name, function, first in members(family)
        if first in ("input", "self")
    }


def exported() -> dict[str, Function]:
    return {
        name: _public(family, name, function)
        for family in FAMILIES
        for name, function, first in members(family)
        if first != "self"
    }


def _public(family: str, name: str, function: Function) -> Function:
    if family in ("exchange", "settings") or name == "is_tensor":
        return function
    if family in ("conversion", "views"):
        return foreign.welcoming(function, "wherry", name)
    return _with_out(name, function)


def _with_out(name: str, function: Function) -> Function:
    @functools.wraps(function)
    def public(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if "torch" in sys.modules:
            args, kwargs = foreign.adopted(args), kwargs and foreign.adopted(kwargs)
        if "dtype" in kwargs:
            kwargs["dtype"] = _types.as_dtype(kwargs["dtype"])
        result = function(*args, **kwargs)
        if out is None:
            return result
        if not isinstance(result, tuple):
            return _store(name, result, out)
        stored = (_store(name, *pair) for pair in zip(result, out, strict=True))
        return tuple.__new__(type(result), stored)

    # Pickle finds a function by these.
    public.__module__, public.__name__, public.__qualname__ = "wherry", name, name
    return public


def _store(name: str, result: Tensor, out: Tensor) -> Tensor:
    if not (isinstance(result, _C.TensorBase) and isinstance(out, _C.TensorBase)):
        raise TypeError(f"{name}: out= needs a tensor for each tensor of the result")
    if result.requires_grad or (out.requires_grad and _C.is_grad_enabled()):
        raise RuntimeError(f"{name}: out= cannot be differentiated, but an argument requires grad")
    _common.require_castable(name, result.dtype, out.dtype)
    if out.shape != result.shape:
        out._set_data(_C.zeros(result.shape, out.dtype))
    return _ops.copy_(out, result)
