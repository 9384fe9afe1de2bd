"""Calling a module that has hooks."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from wherry._tensor import Tensor
from wherry.autograd import Function, is_grad_enabled

Gradients = tuple[Tensor | None, ...]


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


class CallHooks:
    """The hooks around one module's forward and backward passes."""

    def __init__(self) -> None:
        self.forward_pre: OrderedDict[int, Hook] = OrderedDict()
        self.forward: OrderedDict[int, Hook] = OrderedDict()
        self.backward_pre: OrderedDict[int, Hook] = OrderedDict()
        self.backward: OrderedDict[int, Hook] = OrderedDict()

    def call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        waiting = list(self.forward.values())
        result = None
        try:
            for hook in list(self.forward_pre.values()):
                args, kwargs = _before(hook, module, args, kwargs)
            taps = None
            if (self.backward or self.backward_pre) and is_grad_enabled():
                taps = _BackwardTaps(module, self)
                args = taps.on_inputs(args)
            result = module.forward(*args, **kwargs)
            while waiting:
                result = _after(waiting.pop(0), module, args, kwargs, result)
        except Exception:
            for hook in waiting:
                if hook.always_call:
                    _after(hook, module, args, kwargs, result)
            raise
        return result if taps is None else taps.on_outputs(result)


def _before(
    hook: Hook, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not hook.with_kwargs:
        changed = hook.function(module, args)
        if changed is None:
            return args, kwargs
        return (changed if isinstance(changed, tuple) else (changed,)), kwargs
    changed = hook.function(module, args, kwargs)
    if changed is None:
        return args, kwargs
    if not isinstance(changed, tuple) or len(changed) != 2:
        raise RuntimeError(
            f"a forward pre-hook must return None or (args, kwargs), but it returned {changed!r}"
        )
    return changed


def _after(
    hook: Hook, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> Any:
    inputs = (args, kwargs) if hook.with_kwargs else (args,)
    changed = hook.function(module, *inputs, result)
    return result if changed is None else changed


class _Tap(Function):
    """Passes tensors through, and shows all their gradients to one callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Gradients], Gradients], *tensors: Tensor) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tuple(tensor.detach() for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Gradients:
        return (None, *ctx.callback(grads))


def _wants_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _tap(values: tuple[Any, ...], callback: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """`callback` gets and returns a gradient for each of `values`, None where there is none."""
    places = [i for i, value in enumerate(values) if _wants_grad(value)]
    count = len(values)
    if not places:
        return values

    def spread(grads: Gradients) -> Gradients:
        by_place = dict(zip(places, grads, strict=True))
        changed = callback(tuple(by_place.get(i) for i in range(count)))
        return tuple(changed[i] for i in places)

    tapped = dict(zip(places, _Tap.apply(spread, *(values[i] for i in places)), strict=True))
    return tuple(tapped.get(i, value) for i, value in enumerate(values))


def _replaced(old: Gradients, new: Any) -> Gradients:
    if new is not None and len(new) != len(old):
        raise RuntimeError(f"a backward hook returned {len(new)} gradients, not {len(old)}")
    return old if new is None else tuple(new)


class _BackwardTaps:
    """Runs the backward hooks of one call."""

    def __init__(self, module: Any, hooks: CallHooks) -> None:
        self._module = module
        self._pre_hooks = list(hooks.backward_pre.values())
        self._hooks = list(hooks.backward.values())
        self._grad_output: Gradients = ()
        self._input_count = 0
        self._inputs_tapped = False

    def on_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._input_count = len(args)
        self._inputs_tapped = any(map(_wants_grad, args))
        return _tap(args, self._reached_inputs)

    def on_outputs(self, result: Any) -> Any:
        if not isinstance(result, tuple):
            return _tap((result,), self._reached_outputs)[0]
        tapped = _tap(result, self._reached_outputs)
        return type(result)(*tapped) if hasattr(result, "_fields") else tapped

    def _reached_outputs(self, grads: Gradients) -> Gradients:
        for hook in self._pre_hooks:
            grads = _replaced(grads, hook.function(self._module, grads))
        self._grad_output = grads
        if not self._inputs_tapped:
            self._reached_inputs((None,) * self._input_count)
        return grads

    def _reached_inputs(self, grads: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, ()
        for hook in self._hooks:
            grads = _replaced(grads, hook.function(self._module, grads, grad_output))
        return grads
