"""Layers that carry a state along a row of tokens.

With `positions`, the row holds examples or a tree of them, depth first: a token follows the latest
earlier token whose position is one less, and position 0 starts afresh. A row without positions, or
whose first is not 0, goes on from `state`. Each function also gives the state after the row's last
token. No gradient passes through either state.
"""

from __future__ import annotations

from wherry import _ops
from wherry._tensor import Tensor


def causal_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    positions: Tensor | None = None,
    state: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Convolves each channel of [batch, length, channels] with its row of [channels, taps].

    The last tap is the token's own. The state is the inputs before, [batch, taps - 1, channels].
    """
    return _ops.causal_conv(input, weight, bias, positions, state)


def gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    log_decay: Tensor,
    beta: Tensor,
    *,
    positions: Tensor | None = None,
    state: Tensor | None = None,
    normalize: bool = True,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Linear attention whose state S, [batch, heads, key width, value width], forgets and corrects.

    For each token, `S *= exp(log_decay)`, then `S += outer(k, beta * (v - k @ S))`, and the result
    is `scale * q @ S`. The first three are [batch, length, heads, width], where queries and keys
    may have fewer heads; the next two are [batch, length, heads]. `normalize` first divides each
    query and key by `sqrt(sum(x * x) + 1e-6)`. The scale defaults to `key width ** -0.5`.
    """
    if scale is None:
        scale = max((1, *key.shape[-1:])) ** -0.5
    return _ops.delta_rule(query, key, value, log_decay, beta, positions, state, scale, normalize)
