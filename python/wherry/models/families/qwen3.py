"""Qwen3: Llama with an RMS norm on each head's queries and keys."""

from __future__ import annotations

from dataclasses import replace

from wherry.models.config import ModelConfig
from wherry.models.decoder import DecoderModel
from wherry.models.families.qwen2 import TOKENIZER, read_qwen
from wherry.models.family import Family
from wherry.models.gguf_form.decoders import decoder_metadata, decoder_settings, refuse_biases
from wherry.models.gguf_form.description import Gguf, Metadata
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    bias = settings.flag("attention_bias", False)
    return replace(read_qwen(settings, head_dim=128), qk_norm=True, qkv_bias=bias, output_bias=bias)


def to_gguf(config: ModelConfig) -> Metadata:
    refuse_biases(config)
    return decoder_metadata(config)


FAMILY = Family(
    ("Qwen3ForCausalLM", "Qwen3Model", "Qwen3ForSequenceClassification"),
    read,
    DecoderModel,
    tokenizer=replace(TOKENIZER, applies="default"),
    gguf=Gguf("qwen3", to_gguf, decoder_settings, adapters_in_ollama=False),
)
