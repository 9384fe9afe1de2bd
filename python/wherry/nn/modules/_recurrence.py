"""The arithmetic of recurrent cells."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import wherry
from wherry import _C, _ops, amp, autograd
from wherry._tensor import Tensor
from wherry.autograd.function import Function
from wherry.nn import functional as F

State = tuple[Tensor, ...]  # The output, and for an LSTM its cell.
GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
# Enough rows to pay for packing the weights, and for adding up their gradients.
_CHUNK_ROWS = 1024
_CHUNK_STEPS = 128


def mode_of(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


def initial_state(
    given: Tensor | Sequence[Tensor] | None, input: Tensor, shapes: list[tuple[int, ...]]
) -> State:
    if given is None:
        return tuple(input.new_zeros(shape) for shape in shapes)
    state = (given,) if isinstance(given, Tensor) else tuple(given)
    found = [tuple(part.shape) for part in state]
    if found != shapes:
        raise RuntimeError(f"Expected hidden states of sizes {shapes}, got {found}")
    return state


def advance(
    mode: str,
    gates: Tensor,
    state: State,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
) -> State:
    """One step. `gates` is the input's part of them."""
    if mode == "GRU":
        reset, keep, new = gates.chunk(3, -1)
        own_reset, own_keep, own_new = F.linear(state[0], weight, bias).chunk(3, -1)
        new = new.addcmul((reset + own_reset).sigmoid(), own_new).tanh()
        return (new.addcmul((keep + own_keep).sigmoid(), state[0] - new),)
    gates = _ops.linear(state[0].to(gates.dtype), weight, bias, gates)
    if mode != "LSTM":
        return (gates.tanh() if mode == "RNN_TANH" else gates.relu(),)
    admit, keep, new, show = gates.chunk(4, -1)
    cell = (keep.sigmoid() * state[1]).addcmul(admit.sigmoid(), new.tanh())
    output = show.sigmoid() * cell.tanh()
    return (output if projection is None else F.linear(output, projection)), cell


def _step_by_step(
    mode: str, reverse: bool, x: Tensor, weights: Sequence[Any], state: State
) -> tuple[Tensor, State]:
    """The outputs for [steps, batch, features], and the last state, in ordinary ops."""
    steps = F.linear(x, *weights[:2]).unbind()
    outputs = []
    for gates in reversed(steps) if reverse else steps:
        state = advance(mode, gates, state, *weights[2:])
        outputs.append(state[0])
    return wherry.stack(outputs[::-1] if reverse else outputs), state


class _GatedSteps(Function):
    """The same for an LSTM or a GRU without a projection, in one kernel each way."""

    @staticmethod
    def forward(ctx: Any, reverse: bool, *inputs: Any) -> tuple[Tensor, ...]:
        x, input_weight, input_bias, weight, bias, hidden, *cell = inputs
        gates = _ops.linear(x, input_weight, input_bias)
        state = cell[0] if cell else None
        results: tuple[Any, ...] = _ops.gated_steps(gates, hidden, state, weight, bias, reverse)
        ctx.reverse = reverse
        ctx.save_for_backward(*inputs, *results[3:])
        return results[: 2 + len(cell)]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        *inputs, activations, memory, before = ctx.saved_tensors
        needs = ctx.needs_input_grad[1:]
        if _C.is_grad_enabled():
            return None, *_differentiable_gradients(ctx.reverse, inputs, needs, grads)
        x, input_weight, _, weight = inputs[:4]
        grad_cell = grads[2] if len(grads) > 2 else None
        found: tuple[Any, ...] = _ops.gated_steps_backward(
            grads[0], grads[1], grad_cell, weight, activations, memory, before, ctx.reverse
        )
        dgates, own, *dstate = found
        own = dgates if own is None else own
        formulas: list[Callable[[], Tensor]] = [
            lambda: _ops.linear(dgates, input_weight.T),
            lambda: _ops.matmul(dgates.flatten(0, 1).T, x.flatten(0, 1)),
            lambda: _ops.column_sum(dgates),
            lambda: _ops.matmul(own.flatten(0, 1).T, before.flatten(0, 1)),
            lambda: _ops.column_sum(own),
        ]
        return None, *(make() if need else None for make, need in zip(formulas, needs)), *dstate


def _differentiable_gradients(
    reverse: bool, inputs: Sequence[Any], needs: Sequence[bool], grads: Sequence[Tensor]
) -> list[Tensor | None]:
    # Views of their own, since the state depends on the weights through earlier steps too.
    inputs = [x.view_as(x) if need else x for x, need in zip(inputs, needs)]
    state = tuple(inputs[5:])
    mode = "LSTM" if len(state) == 2 else "GRU"
    output, state = _step_by_step(mode, reverse, inputs[0], [*inputs[1:5], None], state)
    wanted = list(itertools.compress(inputs, needs))
    found = iter(autograd.grad([output, *state], wanted, grads, create_graph=True))
    return [next(found) if need else None for need in needs]


def _run_chunk(
    mode: str, reverse: bool, x: Tensor, weights: Sequence[Any], state: State
) -> tuple[Tensor, State]:
    tensors = [x, *weights[:4], *state]
    is_float32 = all(tensor is None or tensor.dtype is _C.float32 for tensor in tensors)
    # For a single step, packing the weight costs more than the kernel saves.
    fits = GATES[mode] > 1 and weights[4] is None and len(x) > 1
    if not (fits and is_float32 and amp.state.dtype is None):
        return _step_by_step(mode, reverse, x, weights, state)
    output, *last = _GatedSteps.apply(reverse, *tensors)
    return output, tuple(last)


def _chunks(counts: Sequence[int]) -> list[tuple[int, int]]:
    """The steps and sequences of each chunk. A plan can drop a chunk, and run it again."""
    chunks = []
    for count, run in itertools.groupby(counts):
        steps = len(list(run))
        most = min(max(_CHUNK_ROWS // max(count, 1), 2), _CHUNK_STEPS)
        parts = math.ceil(steps / most)
        chunks += [((steps + part) // parts, count) for part in range(parts)]
    return chunks


def scan(
    mode: str,
    rows: Tensor,
    counts: Sequence[int],
    state: State,
    weights: Sequence[Any],
    reverse: bool,
) -> tuple[Tensor, State]:
    """All steps' outputs, joined, and the last state. Step i has `counts[i]` sequences."""
    shapes = _chunks(counts)
    chunks = list(zip(rows.split([steps * count for steps, count in shapes]), shapes))
    outputs = []
    for chunk, (steps, count) in reversed(chunks) if reverse else chunks:
        x = chunk.unflatten(0, (steps, count))
        if count == state[0].shape[0]:
            output, state = _run_chunk(mode, reverse, x, weights, state)
        else:
            output, active = _run_chunk(mode, reverse, x, weights, tuple(s[:count] for s in state))
            state = tuple(wherry.cat([new, old[count:]]) for new, old in zip(active, state))
        outputs.append(output.flatten(0, 1))
    return wherry.cat(outputs[::-1] if reverse else outputs), state
