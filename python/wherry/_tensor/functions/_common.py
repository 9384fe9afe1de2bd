"""Argument handling that the families share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypedDict, TypeVar

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")

Operand: TypeAlias = Tensor | float
Dims: TypeAlias = int | Sequence[int]


class Options(TypedDict, total=False):
    """The keywords of every function that makes a tensor, apart from its dtype."""

    device: str | _types.device | None
    requires_grad: bool
    layout: _types.layout | None
    pin_memory: bool


def finish(tensor: Tensor, options: Options) -> Tensor:
    if not options:
        return tensor
    for name in options.keys() - Options.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    _types.check_device(options.get("device"))
    if options.get("layout") not in (None, _types.layout.strided):
        raise NotImplementedError("only the strided layout is supported")
    if options.get("pin_memory"):
        raise RuntimeError("pin_memory needs an accelerator, and wherry runs on the CPU only")
    if options.get("requires_grad"):
        tensor.requires_grad = True
    return tensor


def integers(given: tuple[Any, ...], keyword: Sequence[int] | None = None) -> Sequence[int]:
    """The integers of `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    if keyword is not None:
        if given:
            raise TypeError("the sizes were given both by position and by keyword")
        return keyword
    if len(given) == 1 and isinstance(given[0], (tuple, list, range)):
        return given[0]
    return given


def wrap_dim(dim: int, ndim: int) -> int:
    bound = ndim or 1
    if not -bound <= dim < bound:
        raise IndexError(f"dimension {dim} is out of range: expected {-bound} to {bound - 1}")
    return dim + bound if dim < 0 else dim


def distinct_dims(dims: Dims, ndim: int) -> list[int]:
    listed = [wrap_dim(dim, ndim) for dim in integers((dims,))]
    if len(set(listed)) < len(listed):
        raise RuntimeError(f"a dimension appears twice in {dims}")
    return listed


def reduced_dims(x: Tensor, dim: Dims | None) -> Sequence[int]:
    """The dimensions that a reduction removes. None and () both mean all."""
    if type(dim) is int:
        return (dim,)
    return (dim is not None and distinct_dims(dim, x.ndim)) or tuple(range(x.ndim))


def length_of(x: Tensor, dim: int) -> int:
    """The size of a dimension, where a tensor without any counts as a vector."""
    return (x.shape or (1,))[wrap_dim(dim, x.ndim)]


def cast(x: Tensor, dtype: _C.dtype | None) -> Tensor:
    return x if dtype is None or dtype is x.dtype else _ops.cast(x, _types.as_dtype(dtype))


def floating(x: Tensor) -> Tensor:
    return x if x.dtype.is_floating_point else _ops.cast(x, _types.defaults.dtype)


def as_operand(value: Operand, dtype: _C.dtype) -> Tensor:
    if isinstance(value, _C.TensorBase):
        return cast(value, dtype)
    return _ops.full((), value, dtype)


def castable(source: _C.dtype, target: _C.dtype) -> bool:
    if source.is_floating_point:
        return target.is_floating_point
    return source is _C.bool or target is not _C.bool


def require_castable(name: str, source: _C.dtype, target: _C.dtype) -> None:
    if not castable(source, target):
        raise RuntimeError(f"{name}: the result is {source}, which cannot be stored as {target}")


def require_ndim(name: str, ndim: int, *tensors: Tensor) -> None:
    for x in tensors:
        if x.ndim != ndim:
            raise RuntimeError(f"{name}: expected {ndim} dimensions, got shape {list(x.shape)}")


def takes_axis(function: Callable[P, R]) -> Callable[P, R]:
    """Accepts NumPy's `axis` and `keepdims` too, as PyTorch does."""

    @functools.wraps(function)
    def renaming(*args: P.args, **kwargs: P.kwargs) -> R:
        if "axis" in kwargs and "dim" not in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        if "keepdims" in kwargs and "keepdim" not in kwargs:
            kwargs["keepdim"] = kwargs.pop("keepdims")
        return function(*args, **kwargs)

    return renaming


def in_place(
    function: Callable[Concatenate[Tensor, P], Tensor],
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The in-place method of a function that has no in-place op."""
    name = f"{function.__name__}_"

    def write(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        # Backward may need the values that are about to be overwritten.
        source = _ops.cast(self, self.dtype) if _C.is_grad_enabled() else self
        result = function(source, *args, **kwargs)
        require_castable(name, result.dtype, self.dtype)
        if result.shape != self.shape:
            raise RuntimeError(f"{name}: the result {result.shape} does not fit {self.shape}")
        return _ops.copy_(self, result)

    write.__module__, write.__name__, write.__qualname__ = function.__module__, name, name
    return write


Binary: TypeAlias = Callable[[Operand, Operand], Tensor]


def declared_binary(name: str, module: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """An op on two tensors and its in-place form, with PyTorch's names for the arguments."""
    op: Binary = getattr(_ops, name)
    op_: Binary = getattr(_ops, f"{name}_")

    def function(input: Operand, other: Operand) -> Tensor:
        return op(input, other)

    def writing(self: Tensor, other: Operand) -> Tensor:
        return op_(self, other)

    function.__module__ = writing.__module__ = module
    return function, writing
