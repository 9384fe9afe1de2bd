"""ATen's ops for recurrent layers and cells."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import wherry
from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn.modules._recurrence import GATES, State, advance, scan


def _state(hx: Tensor | list[Tensor]) -> State:
    return (hx,) if isinstance(hx, Tensor) else tuple(hx)


def _cell(
    mode: str,
    x: Tensor,
    hx: Tensor | list[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Any:
    state = advance(mode, F.linear(x, w_ih, b_ih), _state(hx), w_hh, b_hh, None)
    return state if mode == "LSTM" else state[0]


def _layers(
    mode: str,
    x: Tensor,
    hx: Tensor | list[Tensor],
    weights: list[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    x = x.transpose(0, 1) if batch_first else x
    directions = (False, True)[: 1 + bidirectional]
    each = len(weights) // (layers * len(directions))
    last: list[State] = []
    for layer in range(layers):
        x, outputs = F.dropout(x, dropout, train and layer > 0), []
        for reverse in directions:
            w_ih, w_hh, *rest = weights[len(last) * each : (len(last) + 1) * each]
            b_ih, b_hh = rest[:2] if has_biases else (None, None)
            projection = rest[-1] if each % 2 else None
            state = tuple(part[len(last)] for part in _state(hx))
            own, counts = (w_ih, b_ih, w_hh, b_hh, projection), [x.shape[1]] * len(x)
            rows, state = scan(mode, x.flatten(0, 1), counts, state, own, reverse)
            outputs.append(rows.unflatten(0, x.shape[:2]))
            last.append(state)
        x = wherry.cat(outputs, 2) if bidirectional else outputs[0]
    return x.transpose(0, 1) if batch_first else x, *(wherry.stack(parts) for parts in zip(*last))


def adapted() -> dict[str, Callable[..., Any]]:
    return {
        f"{mode.lower()}{suffix}": functools.partial(function, mode)
        for mode in GATES
        for suffix, function in (("_cell", _cell), (".input", _layers))
    }
