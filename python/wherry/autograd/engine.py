"""Gradients, added to `.grad` or given back."""

from __future__ import annotations

from typing import Any

from wherry import _C
from wherry._tensor import Tensor
from wherry._tensor.tape import Gradients, Tensors, after_backward, backward, gradients_of, listed

__all__ = ["after_backward", "backward", "grad"]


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
    roots, wanted = listed("outputs", outputs), listed("inputs", inputs)
    found: list[Any] = _C.run_backward(
        roots,
        gradients_of(grad_outputs, len(roots)),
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
