"""Runs the tape backward."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any

from wherry import _C
from wherry._tensor.tensor import Tensor

Tensors = Tensor | Iterable[Tensor]
Gradients = Tensor | Iterable[Tensor | None] | None


class _Running(threading.local):
    #: What waits for the outermost `backward` to end; None outside one.
    callbacks: list[Callable[[bool], None]] | None = None


_running = _Running()


def after_backward(callback: Callable[[bool], None]) -> None:
    """For hooks: calls `callback(succeeded)` when the outermost `backward` ends."""
    if _running.callbacks is None:
        raise RuntimeError("after_backward is for hooks that backward calls")
    _running.callbacks.append(callback)


def listed(name: str, given: Any, allow_none: bool = False) -> tuple[Any, ...]:
    if isinstance(given, _C.TensorBase):
        return (given,)
    tensors = tuple(given)
    for tensor in tensors:
        if not isinstance(tensor, _C.TensorBase) and not (allow_none and tensor is None):
            raise TypeError(f"{name} must be tensors, not {type(tensor).__name__}")
    if not tensors:
        raise RuntimeError(f"{name} cannot be empty")
    return tensors


def gradients_of(given: Gradients, count: int) -> tuple[Tensor | None, ...]:
    if given is None:
        return ()
    gradients = listed("the gradients", given, allow_none=True)
    if len(gradients) != count:
        raise RuntimeError(f"got {count} tensors and {len(gradients)} gradients")
    return gradients


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `.grad` of `inputs`, or of all leaves."""
    roots = listed("tensors", tensors)
    outer = _running.callbacks
    waiting: list[Callable[[bool], None]] = []
    _running.callbacks = waiting if outer is None else outer
    try:
        _C.run_backward(
            roots,
            gradients_of(grad_tensors, len(roots)),
            () if inputs is None else listed("inputs", inputs),
            bool(create_graph if retain_graph is None else retain_graph),
            bool(create_graph),
            True,
        )
        while waiting:
            waiting.pop(0)(True)
    finally:
        _running.callbacks = outer
        for callback in waiting:
            callback(False)
