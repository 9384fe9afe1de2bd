"""Attention, and rotary positions."""

from __future__ import annotations

import math

import wherry
from wherry import _C, _ops, amp
from wherry._tensor import Tensor

# Attention without dropout uses no random numbers, so it must not move the stream.
_NO_DRAW = _C.Generator().draw()


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary position embedding of `x`, [batch, heads, length, width].

    The tables are [length, n] or [batch, length, n], with a row for each token's own position, and
    get no gradient. Element i of a head turns with element i + n; those from 2 n on are unchanged.
    """
    return _ops.rope(x, cos, sin)


def _prepared(
    q: Tensor, k: Tensor, v: Tensor, scale: float | None, dropout_p: float
) -> tuple[Tensor, Tensor, Tensor, float, _C.Random]:
    if amp.state.dtype is not None:
        q, k, v = amp.lower(q), amp.lower(k), amp.lower(v)
    if scale is None:
        scale = 1 / math.sqrt(max((1, *q.shape[-1:])))
    return q, k, v, scale, _C.default_generator.draw() if dropout_p else _NO_DRAW


def _as_batch_of_heads(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    """Four dimensions, where all that precede the heads are broadcast to `batch` and joined."""
    inner = (1, 1, 1, *tensor.shape)[-3:]
    return tensor.expand(*batch, *inner).reshape(math.prod(batch), *inner)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention in tiles: the scores never exist whole. A query that sees no key gives zeros."""
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise RuntimeError("scaled_dot_product_attention: each input needs at least 2 dimensions")
    q, k, v, scale, random = _prepared(query, key, value, scale, dropout_p)
    settings = (scale, is_causal, 0, dropout_p, random)
    if q.ndim == 4 and q.shape[:-2] == k.shape[:-2] == v.shape[:-2]:
        return _ops.attention(q, k, v, attn_mask, *settings)[0]

    ndim = max(q.ndim, k.ndim, v.ndim)
    batch = tuple(wherry.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3]))
    q, k, v = (_as_batch_of_heads(tensor, batch) for tensor in (q, k, v))
    if attn_mask is not None and len(batch) > 1:
        attn_mask = _as_batch_of_heads(attn_mask, batch)
    if k.shape[1] != v.shape[1] or not (enable_gqa or k.shape[1] == 1):
        heads = wherry.broadcast_shapes(q.shape[1:2], k.shape[1:2], v.shape[1:2])[0]
        q, k, v = (tensor.expand(-1, heads, -1, -1) for tensor in (q, k, v))
    result = _ops.attention(q, k, v, attn_mask, *settings)[0]
    return result.reshape((*batch, *result.shape[1:])[-ndim:])


def tree_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    ends: Tensor,
    *,
    queries: Tensor | None = None,
    positions: Tensor | None = None,
    window: int | None = None,
    causal: bool = True,
    softcap: float = 0.0,
    scale: float | None = None,
    dropout_p: float = 0.0,
) -> Tensor:
    """Attention over a row that holds a tree of tokens, depth first.

    The first three are [batch, heads, length, width]; keys and values may have fewer heads.
    `ends[i]` is the index after token i's subtree, and token j sees token i if `i <= j < ends[i]`.
    If not `causal`, the row holds blocks, and tokens with equal ends see each other.

    `queries` is each query's index in the row, where the queries are not the row itself. A
    `window` hides the keys that are that many `positions` away or more; a token's position is its
    depth unless they are given. With a `softcap`, scores are `softcap * tanh(score / softcap)`.
    """
    if window is not None and window < 1:
        raise ValueError(f"tree_attention: the window must be at least 1 or None, but is {window}")
    if queries is None and query.shape[2:3] != key.shape[2:3]:
        raise RuntimeError(
            f"tree_attention: q is {list(query.shape)} and k is {list(key.shape)}, "
            "so `queries` must give each query's index in the row"
        )
    q, k, v, scale, random = _prepared(query, key, value, scale, dropout_p)
    settings = (scale, causal, 0, window or 0, softcap, dropout_p, random)
    return _ops.tree_attention(q, k, v, ends, queries, positions, *settings)[0]
