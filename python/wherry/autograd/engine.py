"""Runs the tape backward."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from wherry import _C

if TYPE_CHECKING:
    from wherry._tensor import Tensor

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


def _listed(name: str, given: Any, allow_none: bool = False) -> tuple[Any, ...]:
    if isinstance(given, _C.TensorBase):
        return (given,)
    tensors = tuple(given)
    for tensor in tensors:
        if not isinstance(tensor, _C.TensorBase) and not (allow_none and tensor is None):
            raise TypeError(f"{name} must be tensors, not {type(tensor).__name__}")
    if not tensors:
        raise RuntimeError(f"{name} cannot be empty")
    return tensors


def _gradients(given: Gradients, count: int) -> tuple[Tensor | None, ...]:
    if given is None:
        return ()
    gradients = _listed("the gradients", given, allow_none=True)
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
    roots = _listed("tensors", tensors)
    outer = _running.callbacks
    waiting: list[Callable[[bool], None]] = []
    _running.callbacks = waiting if outer is None else outer
    try:
        _C.run_backward(
            roots,
            _gradients(grad_tensors, len(roots)),
            () if inputs is None else _listed("inputs", inputs),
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


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """The gradients of `outputs` by `inputs`. No `.grad` changes."""
    if is_grads_batched or not only_inputs:
        raise NotImplementedError("grad: is_grads_batched and only_inputs=False are not supported")
    roots, wanted = _listed("outputs", outputs), _listed("inputs", inputs)
    found: list[Any] = _C.run_backward(
        roots,
        _gradients(grad_outputs, len(roots)),
        wanted,
        bool(create_graph if retain_graph is None else retain_graph),
        bool(create_graph),
        False,
    )
    for index, tensor in enumerate(wanted):
        if found[index] is None and materialize_grads:
            found[index] = _C.zeros(tensor.shape, tensor.dtype)
        elif found[index] is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {index} appears to not have been used in the graph. "
                "Set allow_unused=True if this is the desired behavior"
            )
    return tuple(found)
