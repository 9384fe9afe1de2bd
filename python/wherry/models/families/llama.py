"""Llama: RMS norm, rotary positions, grouped-query attention and a gated MLP."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wherry.models.config import ModelConfig
from wherry.models.decoder import DecoderModel, read_decoder
from wherry.models.family import Family, TokenizerRules
from wherry.models.settings import Settings

Llama = DecoderModel


def read_biases(settings: Settings, config: ModelConfig) -> ModelConfig:
    bias = settings.flag("attention_bias", False)
    return replace(
        config, qkv_bias=bias, output_bias=bias, mlp_bias=settings.flag("mlp_bias", False)
    )


def read(settings: Settings) -> ModelConfig:
    config = read_decoder(settings, vocab_size=32000, inner=11008, context=2048)
    return read_biases(settings, config)


def split_text(backend: Any, config: Mapping[str, Any], byte_level: bool) -> None:
    from tokenizers import models, pre_tokenizers

    if isinstance(backend.model, models.BPE) and not byte_level:
        scheme = "always" if config.get("legacy") else "first"
        backend.normalizer = None
        backend.pre_tokenizer = pre_tokenizers.Metaspace(
            prepend_scheme="never" if config.get("add_prefix_space") is False else scheme,
            split=False,
        )


_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
TOKENIZER = TokenizerRules("LlamaTokenizer", "named", _TOKENS, split_text)

FAMILY = Family(("LlamaForCausalLM", "LlamaModel"), read, Llama, tokenizer=TOKENIZER)
