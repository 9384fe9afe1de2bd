"""XLM-R: RoBERTa with a multilingual tokenizer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wherry.models.families import bert, roberta
from wherry.models.family import Family, TokenizerRules


def split_text(backend: Any, config: Mapping[str, Any], byte_level: bool) -> None:
    from tokenizers import models, pre_tokenizers

    if isinstance(backend.model, models.Unigram):
        scheme = "always" if config.get("add_prefix_space", True) else "never"
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
        )


FAMILY = Family(
    bert.encoder_classes("XLMRoberta"),
    roberta.read,
    roberta.Roberta,
    aliases=("xlm-roberta",),
    tokenizer=TokenizerRules("XLMRobertaTokenizer", "default", roberta.TOKENS, split_text),
)
