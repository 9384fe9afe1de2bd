"""What a family of language models provides, and what it gets in return."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import wherry
from wherry import Tensor, nn
from wherry.models.cache import KVCache
from wherry.models.config import ModelConfig
from wherry.models.layers import Projection
from wherry.models.settings import Settings

if TYPE_CHECKING:
    from wherry.models.lora import Lora
    from wherry.models.source import Source


class LanguageModel(nn.Module):
    """Token ids [batch, length] to float32 logits [batch, length, vocabulary].

    Parameters have the names and shapes that `transformers` gives them.
    """

    #: The attribute that holds everything but the head; some checkpoints omit this prefix.
    prefix: ClassVar[str]
    #: The endings of tensors that old checkpoints hold, though they are not weights.
    stray: ClassVar[tuple[str, ...]]

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.source: Source | None = None
        self.lora: Lora | None = None

    def add_head(self, embedding: nn.Parameter) -> None:
        config = self.config
        self.lm_head = Projection(config.width, config.vocab_size, embedding.dtype, bias=False)
        if config.tied:
            self.lm_head.weight = embedding

    def features(self, tokens: Tensor, positions: Tensor, cache: KVCache | None) -> Tensor:
        raise NotImplementedError

    def hidden(self, tokens: Tensor, cache: KVCache | None = None) -> Tensor:
        """The last layer's normalized output, [batch, length, width]."""
        if tokens.ndim != 2 or 0 in tokens.shape:
            raise ValueError(f"tokens must be [batch, length], not {list(tokens.shape)}")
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

    def head(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.lm_head(hidden)
        return logits

    def forward(self, tokens: Tensor, cache: KVCache | None = None) -> Tensor:
        return self.head(self.hidden(tokens, cache))


@dataclass(frozen=True)
class Family:
    #: The classes of `transformers` that hold these weights; a saved model names the first.
    architectures: tuple[str, ...]
    read: Callable[[Settings], ModelConfig]
    build: Callable[[ModelConfig, wherry.dtype], LanguageModel]
