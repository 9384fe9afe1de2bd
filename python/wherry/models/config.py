"""What every family's config.json comes down to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from wherry.models.rope import Rope

MAX_LAYERS = 1024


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
        )
