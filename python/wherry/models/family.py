"""The description that a family's file gives of itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import wherry
from wherry.models.base import LanguageModel
from wherry.models.config import ModelConfig
from wherry.models.gguf_form.description import Gguf
from wherry.models.settings import Settings


@dataclass(frozen=True)
class TokenizerRules:
    """What one of transformers' tokenizer classes does, whatever tokenizer.json says."""

    name: str
    #: When the family's models get this class: only where the folder names it, also where the
    #: folder names none, or whatever the folder names.
    applies: Literal["named", "default", "always"] = "default"
    #: The defaults of `bos_token` and the like.
    tokens: Mapping[str, str] = field(default_factory=dict)
    #: Changes a `tokenizers.Tokenizer`, given tokenizer_config.json and whether it is a BPE over
    #: bytes. It imports that library itself, which loading a model has no need of.
    adjust: Callable[[Any, Mapping[str, Any], bool], None] | None = None


#: For families whose tokenizer.json transformers takes as it is.
AS_SAVED = TokenizerRules("TokenizersBackend", "always")


@dataclass(frozen=True)
class Family:
    #: The classes of `transformers` that hold these weights. Of two with the same kind of head, the
    #: first is for text alone, and the second for a multimodal release.
    architectures: tuple[str, ...]
    read: Callable[[Settings], ModelConfig]
    build: Callable[[ModelConfig, wherry.dtype], LanguageModel]
    #: Values of `model_type` other than the name of the family's file.
    aliases: tuple[str, ...] = ()
    tokenizer: TokenizerRules | None = None
    gguf: Gguf | None = None
