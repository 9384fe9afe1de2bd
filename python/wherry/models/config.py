"""What every family's config.json comes down to."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from wherry.models.rope import Rope

MAX_LAYERS = 1024

HeadKind = Literal["generate", "classify", "embed"]


@dataclass(frozen=True)
class LayerConfig:
    """The settings that may differ from one layer of a model to the next."""

    head_dim: int
    kv_heads: int
    inner: int
    rope: Rope | None
    #: A token sees those that are fewer than this many positions away.
    window: int | None = None
    #: False where a convolution or a recurrence takes attention's place.
    attends: bool = True
    #: The earlier layer whose keys and values this one reads, if it has none of its own.
    keys_from: int | None = None


@dataclass(frozen=True)
class Head:
    """What a model gives: the next token's logits, the labels' logits, or a vector."""

    kind: HeadKind = "generate"
    labels: tuple[str, ...] = ()
    #: Which hidden states stand for a whole text.
    pooling: Literal["first", "last", "mean"] = "last"
    normalize: bool = False
    #: The tokens at which sentence-transformers cuts a text, if the model's files say.
    max_length: int | None = None


@dataclass(frozen=True)
class ModelConfig:
    family: str
    vocab_size: int
    width: int
    inner: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    context: int
    norm_eps: float
    activation: str
    tied: bool
    rope: Rope | None = None
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False
    qk_norm: bool = False
    scale_by_head_dim: bool = True
    scale_by_depth: bool = False
    padding_id: int | None = None
    # None where the family has no such dropout.
    attention_dropout: float = 0.0
    embedding_dropout: float | None = None
    residual_dropout: float | None = None
    raw: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # The fields from here on are left out of `identity` while they have their defaults.
    #: Empty where the layers are all alike.
    per_layer: tuple[LayerConfig, ...] = ()
    attention_scale: float | None = None
    embedding_scale: float = 1.0
    residual_scale: float = 1.0
    logit_scale: float = 1.0
    logit_cap: float | None = None
    #: What a norm adds to its weight before it multiplies by it.
    norm_offset: float = 0.0
    head_dropout: float | None = None
    head: Head = Head()
    #: Settings that only the family's own file reads.
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def multimodal(self) -> bool:
        """Whether this is the text part of a model that also takes images or sound."""
        return isinstance(self.raw.get("text_config"), dict)

    def layer(self, index: int) -> LayerConfig:
        if self.per_layer:
            return self.per_layer[index]
        return LayerConfig(self.head_dim, self.kv_heads, self.inner, self.rope)

    def with_layers(self, **columns: list[Any]) -> ModelConfig:
        """Sets fields of `LayerConfig`, each from a list with a value for every layer."""
        changed = (
            replace(self.layer(index), **{name: column[index] for name, column in columns.items()})
            for index in range(self.layers)
        )
        return replace(self, per_layer=tuple(changed))

    def with_dropout(self, rate: float | None) -> ModelConfig:
        """Every dropout that the family has set to `rate`; None keeps the checkpoint's own."""
        if rate is None:
            return self
        if not 0 <= rate < 1:
            raise ValueError(f"dropout must be from 0 up to 1, not {rate}")
        return replace(
            self,
            attention_dropout=rate,
            embedding_dropout=None if self.embedding_dropout is None else rate,
            residual_dropout=None if self.residual_dropout is None else rate,
            head_dropout=None if self.head_dropout is None else rate,
        )

    def identity(self) -> dict[str, Any]:
        """The settings that a checkpoint records, so that adding a field outdates none."""
        names = [item.name for item in fields(self)]
        later = names[names.index("raw") + 1 :]
        plain = ModelConfig(*(getattr(self, name) for name in names[: names.index("raw")]))
        usual = {name for name in later if getattr(self, name) == getattr(plain, name)}
        return {k: v for k, v in asdict(self).items() if k != "raw" and k not in usual}
