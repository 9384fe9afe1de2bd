"""Derivatives of a function at a point. Those that run backward twice need ops that allow it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wherry import _ops
from wherry._tensor import Tensor, foreign
from wherry.autograd.engine import grad
from wherry.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Func = Callable[..., Any]
Tensors = tuple[Tensor, ...]


def _tensors(what: str, given: Any) -> Tensors:
    listed = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(x, Tensor) for x in listed):
        raise TypeError(f"the {what} must be a Tensor or a tuple of Tensors")
    return listed


def _like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


def _result(model: Any, values: Sequence[Tensor], create_graph: bool) -> Any:
    return _like(model, values if create_graph else [x.detach() for x in values])


def _evaluated(func: Func, inputs: Any, create_graph: bool) -> tuple[Tensors, Any, Tensors]:
    """The inputs as they are on the tape, the function's result, and that as a tuple."""
    leaves = tuple(
        _ops.alias(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _tensors("inputs", inputs)
    )
    result = func(*leaves)
    return leaves, result, _tensors("function's result", result)


def _vectors(v: Any, beside: Tensors) -> Tensors:
    if v is None and (len(beside) != 1 or beside[0].numel() != 1):
        raise RuntimeError("v can be left out only where it would be one number")
    vectors = (beside[0].new_ones(beside[0].shape),) if v is None else _tensors("vector v", v)
    found, wanted = ([list(x.shape) for x in side] for side in (vectors, beside))
    if found != wanted:
        raise RuntimeError(f"v has the shapes {found}, and must have {wanted}")
    return vectors


def _pulled(
    outputs: Tensors, inputs: Tensors, vectors: Tensors, create_graph: bool, strict: bool
) -> Tensors:
    """The vectors times the Jacobian. What depends on nothing gives zeros, unless `strict`."""
    pairs = [pair for pair in zip(outputs, vectors) if pair[0].requires_grad]
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if pairs:
        roots, weights = zip(*pairs)
        found = grad(roots, inputs, weights, True, create_graph, allow_unused=True)
    if strict and (len(pairs) < len(outputs) or any(x is None for x in found)):
        raise RuntimeError("an output is independent of an input, which strict=True forbids")
    return tuple(x.new_zeros(x.shape) if g is None else g for x, g in zip(inputs, found))


@enable_grad()
def vjp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and `v` times its Jacobian."""
    leaves, result, outputs = _evaluated(func, inputs, create_graph)
    product = _pulled(outputs, leaves, _vectors(v, outputs), create_graph, strict)
    return _result(result, outputs, create_graph), _result(inputs, product, create_graph)


@enable_grad()
def jvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and its Jacobian times `v`."""
    leaves, result, outputs = _evaluated(func, inputs, create_graph)
    # Backward is linear in its seeds, so its own backward multiplies from the other side.
    seeds = tuple(y.new_zeros(y.shape).requires_grad_() for y in outputs)
    pulled = _pulled(outputs, leaves, seeds, True, strict)
    product = _pulled(pulled, seeds, _vectors(v, leaves), create_graph, strict)
    return _result(result, outputs, create_graph), _result(result, product, create_graph)


@enable_grad()
def jacobian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and input, a tensor with the dimensions of both. One backward a row."""
    leaves, result, outputs = _evaluated(func, inputs, create_graph)
    blocks = []
    for output in outputs:
        one = (output.new_ones(()),)
        rows = [_pulled((y,), leaves, one, create_graph, strict) for y in output.flatten()]
        columns = [
            _ops.cat([x.new_zeros(0), *(row[i].flatten() for row in rows)], 0).view(
                output.shape + x.shape
            )
            for i, x in enumerate(leaves)
        ]
        blocks.append(_result(inputs, columns, create_graph))
    return _like(result, blocks)


def _gradient_of(func: Func, inputs: Any, strict: bool, values: list[Tensor]) -> Func:
    """A scalar function's gradient, as a function. The scalar is appended to `values`."""

    def gradient(*leaves: Tensor) -> Any:
        values.append(value := func(*leaves))
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise RuntimeError("the function must return a Tensor with a single element")
        return _like(inputs, _pulled((value,), leaves, _vectors(None, (value,)), True, strict))

    return gradient


def hessian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    return jacobian(_gradient_of(func, inputs, strict, []), inputs, create_graph, strict)


def vhp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """A scalar function's result, and `v` times its Hessian."""
    values: list[Tensor] = []
    _, product = vjp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)
    return _result(None, values, create_graph), product


hvp = vhp  # A Hessian is symmetric.

foreign.welcome_all(globals())
