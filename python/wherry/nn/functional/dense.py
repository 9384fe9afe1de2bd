"""Linear maps, lookup tables and distances."""

from __future__ import annotations

import wherry
from wherry import _C, _ops, amp
from wherry._tensor import Tensor

# Release 0.1 had these here.
from wherry.nn.functional.attention import rope, scaled_dot_product_attention  # noqa: F401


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
    """With `sparse` too the gradient is dense, which gives the same updates."""
    if scale_grad_by_freq:
        raise NotImplementedError("embedding: scale_grad_by_freq is not supported")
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
