"""From the ops of `torch.export` to wherry's functions.

PyTorch's Python functions are generated from ATen's declarations, so most ops take the arguments
of our function with the same name. The rest are adapted here, in `layers` and in `recurrent`.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from wherry import _C, _ops, amp, autograd, linalg, special
from wherry._tensor import Tensor
from wherry._tensor import functions as _functions
from wherry._tensor.functions import _indexing, counting
from wherry.interop import experts, layers, recurrent

Function = Callable[..., Any]

# These depend on strides, and ours need not be PyTorch's.
_LEFT_OUT = ("as_strided", "empty_strided", "is_contiguous", "numpy")
_ON_SIZES = "add and_ eq floordiv ge getitem gt le lt mod mul ne neg or_ pow sub truediv"
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


class UnsupportedError(NotImplementedError):
    """A module uses ops that wherry lacks. `ops` gives the modules that use each."""

    def __init__(self, ops: dict[str, list[str]]) -> None:
        self.ops = ops
        lines = [f"  {op}, in {', '.join(modules)}" for op, modules in sorted(ops.items())]
        super().__init__("\n".join(["from_torch: wherry does not support", *lines]))


def _to(
    x: Tensor,
    *args: Any,
    dtype: _C.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    return x.to(*(argument for argument in args if argument is not None), dtype=dtype, copy=copy)


def _slice(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return _ops.slice(x, dim, start or 0, sys.maxsize if end is None else end, step)


def _index(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if item is None else item for item in indices)


def _index_put_(
    x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    _indexing.assign(x, _index(indices), values, accumulate)
    return x


def _unique(function: Function) -> Function:
    """ATen gives the inverse and the counts whether or not they are asked for."""
    return lambda x, return_inverse=False, return_counts=False, dim=None: function(
        x, return_inverse=True, return_counts=True, dim=dim
    )


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise RuntimeError(f"from_torch: a condition that tracing relied on fails: {message}")


def _with_grad(enabled: bool, graph: Function, *operands: Any) -> Any:
    with autograd.set_grad_enabled(enabled and _C.is_grad_enabled()):
        return graph(*operands)


def _with_autocast(
    device: str, dtype: _C.dtype, enabled: bool, cache: bool, graph: Function, *operands: Any
) -> Any:
    with amp.autocast(device, dtype, enabled and device == "cpu"):
        return graph(*operands)


def _adapted() -> dict[str, Function]:
    return {
        "view": Tensor.reshape,
        "view.dtype": Tensor.view,
        "view_as": Tensor.reshape_as,
        "_unsafe_view": Tensor.reshape,
        "alias": _ops.alias,
        "lift_fresh_copy": Tensor.clone,
        "numpy_T": lambda x: x.T,
        "mT": lambda x: x.mT,
        "to": _to,
        "_to_copy": functools.partial(_to, copy=True),
        "slice": _slice,
        "index": lambda x, indices: x[_index(indices)],
        "index_put_": _index_put_,
        "index_put": lambda x, *args: _index_put_(x.clone(), *args),
        "fill": lambda x, value: x.clone().fill_(value),
        "copy": lambda x, source, non_blocking=False: _ops.copy(x, source),
        "add.Scalar": _ops.add,
        "sub.Scalar": _ops.sub,
        "rsub.Scalar": lambda x, other, alpha=1: _ops.sub(other, x, alpha),
        "unsafe_chunk": Tensor.chunk,
        "unsafe_split": Tensor.split,
        "_grouped_mm": experts.grouped_mm,
        "unique_consecutive": _unique(counting.unique_consecutive),
        "_unique2": lambda x, sorted=True, *flags, **named: _unique(counting.unique)(x),
        "unique_dim": lambda x, dim, *flags, **named: _unique(counting.unique)(x, dim=dim),
        "lift_fresh": _ops.alias,
        "nonzero_numpy": _indexing.positions,
        "_softmax": lambda x, dim, half_to_float: x.softmax(dim),
        "_log_softmax": lambda x, dim, half_to_float: x.log_softmax(dim),
        "sym_size": Tensor.size,
        "sym_numel": lambda x: x.numel(),
        "item": lambda x: x.item(),
        "_local_scalar_dense": lambda x: x.item(),
        "_assert_scalar": _require,
        # Later nodes read the result of an op that changes its argument's shape or history.
        **{
            f"{n}_": getattr(Tensor, n)
            for n in ("detach", "squeeze", "unsqueeze", "t", "transpose")
        },
        **{f"__{i}{n}__": getattr(Tensor, f"__{i}{n}__") for n in _BITWISE for i in ("", "i")},
        **{f"linalg_{name}": getattr(linalg, name) for name in linalg.__all__ if name.islower()},
        **{f"special_{name}": getattr(special, name) for name in special.__all__},
    }


@functools.cache
def _table() -> dict[str, Function]:
    same = {
        name: function
        for family in _functions.FAMILIES
        for name, function, _ in _functions.members(family)
        if name not in _LEFT_OUT and family not in ("settings", "exchange")
    }
    aten = same | _adapted() | layers.adapted() | recurrent.adapted()
    return {
        **{f"aten.{name}": function for name, function in aten.items()},
        **{name: getattr(operator, name) for name in _ON_SIZES.split()},
        "transformers.grouped_mm_fallback": experts.grouped_mm,
        "sym_max": max,
        "sym_min": min,
        "sym_float": float,
        "sym_int": int,
        "sym_sum": sum,
        "ceil": math.ceil,
        "floor": math.floor,
        "trunc": math.trunc,
        "_sym_sqrt": math.sqrt,
        "sym_not": operator.not_,
        "sym_ite": lambda holds, yes, no: yes if holds else no,
        "cond": lambda holds, yes, no, operands: (yes if holds else no)(*operands),
        "wrap_with_set_grad_enabled": _with_grad,
        "wrap_with_autocast": _with_autocast,
    }


@functools.cache
def find(op: str) -> Function:
    """The function for an op such as "aten.add.Tensor": the overload's own, or the op's."""
    for name in (op, op.rpartition(".")[0]):
        if name in _table():
            return _table()[name]
    raise UnsupportedError({op: ["the model"]})
