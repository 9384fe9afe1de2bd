"""What a family of language models provides, and what it gets in return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.models.cache import KVCache
from wherry.models.config import ModelConfig
from wherry.models.context import Context, Rotary, Tree
from wherry.models.layers import Projection, scaled


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: float
    targets: tuple[str, ...]


class LanguageModel(nn.Module):
    """Token ids [batch, length] to float32 logits [batch, length, vocabulary].

    With a head that classifies or embeds, the result is [batch, labels] or [batch, width].
    Parameters have the names and shapes that `transformers` gives them.
    """

    #: The attribute that holds everything but the head, as a module of `(tokens, context)`.
    #: Some checkpoints omit this prefix.
    prefix: ClassVar[str]
    #: The endings of tensors that old checkpoints hold, though they are not weights.
    stray: ClassVar[tuple[str, ...]] = ()
    #: Whether a token sees only those before it.
    causal: ClassVar[bool] = True
    #: The modules that `add_classifier` makes. They are trained whole, even under LoRA.
    classifier_names: ClassVar[tuple[str, ...]] = ("score",)

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        #: Where the weights come from; `loading.source_of` gives it with its type.
        self.source: object = None
        self.lora: Lora | None = None
        self.rotary = Rotary(config)

    @property
    def shares_prefixes(self) -> bool:
        """Whether the examples of a `Tree` may share their first tokens."""
        recurrent = not all(own.attends for own in self.config.per_layer)
        return self.causal and not recurrent and self.config.head.pooling != "mean"

    def add_head(self, embedding: nn.Parameter) -> None:
        config = self.config
        if config.head.kind == "classify":
            self.add_classifier(len(config.head.labels))
        elif config.head.kind == "generate":
            self.lm_head = Projection(config.width, config.vocab_size, embedding.dtype, bias=False)
            if config.tied:
                self.lm_head.weight = embedding

    def add_classifier(self, labels: int) -> None:
        self.score = Projection(self.config.width, labels, wherry.float32, bias=False)

    def classify(self, pooled: Tensor) -> Tensor:
        logits: Tensor = self.score(pooled)
        return logits

    def features(self, tokens: Tensor, positions: Tensor, cache: KVCache | None) -> Tensor:
        return self._body(tokens, positions, cache=cache)

    def _body(
        self,
        tokens: Tensor,
        positions: Tensor,
        cache: KVCache | None = None,
        tree: Tree | None = None,
        wanted: Tensor | None = None,
    ) -> Tensor:
        rotations = self.rotary(positions)
        context = Context(
            self.config, positions, rotations, self.causal, self.training, cache, tree, wanted
        )
        result: Tensor = self.get_submodule(self.prefix)(tokens, context)
        return result

    def hidden(self, tokens: Tensor, cache: KVCache | None = None) -> Tensor:
        """The last layer's normalized output, [batch, length, width]."""
        if tokens.ndim != 2 or 0 in tokens.shape:
            raise ValueError(f"tokens must be [batch, length], not {list(tokens.shape)}")
        if cache is not None and not self.causal:
            raise ValueError(f"a {self.config.family} model reads a text whole, so takes no cache")
        start = 0 if cache is None else cache.length
        end = start + tokens.shape[1]
        if self.config.rope is None and end > self.config.context:
            raise IndexError(
                f"{end} tokens are more than the model's {self.config.context} positions"
            )
        result = self.features(tokens, wherry.arange(start, end), cache)
        if cache is not None:
            cache.length = end
        return result

    def hidden_at(self, tree: Tree, index: Tensor | None = None) -> Tensor:
        """The last layer's output at the tokens of `index`, [len(index), width].

        `index` ascends, and may repeat; None is every token. After its keys and values, the last
        layer runs on those tokens alone.
        """
        shapes = [list(part.shape) for part in tree if part is not None]
        if len(shapes[0]) != 1 or not shapes[0][0] or any(shape != shapes[0] for shape in shapes):
            raise ValueError(f"a Tree's parts must be vectors of one length, not {shapes}")
        return self._body(tree.tokens.unsqueeze(0), tree.positions, None, tree, index).squeeze(0)

    def pooled(self, tree: Tree, last: Tensor) -> Tensor:
        """What `head` takes to classify or embed the examples that end at the tokens `last`."""
        pooling = self.config.head.pooling
        lengths = tree.positions.index_select(0, last) + 1
        index = last if pooling == "last" else last + 1 - lengths
        if pooling != "mean":
            ascending, order = index.sort()
            return self.hidden_at(tree, ascending).index_select(0, order.argsort())
        # Each example has a row of sums, found by its first token. Padding goes to row 0.
        count, examples = len(tree.tokens), len(last)
        row_of = wherry.zeros(count, dtype=wherry.int64)
        row_of = row_of.scatter(0, index, wherry.arange(1, examples + 1))
        rows = row_of.index_select(0, wherry.arange(count) - tree.positions)
        sums = wherry.zeros(examples + 1, self.config.width)
        sums = sums.index_add(0, rows, self.hidden_at(tree))
        return sums.index_select(0, row_of.index_select(0, index)) / lengths.unsqueeze(1)

    def head(self, hidden: Tensor) -> Tensor:
        config = self.config
        if config.head.kind == "classify":
            return self.classify(hidden)
        if config.head.kind == "embed":
            return F.normalize(hidden, dim=-1) if config.head.normalize else hidden
        # Scaling comes first, where the tensor is smaller.
        cap = config.logit_cap
        logits: Tensor = self.lm_head(scaled(hidden, config.logit_scale / (cap or 1.0)))
        return logits if cap is None else logits.tanh() * cap

    def forward(self, tokens: Tensor, cache: KVCache | None = None) -> Tensor:
        hidden, head = self.hidden(tokens, cache), self.config.head
        if head.kind == "generate":
            return self.head(hidden)
        if head.pooling == "mean":
            return self.head(hidden.mean(1))
        return self.head(hidden[:, 0 if head.pooling == "first" else -1])
