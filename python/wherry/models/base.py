"""What a family of language models provides, and what it gets in return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, cast

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.models.cache import KVCache, TreeCache
from wherry.models.config import ModelConfig
from wherry.models.context import Context, Rotary, Tree
from wherry.models.layers import Matrix, Projection, Table, scaled


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: float
    targets: tuple[str, ...]
    #: The tokens whose rows are trained whole, and the layer that has them.
    rows: tuple[int, ...] = ()
    rows_of: str = ""
    #: The tensors that an adapter folder brought in place of the base's. They stay frozen.
    replaced: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoredLora:
    """An adapter in its file. `rank` is the highest of its layers'."""

    rank: int
    alpha: float
    #: What each layer's B A is multiplied by, under the layer's whole name.
    scales: dict[str, float]
    replaced: tuple[str, ...]
    rows: tuple[int, ...]
    rows_of: str
    file: Path
    #: The file's name for each of the model's.
    names: dict[str, str]
    #: Whether a tied head and embedding differ once it is added in.
    unties: bool

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.scales)


class LanguageModel(nn.Module):
    """Token ids [batch, length] to float32 logits [batch, length, vocabulary].

    With a head that classifies or embeds, the result is [batch, labels] or [batch, width].
    Parameters have the names and shapes that `transformers` gives them.
    """

    #: The attribute that holds everything but the head, as a module of `(tokens, context)`.
    #: Some checkpoints omit this prefix.
    prefix: ClassVar[str]
    #: The token embedding, inside that attribute.
    embedding_name: ClassVar[str]
    #: The endings of tensors that old checkpoints hold, though they are not weights.
    stray: ClassVar[tuple[str, ...]] = ()
    #: The beginnings of tensors that belong to heads which wherry does not have.
    other_heads: ClassVar[tuple[str, ...]] = ()
    #: Whether a token sees only those before it.
    causal: ClassVar[bool] = True
    #: The modules that `add_classifier` makes. They are trained whole, even under LoRA.
    classifier_names: ClassVar[tuple[str, ...]] = ("score",)
    #: The layer of the classifier that has a row for each label.
    label_layer: ClassVar[str] = "score"
    #: The linear layers that get an adapter only when they are named.
    usually_frozen: ClassVar[tuple[str, ...]] = ("lm_head",)
    #: Whether `AutoModelForCausalLM` loads a multimodal release whole, and not its text part alone.
    wraps_text_part: ClassVar[bool] = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        #: Where the weights come from; `matching.source_of` gives it with its type.
        self.source: object = None
        self.lora: Lora | None = None
        #: The adapter of the folder that this outline was made from, until it is loaded.
        self.inherited: StoredLora | None = None
        #: How the matrices were quantized while they were loaded, if they were.
        self.quantize: str | None = None
        #: The most tokens of an example, for `shares_prefixes`.
        self.longest = 0
        self.rotary = Rotary(config)

    @property
    def shares_prefixes(self) -> bool:
        """Whether the examples of a `Tree` may share their first tokens."""
        head, rope = self.config.head, self.config.rope
        limit = rope.long_after if rope else None
        # LongRoPE turns the same first tokens one way in a long text, and another in a short one.
        two_ways = limit is not None and self.longest > limit
        return self.causal and head.kind != "embed" and head.pooling != "mean" and not two_ways

    @property
    def embedding(self) -> Table:
        return cast("Table", self.get_submodule(f"{self.prefix}.{self.embedding_name}"))

    @property
    def narrow(self) -> bool:
        """Whether some matrix is held in less than float32, and so can only be frozen."""
        return any(layer.weight.dtype != wherry.float32 for layer in self.matrices().values())

    @property
    def quantized(self) -> bool:
        """Whether some matrix is held in blocks."""
        return any(layer.blocks is not None for layer in self.matrices().values())

    def in_classifier(self, name: str) -> bool:
        return any(name.startswith(f"{module}.") for module in self.classifier_names)

    def carries(self, name: str) -> bool:
        """Whether a tensor of the body, named without the prefix, is unused yet must be saved."""
        return False

    def matrices(self, targets: Sequence[str] | None = None) -> dict[str, Matrix]:
        """The layers that can take an adapter, or those whose names end in one of `targets`."""
        layers = {
            name: module
            for name, module in self.named_modules()
            if isinstance(module, Matrix) and not self.in_classifier(name + ".")
        }
        if targets is None:
            return layers
        chosen: set[str] = set()
        for target in targets:
            found = [name for name in layers if f".{name}".endswith(f".{target}")]
            if not found:
                linear_first = sorted(layers, key=lambda name: isinstance(layers[name], Table))
                kinds = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in linear_first))
                raise ValueError(f"LoRA: the model has no linear layer {target!r}; it has {kinds}")
            chosen.update(found)
        return {name: layer for name, layer in layers.items() if name in chosen}

    def add_head(self, embedding: nn.Parameter) -> None:
        config = self.config
        if config.head.kind == "classify":
            self.add_classifier(len(config.head.labels))
        elif config.head.kind == "generate":
            self.lm_head = Projection(config.width, config.vocab_size, embedding.dtype, bias=False)
            if config.tied:
                self.lm_head.weight = embedding

    def tie(self) -> None:
        """Gives a tied head the embedding's weight again, after that has been replaced."""
        if self.config.tied and self.config.head.kind == "generate":
            self.lm_head.share_weight(self.embedding)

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
        cache: KVCache | TreeCache | None = None,
        tree: Tree | None = None,
        wanted: Tensor | None = None,
    ) -> Tensor:
        rotations = self.rotary(positions, cache.long if isinstance(cache, TreeCache) else None)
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
        limit = self.config.rope and self.config.rope.long_after
        if cache is not None and limit and start <= limit:
            seen = wherry.cat([cache.states["tokens"], tokens], 1) if start else tokens
            cache.states["tokens"] = seen
            if start and end > limit:
                # The cached keys were turned by the frequencies of a short text.
                cache.length = 0
                return self.hidden(seen, cache)[:, start:]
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

    def hidden_in(
        self,
        cache: TreeCache,
        tokens: Tensor,
        positions: Tensor,
        places: Tensor,
        index: Tensor | None = None,
    ) -> Tensor:
        """As `hidden_at`, for new tokens that go to these `places` of the cache's tree."""
        cache.places = places
        return self._body(tokens.unsqueeze(0), positions, cache, None, index).squeeze(0)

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
