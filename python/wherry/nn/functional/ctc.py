"""Connectionist temporal classification."""

from __future__ import annotations

import math
from collections.abc import Sequence

import wherry
from wherry import amp
from wherry._tensor import Tensor
from wherry.nn.functional.loss import _reduce
from wherry.nn.functional.resize import pad

# Stands for the logarithm of 0, since sums of -inf have NaN as their gradient.
_NEVER = -1e30

Lengths = Tensor | Sequence[int]


def _checked(name: str, lengths: Lengths, batch: int, most: int) -> list[int]:
    values: list[int] = wherry.as_tensor(lengths).flatten().tolist()
    if len(values) != batch or not all(0 <= value <= most for value in values):
        raise RuntimeError(f"ctc_loss: {name} must be {batch} numbers from 0 to {most}: {values}")
    return values


def _states(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """Each target with a blank around every label, padded with blanks."""
    if targets.ndim == 1 and sum(lengths) != len(targets):
        raise RuntimeError(f"ctc_loss: {len(targets)} targets, but lengths total {sum(lengths)}")
    rows = targets.split(lengths) if targets.ndim == 1 else targets.unbind(0)
    states = wherry.full((len(lengths), 2 * max(lengths) + 1), blank, dtype=wherry.int64)
    for number, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        states[number, 1 : 2 * length : 2] = row[:length]
    return states


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log probability of all alignments. `log_probs` is [time, batch, classes]."""
    if log_probs.ndim == 2:
        settings = (input_lengths, target_lengths, blank, reduction, zero_infinity)
        return ctc_loss(log_probs.unsqueeze(1), targets, *settings).squeeze()
    time, batch, _ = log_probs.shape
    frames = wherry.tensor(_checked("input_lengths", input_lengths, batch, time)).unsqueeze(1)
    lengths = _checked("target_lengths", target_lengths, batch, targets.shape[-1])
    states = _states(targets, lengths, blank)
    cannot_skip = states == pad(states, (2, 0), value=blank)[:, :-2]
    emitted = amp.widen(log_probs).gather(2, states.expand(time, -1, -1)).clamp(min=_NEVER)

    paths = emitted.new_full(states.shape, _NEVER)
    paths[:, 0] = 0
    for frame, scores in enumerate(emitted.unbind(0)):
        shifted = pad(paths, (2, 0), value=_NEVER)
        ways = [paths, shifted[:, 1:-1], shifted[:, :-2].masked_fill(cannot_skip, _NEVER)]
        paths = wherry.where(frames > frame, wherry.stack(ways).logsumexp(0) + scores, paths)

    sizes = wherry.tensor(lengths)
    ends = 2 * sizes.unsqueeze(1) + wherry.arange(2)
    losses = -pad(paths, (1, 0), value=_NEVER).gather(1, ends).logsumexp(1)
    losses = losses.masked_fill(losses > -_NEVER / 2, 0 if zero_infinity else math.inf)
    return _reduce(losses / sizes.clamp(min=1) if reduction == "mean" else losses, reduction)
