"""The one place where `Tensor` gains what is built on top of it: functions and operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from wherry import _C, _ops
from wherry._tensor import foreign, functions, legacy, printing, tape
from wherry._tensor._methods import Methods
from wherry._tensor.functions import _indexing, arithmetic, exchange, products
from wherry._tensor.tensor import Tensor

_Op: TypeAlias = Callable[[Any, Any], Tensor]
_Operator: TypeAlias = Callable[[Tensor, Any], Tensor]


def _foreign(op: _Op, a: Any, b: Any, error: TypeError) -> Any:
    """What an operator gives when its op refuses an operand: arrays are converted."""
    other = b if isinstance(a, _C.TensorBase) else a
    if isinstance(other, (_C.TensorBase, int, float)):
        raise error
    if not hasattr(other, "__array__"):
        return NotImplemented
    converted = foreign.shared(other) if foreign.is_foreign(other) else exchange.tensor(other)
    return op(a, converted) if other is b else op(converted, b)


def _forward(op: _Op) -> _Operator:
    def operate(self: Tensor, other: Any) -> Any:
        try:
            return op(self, other)
        except TypeError as error:
            return _foreign(op, self, other, error)

    return operate


def _reflected(op: _Op) -> _Operator:
    def operate(self: Tensor, other: Any) -> Any:
        try:
            return op(other, self)
        except TypeError as error:
            return _foreign(op, other, self, error)

    return operate


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if not (isinstance(a, _C.TensorBase) and isinstance(b, _C.TensorBase)):
        raise TypeError("matmul: both operands must be tensors")
    return products.matmul(a, b)


def _invert(x: Tensor) -> Tensor:
    if x.dtype.is_floating_point:
        raise TypeError(f"~ needs integers or bool, not {x.dtype}")
    return _ops.bitwise_not(x)


def _backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    tape.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


# Python's name of each operator that has three forms, and the op's.
ARITHMETIC = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "floordiv": "div_floor",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OWN = ("input", "self", "return")


def _operators() -> Iterator[tuple[str, Callable[..., Any]]]:
    for name, op_name in ARITHMETIC.items():
        op = arithmetic.pow if name == "pow" else getattr(_ops, op_name)
        yield f"__{name}__", _forward(op)
        yield f"__r{name}__", _reflected(op)
        yield f"__i{name}__", _forward(getattr(_ops, f"{op_name}_"))
    for name in COMPARISONS:
        yield f"__{name}__", _forward(getattr(_ops, name))


def _takes_more_tensors(method: Callable[..., Any]) -> bool:
    others = (text for name, text in method.__annotations__.items() if name not in _OWN)
    return any("Tensor" in text or "Operand" in text or "P.args" in text for text in others)


def register() -> None:
    methods: dict[str, Any] = {
        name: foreign.welcoming(method, "wherry", f"Tensor.{name}")
        if _takes_more_tensors(method)
        else method
        for name, method in functions.methods().items()
    }
    methods.update(
        _operators(),
        __matmul__=_forward(_matmul),
        __rmatmul__=_reflected(_matmul),
        __neg__=methods["neg"],
        __pos__=methods["positive"],
        __abs__=methods["abs"],
        __invert__=_invert,
        __getitem__=_indexing.read,
        __setitem__=_indexing.assign,
        __init__=legacy.initialize,
        __repr__=printing.describe,
        __array_wrap__=lambda self, array, *_: exchange.as_tensor(array),
        __torch_function__=classmethod(foreign.torch_function),
        __rdiv__=_reflected(_ops.div),
        new=legacy.new,
        backward=_backward,
    )
    for name, method in methods.items():
        setattr(Methods, name, method)
    _C.dtype.__torch_function__ = methods["__torch_function__"]  # type: ignore[attr-defined]
