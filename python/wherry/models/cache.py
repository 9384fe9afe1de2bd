"""The keys and values of the tokens that a model has already seen."""

from __future__ import annotations

import wherry
from wherry import Tensor


class KVCache:
    """Pass one to successive calls of a model, each with the new tokens only."""

    def __init__(self) -> None:
        self.length = 0
        self._layers: dict[int, Tensor] = {}
        #: What recurrent layers carry from one call to the next, each with the batch first.
        self.states: dict[str, Tensor] = {}

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Stores a layer's new [batch, heads, length, head_dim] rows, and returns all its rows."""
        batch, heads, count, head_dim = keys.shape
        start, end = self.length, self.length + count
        store = self._layers.get(layer)
        if store is not None and store.shape[1] != batch:
            raise ValueError(f"KVCache: it holds a batch of {store.shape[1]}, not {batch}")
        if store is None or store.shape[3] < end:
            larger = wherry.empty((2, batch, heads, end + max(64, end // 2), head_dim))
            if store is not None:
                larger[:, :, :, :start].copy_(store[:, :, :, :start])
            store = self._layers[layer] = larger
        store[0, :, :, start:end].copy_(keys.detach())
        store[1, :, :, start:end].copy_(values.detach())
        return store[0, :, :, :end], store[1, :, :, :end]
