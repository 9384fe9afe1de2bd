"""Python's operators, on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from wherry import _C, _ops
from wherry._functions import _indexing, arithmetic, exchange, products
from wherry._methods import Methods

if TYPE_CHECKING:
    from wherry._tensor import Tensor

_Op: TypeAlias = "Callable[[Any, Any], Tensor]"
_Operator: TypeAlias = "Callable[[Tensor, Any], Tensor]"


def _foreign(op: _Op, a: Any, b: Any, error: TypeError) -> Any:
    """What an operator gives when its op refuses an operand: arrays are converted."""
    other = b if isinstance(a, _C.TensorBase) else a
    if isinstance(other, (_C.TensorBase, int, float)):
        raise error
    if not hasattr(other, "__array__"):
        return NotImplemented
    return op(a, exchange.tensor(b)) if other is b else op(exchange.tensor(a), b)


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


def _forms(op: _Op, op_: _Op) -> tuple[_Operator, _Operator, _Operator]:
    return _forward(op), _reflected(op), _forward(op_)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if not (isinstance(a, _C.TensorBase) and isinstance(b, _C.TensorBase)):
        raise TypeError("matmul: both operands must be tensors")
    return products.matmul(a, b)


def _invert(x: Tensor) -> Tensor:
    if x.dtype.is_floating_point:
        raise TypeError(f"~ needs integers or bool, not {x.dtype}")
    return _ops.bitwise_not(x)


class Operators(Methods):
    __add__, __radd__, __iadd__ = _forms(_ops.add, _ops.add_)
    __sub__, __rsub__, __isub__ = _forms(_ops.sub, _ops.sub_)
    __mul__, __rmul__, __imul__ = _forms(_ops.mul, _ops.mul_)
    __truediv__, __rtruediv__, __itruediv__ = _forms(_ops.div, _ops.div_)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms(_ops.div_floor, _ops.div_floor_)
    __mod__, __rmod__, __imod__ = _forms(_ops.remainder, _ops.remainder_)
    __pow__, __rpow__, __ipow__ = _forms(arithmetic.pow, _ops.pow_)
    __and__, __rand__, __iand__ = _forms(_ops.bitwise_and, _ops.bitwise_and_)
    __or__, __ror__, __ior__ = _forms(_ops.bitwise_or, _ops.bitwise_or_)
    __xor__, __rxor__, __ixor__ = _forms(_ops.bitwise_xor, _ops.bitwise_xor_)
    __lshift__, __rlshift__, __ilshift__ = _forms(_ops.bitwise_left_shift, _ops.bitwise_left_shift_)
    __rshift__, __rrshift__, __irshift__ = _forms(
        _ops.bitwise_right_shift, _ops.bitwise_right_shift_
    )
    __matmul__, __rmatmul__ = _forward(_matmul), _reflected(_matmul)
    __lt__, __le__ = _forward(_ops.lt), _forward(_ops.le)
    __gt__, __ge__ = _forward(_ops.gt), _forward(_ops.ge)
    __eq__, __ne__ = _forward(_ops.eq), _forward(_ops.ne)  # type: ignore[assignment]
    __hash__ = object.__hash__
    __getitem__ = _indexing.read
    __setitem__ = _indexing.assign
    __neg__, __pos__, __abs__ = Methods.neg, Methods.positive, Methods.abs
    __invert__ = _invert
