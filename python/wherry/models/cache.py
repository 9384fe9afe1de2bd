"""The keys and values of the tokens that a model has already seen."""

from __future__ import annotations

from collections.abc import Sequence

import wherry
from wherry import Tensor
from wherry.models.config import LayerConfig, ModelConfig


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


class _States(dict[str, Tensor]):
    """Setting a state writes into the tensor that is there, so that a plan can be run again."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: dict[str, tuple[int, ...]] = {}

    def __setitem__(self, name: str, state: Tensor) -> None:
        if name in self:
            self[name].copy_(state)
        else:
            self.shapes[name] = tuple(state.shape)


class TreeCache:
    """A row of fixed size that holds a tree of tokens, for steps whose shapes must not change.

    A step sets `places` to where its tokens lie in the row.
    """

    def __init__(self, config: ModelConfig, capacity: int) -> None:
        self.capacity = capacity
        self.ends, self.positions, self.places = (
            wherry.zeros(size, dtype=wherry.int64) for size in (capacity, capacity, 0)
        )
        #: Whether the texts count as long for LongRoPE.
        self.long = False
        self.recurrent = not all(own.attends for own in config.per_layer)
        self.states = _States()
        self._saved: dict[str, Tensor] = {}
        self._layers = {
            index: [wherry.zeros(1, own.kv_heads, capacity, own.head_dim) for _ in "kv"]
            for index, own in _keeping_keys(config).items()
        }

    @staticmethod
    def bytes_a_token(config: ModelConfig) -> int:
        return 16 + sum(8 * own.kv_heads * own.head_dim for own in _keeping_keys(config).values())

    def make_states(self) -> None:
        self.states.update({name: wherry.zeros(size) for name, size in self.states.shapes.items()})
        self._saved = {name: wherry.zeros(size) for name, size in self.states.shapes.items()}

    @property
    def saved_bytes(self) -> int:
        return sum(state.nbytes for state in self._saved.values())

    def touch(self, whole: bool) -> None:
        """Gives the keys their memory. Unless `whole`, pages are taken as they are written."""
        for pair in self._layers.values():
            for store in pair:
                (store if whole else store.view(-1)[:1]).add_(0)

    def lay_out(self, shared: int, branches: Sequence[int]) -> None:
        """The row starts with `shared` tokens, and branches of these lengths follow them."""
        ends, positions = [shared + sum(branches)] * shared, [*range(shared)]
        for length in branches:
            ends += [len(ends) + length] * length
            positions += range(shared, shared + length)
        unused = range(len(ends) + 1, self.capacity + 1)
        self.ends.copy_(wherry.tensor([*ends, *unused]))
        self.positions.copy_(wherry.tensor(positions + [0] * len(unused)))

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Stores a layer's new [1, heads, length, head_dim] rows, and returns the whole row."""
        stored = self._layers[layer]
        for store, new in zip(stored, (keys, values), strict=True):
            store[:, :, self.places] = new
        return stored[0], stored[1]

    def save(self) -> None:
        """Keeps a copy of the recurrent states."""
        for name, state in self.states.items():
            self._saved[name].copy_(state)

    def restore(self, saved: bool) -> None:
        """Puts back the saved states, or those from before any token."""
        for name, state in self.states.items():
            state.copy_(self._saved[name] if saved else wherry.zeros(()))


def _keeping_keys(config: ModelConfig) -> dict[int, LayerConfig]:
    layers = {index: config.layer(index) for index in range(config.layers)}
    return {index: own for index, own in layers.items() if own.attends and own.keys_from is None}
