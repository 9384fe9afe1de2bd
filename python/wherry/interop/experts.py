"""The product of a mixture of experts, in shapes that do not depend on the routing."""

from __future__ import annotations

import wherry
from wherry._tensor import Tensor


def grouped_mm(
    x: Tensor, weights: Tensor, offs: Tensor, bias: None = None, out_dtype: None = None
) -> Tensor:
    """Multiplies the rows up to `offs[0]` by `weights[0]`, the next by `weights[1]`, and so on.

    Each group is padded to whole blocks of the mean group's size. That at most doubles the work,
    and reads no value, so one plan serves every step.
    """
    if x.ndim != 2 or weights.ndim != 3 or bias is not None or out_dtype is not None:
        raise NotImplementedError("grouped_mm: only a matrix times a stack of them is supported")
    count, groups = len(x), len(weights)
    size = max(1, -(-count // groups))
    blocks = (count + (groups + 1) * (size - 1)) // size
    ends, rows = offs.long(), wherry.arange(count)
    starts = wherry.cat([ends.new_zeros(1), ends])
    block_ends = ((starts.diff() + size - 1) // size).cumsum(0)
    # Rows after the last group form one more, whose results are zeros.
    group = wherry.searchsorted(ends, rows, right=True)
    places = wherry.cat([ends.new_zeros(1), block_ends])[group] * size + rows - starts[group]
    owners = wherry.searchsorted(block_ends, wherry.arange(blocks), right=True)
    padded = x.new_zeros(blocks * size, x.shape[1]).index_add(0, places, x)
    chosen = weights.index_select(0, owners.clamp(max=groups - 1))
    products = (padded.view(blocks, size, x.shape[1]) @ chosen).flatten(0, 1)
    return products.index_select(0, places).masked_fill((group == groups).unsqueeze(1), 0)
