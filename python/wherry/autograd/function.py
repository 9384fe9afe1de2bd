"""Ops whose backward the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from wherry import _C
from wherry._tensor import Tensor
from wherry.autograd.grad_mode import no_grad


class FunctionCtx:
    """What `forward` leaves for `backward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        for tensor in tensors:
            if tensor is not None and not isinstance(tensor, _C.TensorBase):
                raise TypeError(f"save_for_backward takes tensors, not {type(tensor).__name__}")
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        self._materialize_grads = value


def _run_backward(
    function: type[Function], ctx: FunctionCtx, grads: list[Tensor], saved: list[Tensor]
) -> tuple[Any, ...]:
    ctx.saved_tensors = tuple(saved)
    try:
        result = function.backward(ctx, *grads)
    finally:
        ctx.saved_tensors = ()
    results = tuple(result) if isinstance(result, (tuple, list)) else (result,)
    for gradient in results:
        if gradient is not None and not isinstance(gradient, _C.TensorBase):
            raise TypeError(
                f"{function.__name__}.backward must return tensors or None, "
                f"not {type(gradient).__name__}"
            )
    return results


class Function:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`."""

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Define it to write a `forward` that takes no `ctx`."""
        raise NotImplementedError("this Function's forward takes the context itself")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a Function must define backward to be differentiated")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs and takes_ctx:
            raise TypeError("apply() takes no keyword arguments")
        if not takes_ctx:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        recorded = _C.is_grad_enabled()
        ctx = FunctionCtx(tuple(isinstance(x, _C.TensorBase) and x.requires_grad for x in args))
        with no_grad():
            if takes_ctx:
                result = cls.forward(ctx, *args)
            else:
                result = cls.forward(*args)
                cls.setup_context(ctx, args, result)
        if not recorded or not any(ctx.needs_input_grad):
            return result

        outputs = result if isinstance(result, tuple) else (result,)
        # The node holds the context, so the context must not hold the node's tensors.
        marked = ctx.saved_tensors, ctx._dirty, ctx._non_differentiable
        ctx.saved_tensors = ctx._dirty = ctx._non_differentiable = ()
        backward = functools.partial(_run_backward, cls, ctx)
        tracked: list[Any] = _C.record_function(
            cls.__name__, args, outputs, *marked, ctx._materialize_grads, backward
        )
        outputs = tuple(old if new is None else new for old, new in zip(outputs, tracked))
        return outputs if isinstance(result, tuple) else outputs[0]


class _LastDerivative(Function):
    """Passes gradients on, and refuses to differentiate them by `sources`."""

    @staticmethod
    def forward(ctx: Any, gradients: tuple[Any, ...], *sources: Any) -> tuple[Any, ...]:
        return gradients

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("cannot differentiate twice through a once_differentiable backward")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that cannot itself be differentiated."""

    @functools.wraps(backward)
    def checked(ctx: FunctionCtx, *grads: Any) -> Any:
        with no_grad():
            result = backward(ctx, *grads)
        gradients = tuple(result) if isinstance(result, (tuple, list)) else (result,)
        return _LastDerivative.apply(gradients, *grads, *ctx.saved_tensors)

    return checked
