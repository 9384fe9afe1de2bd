"""How tokens reach one another in a forward pass: in plain rows, in a tree, or through a cache.

A family's layers call `Context`, and so serve all three without knowing which it is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.models.cache import KVCache, TreeCache
from wherry.models.config import ModelConfig
from wherry.models.layers import Convolution, scaled

Rotation = tuple[Tensor, Tensor]


class Tree(NamedTuple):
    """Examples in one row, depth first. Every field is int64 [tokens].

    Token j sees token i when i <= j < ends[i]. In an encoder, it sees all with its own end.
    """

    tokens: Tensor
    #: Each token's position in its own example.
    positions: Tensor
    ends: Tensor
    #: 1 in the second text of a pair, for encoders that have token types.
    segments: Tensor | None = None


def _in_long_text(positions: Tensor, limit: int) -> Tensor:
    """Whether each token's example, or one that shares its start, has over `limit` tokens."""
    example = (positions == 0).cumsum(0)
    beyond = wherry.zeros(len(positions) + 1).index_add(0, example, (positions >= limit).float())
    return beyond.index_select(0, example) > 0


class Rotary(nn.Module):
    """The cosines and sines of each layer, computed once for the layers that share them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        layers = [config.layer(index) for index in range(config.layers)]
        wanted = [(own.rope, own.head_dim) for own in layers]
        self.firsts = [wanted.index(item) for item in wanted]
        self.ropes = {index: rope for index in self.firsts if (rope := layers[index].rope)}
        for index, rope in self.ropes.items():
            both = [rope.frequencies(layers[index].head_dim, long) for long in (False, True)]
            table = wherry.tensor(both, dtype=wherry.float32)
            self.register_buffer(f"frequencies_{index}", table, persistent=False)

    def forward(self, positions: Tensor, long: bool | None = None) -> list[Rotation | None]:
        """`long` says whether the texts are long for LongRoPE, where `positions` cannot show it."""
        tables = {}
        for index, rope in self.ropes.items():
            both = self.get_buffer(f"frequencies_{index}")
            frequencies = both[1 if long else 0]
            if rope.long_after is not None and long is None:
                frequencies = both.index_select(0, _in_long_text(positions, rope.long_after).long())
            angles = positions.float().unsqueeze(1) * frequencies
            tables[index] = (
                scaled(angles.cos(), rope.amplitude),
                scaled(angles.sin(), rope.amplitude),
            )
        return [tables.get(first) for first in self.firsts]


@dataclass
class Context:
    """What the layers know besides the hidden states, which are [batch, length, width]."""

    config: ModelConfig
    positions: Tensor
    rotations: list[Rotation | None]
    causal: bool
    training: bool
    cache: KVCache | TreeCache | None = None
    tree: Tree | None = None
    #: The tokens whose results are wanted; None for all.
    wanted: Tensor | None = None
    #: `wanted`, from the layer after which no other token matters.
    queries: Tensor | None = field(default=None, init=False)
    #: What a family's layers leave for later ones.
    kept: dict[object, Any] = field(default_factory=dict, init=False)
    _narrowed: bool = field(default=False, init=False)

    def through(self, blocks: Iterable[nn.Module], x: Tensor) -> Tensor:
        """Calls each `block(x, context)`, and gives the wanted tokens.

        The others are dropped by the last layer that computes keys.
        """
        layers = range(self.config.layers)
        last = max(index for index in layers if self.config.layer(index).keys_from is None)
        for index, block in enumerate(blocks):
            self.queries = self.wanted if index >= last else None
            self._narrowed = index > last
            x = block(x, self)
        return x

    def at_queries(self, x: Tensor) -> Tensor:
        """Of the tokens that this layer took, those that it gives results for."""
        return x if self.queries is None or self._narrowed else x.index_select(1, self.queries)

    def convolve(self, layer: int, x: Tensor, taps: Convolution) -> Tensor:
        """A causal convolution of [batch, length, channels], within each example."""
        convolve = partial(F.causal_conv, x, taps.weight.squeeze(1), taps.bias)
        return self._recur(f"convolution {layer}", convolve)

    def delta_rule(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor
    ) -> Tensor:
        """The gated delta rule on [batch, length, heads, head_dim], within each example."""
        rule = partial(F.gated_delta_rule, q, k, v, log_decay, beta)
        return self._recur(f"delta rule {layer}", rule)

    def _recur(self, name: str, function: Callable[..., tuple[Tensor, Tensor]]) -> Tensor:
        if self.cache is None:
            return function(positions=None if self.tree is None else self.positions)[0]
        result, state = function(state=self.cache.states.get(name))
        self.cache.states[name] = state.detach()
        return result

    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None = None
    ) -> Tensor:
        """Attention, with the layer's rotation and window: [batch, queries, heads * head_dim].

        q comes from `at_queries`. The heads of q, k and v may be split off, or not.
        """
        return self.mix(layer, q, *self.keys_and_values(layer, k, v), scale)

    def keys_and_values(self, layer: int, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """The first half of `attend`: [batch, heads, length, head_dim], with those of the cache."""
        k, v = self._rotate(layer, self._heads(layer, k), None), self._heads(layer, v)
        return (k, v) if self.cache is None else self.cache.extend(layer, k, v)

    def mix(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None = None
    ) -> Tensor:
        """The second half of `attend`."""
        q = self._rotate(layer, self._heads(layer, q), self.queries)
        batch, heads, count, head_dim = q.shape
        window = self.config.layer(layer).window
        if window is not None and isinstance(self.cache, KVCache):
            first = max(0, k.shape[2] - count - window + 1)
            k, v = k[:, :, first:], v[:, :, first:]
        keys = k.shape[2]
        if window is not None and window >= keys:
            window = None
        scale = self.config.attention_scale if scale is None else scale
        dropout = self.config.attention_dropout if self.training else 0.0
        in_rows = self.tree is None and not isinstance(self.cache, TreeCache)
        if in_rows and window is None and count in (1, keys):
            causal, grouped = self.causal and count == keys, k.shape[1] != heads
            mixed = F.scaled_dot_product_attention(
                q, k, v, dropout_p=dropout, is_causal=causal, scale=scale, enable_gqa=grouped
            )
        else:
            ends, positions, queries = self._row(count, keys)
            mixed = F.tree_attention(
                q,
                k,
                v,
                ends,
                queries=queries,
                positions=positions,
                window=window,
                causal=self.causal,
                scale=scale,
                dropout_p=dropout,
            )
        return mixed.transpose(1, 2).reshape(batch, count, heads * head_dim)

    def _row(self, count: int, keys: int) -> tuple[Tensor, Tensor, Tensor | None]:
        """The keys' ends and positions, and where the queries are among them."""
        if self.tree is not None:
            return self.tree.ends, self.positions, self.queries
        if isinstance(cache := self.cache, TreeCache):
            at = self.queries
            places = cache.places if at is None else cache.places.index_select(0, at)
            return cache.ends, cache.positions, places
        queries = None if count == keys else wherry.arange(keys - count, keys)
        return wherry.full((keys,), keys), wherry.arange(keys), queries

    def _heads(self, layer: int, x: Tensor) -> Tensor:
        if x.ndim == 3:
            x = x.view(*x.shape[:2], -1, self.config.layer(layer).head_dim)
        return x.transpose(1, 2)

    def _rotate(self, layer: int, x: Tensor, at: Tensor | None) -> Tensor:
        rotation = self.rotations[layer]
        if rotation is None:
            return x
        cos, sin = (table if at is None else table.index_select(0, at) for table in rotation)
        return F.rope(x, cos, sin)
