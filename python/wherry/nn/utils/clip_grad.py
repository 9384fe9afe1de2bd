"""Gradient clipping. It reads no value, so a static step pays nothing extra for it."""

from __future__ import annotations

from collections.abc import Iterable

import wherry
from wherry import _ops, amp
from wherry._tensor import Tensor
from wherry.autograd import no_grad

Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together. `error_if_nonfinite` has to read it."""
    order = float(norm_type)
    with no_grad():
        norms = [amp.widen(_ops.vector_norm(t, range(t.ndim), order)) for t in _listed(tensors)]
        if not norms:
            return wherry.zeros(())
        total = _ops.vector_norm(wherry.stack(norms), (0,), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"the total norm of order {order} is not finite, so it cannot be clipped"
        )
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales the gradients, whose norm is `total_norm`, to a norm of at most `max_norm`."""
    with no_grad():
        scale = _ops.clamp_max(_ops.div(float(max_norm), _ops.add(total_norm, 1e-6)), 1.0)
        for grad in _gradients(parameters):
            _ops.mul_(grad, scale)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients to a joint norm of at most `max_norm`, and returns the norm before."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    with no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-clip_value, clip_value)
