"""The arithmetic of recurrent cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import wherry
from wherry import _ops
from wherry._tensor import Tensor
from wherry.nn import functional as F

State = tuple[Tensor, ...]  # The output, and for an LSTM its cell.
GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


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


def scan(
    mode: str, steps: Sequence[Tensor], state: State, weights: Sequence[Any], reverse: bool
) -> tuple[Tensor, State]:
    """All steps' outputs, joined, and the last state. A step may cover only the first sequences."""
    outputs = []
    for gates in reversed(steps) if reverse else steps:
        count = gates.shape[0]
        if count == state[0].shape[0]:
            active = state = advance(mode, gates, state, *weights)
        else:
            active = advance(mode, gates, tuple(part[:count] for part in state), *weights)
            state = tuple(wherry.cat([new, old[count:]]) for new, old in zip(active, state))
        outputs.append(active[0])
    return wherry.cat(outputs[::-1] if reverse else outputs), state
