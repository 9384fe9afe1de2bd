"""Linear maps, lookup tables, distances and attention."""

from __future__ import annotations

import math

import wherry
from wherry import _C, _ops, amp
from wherry._tensor import Tensor

# Attention without dropout uses no random numbers, so it must not move the stream.
_NO_DRAW = _C.Generator().draw()


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`. The weight may be stored in a narrower float than the input."""
    if amp.state.dtype is not None:
        input = amp.lower(input)
    if weight.ndim == 2 and (bias is None or (bias.ndim == 1 and bias.numel() > 1)):
        return _ops.linear(input, weight, bias)
    product = _ops.linear(input, weight) if weight.ndim == 2 else input @ weight
    return product if bias is None else product + bias.to(product.dtype)


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    left = linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (left @ input1.unsqueeze(-1)).squeeze(-1)
    return result if bias is None else result + bias


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    if scale_grad_by_freq or sparse:
        raise NotImplementedError("embedding: scale_grad_by_freq and sparse are not supported")
    if padding_idx is not None:
        rows = weight.shape[0]
        if not -rows <= padding_idx < rows:
            raise AssertionError(f"padding_idx {padding_idx} must be within {rows} embeddings")
        padding_idx %= rows
    if max_norm is not None:
        table = weight.detach()
        used = _ops.embedding(table, input, table.dtype)
        norms = used.norm(norm_type, -1, keepdim=True)
        table[input] = _ops.where(norms > max_norm, used * (max_norm / (norms + 1e-7)), used)
    return _ops.embedding(weight, input, weight.dtype, -1 if padding_idx is None else padding_idx)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Without `num_classes`, the largest index decides the shape and so has to be read."""
    if tensor.dtype != _C.int64:
        raise RuntimeError(f"one_hot: the indices must be int64, not {tensor.dtype}")
    if num_classes == -1:
        num_classes = int(tensor.max().item()) + 1
    return _C.zeros((*tensor.shape, num_classes), _C.int64).scatter_(-1, tensor.unsqueeze(-1), 1)


def normalize(
    input: Tensor, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Tensor:
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    x1, x2 = wherry.broadcast_tensors(x1, x2)
    return (normalize(x1, 2.0, dim, eps) * normalize(x2, 2.0, dim, eps)).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return (x1 - x2 + eps).norm(p, -1, keepdim=keepdim)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary position embedding of `x`, [batch, heads, length, width].

    Element i of a head turns with element i + width / 2. The tables are [length, width / 2], or
    [batch, length, width / 2], and get no gradient.
    """
    return _ops.rope(x, cos, sin)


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
    q, k, v = query, key, value
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise RuntimeError("scaled_dot_product_attention: each input needs at least 2 dimensions")
    if amp.state.dtype is not None:
        q, k, v = amp.lower(q), amp.lower(k), amp.lower(v)
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    random = _C.default_generator.draw() if dropout_p else _NO_DRAW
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
