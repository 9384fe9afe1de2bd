"""Sums, means and maxima of groups of embeddings."""

from __future__ import annotations

import wherry
from wherry._tensor import Tensor
from wherry.nn.functional.dense import embedding


def _bag_of_each(input: Tensor, offsets: Tensor | None, closed: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags."""
    places = wherry.arange(input.numel())
    if input.ndim == 2 and offsets is None:
        return places // max(input.shape[1], 1), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag: give a matrix of indices, or a vector and its offsets")
    starts = offsets.tolist()
    if starts[:1] != [0] or starts != sorted(starts) or starts[-1] > len(input):
        raise RuntimeError(f"embedding_bag: offsets must rise from 0 to at most {len(input)}")
    count = len(starts) - closed
    return wherry.searchsorted(offsets.long(), places, right=True) - 1, count


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """A row for each bag. An empty bag gives zeros."""
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be sum, mean or max, not {mode!r}")
    bags, count = _bag_of_each(input, offsets, include_last_offset)
    indices = input.flatten()
    rows = embedding(indices, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    if per_sample_weights is not None:
        if mode != "sum":
            raise NotImplementedError("embedding_bag: per_sample_weights needs mode='sum'")
        if per_sample_weights.shape != input.shape:
            raise ValueError("embedding_bag: per_sample_weights must have the input's shape")
        rows = rows * per_sample_weights.reshape(-1, 1)
    # One more bag takes what belongs to none.
    if padding_idx is not None:
        bags = bags.masked_fill(indices == padding_idx % len(weight), count)
    result = rows.new_zeros((count + 1, rows.shape[1]))
    if mode == "max":
        targets = bags.unsqueeze(1).expand_as(rows)
        return result.scatter_reduce(0, targets, rows, "amax", include_self=False)[:count]
    result = result.index_add(0, bags, rows)
    if mode == "mean":
        sizes = rows.new_zeros(count + 1).index_add(0, bags, rows.new_ones(len(bags)))
        result = result / sizes.clamp(min=1).unsqueeze(1)
    return result[:count]
