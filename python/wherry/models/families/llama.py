"""Llama: RMS norm, rotary positions, grouped-query attention and a gated MLP."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from wherry.models.config import ModelConfig
from wherry.models.decoder import DecoderModel, read_decoder
from wherry.models.family import Family, TokenizerRules
from wherry.models.gguf_form.decoders import (
    ROPE_DIVISORS,
    decoder_metadata,
    decoder_settings,
    interleaved,
)
from wherry.models.gguf_form.description import Gguf, Metadata, Shapes, refuse
from wherry.models.rope import KINDS, ORIGINAL, Rope, read_rope
from wherry.models.settings import Settings

Llama = DecoderModel


def read_biases(settings: Settings, config: ModelConfig) -> ModelConfig:
    bias = settings.flag("attention_bias", False)
    return replace(
        config, qkv_bias=bias, output_bias=bias, mlp_bias=settings.flag("mlp_bias", False)
    )


def read(settings: Settings) -> ModelConfig:
    rope = partial(read_rope, kinds=(*KINDS, "longrope"))
    config = read_decoder(settings, vocab_size=32000, inner=11008, context=2048, rope=rope)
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


def to_gguf(config: ModelConfig) -> Metadata:
    """Llama 3's scaling becomes a table of what each frequency is divided by."""
    rope, divided = config.rope, ("llama3", "longrope")
    metadata = decoder_metadata(config, own_kinds=divided)
    if rope is not None and rope.kind in divided:
        plain, scaled = (each.frequencies(config.head_dim) for each in (Rope(rope.theta), rope))
        varies = rope.amplitude != 1 or scaled != rope.frequencies(config.head_dim, long=True)
        refuse(config, {"its RoPE scaling": varies})
        metadata[ROPE_DIVISORS] = [a / b for a, b in zip(plain, scaled, strict=True)]
    return metadata


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    settings = decoder_settings(header, shapes)
    if divisors := header.get(ROPE_DIVISORS):
        if settings["rope_parameters"]["rope_type"] != "default":
            header.unsupported("rope.scaling.factor", f"the file also has {ROPE_DIVISORS}")
        # Of transformers' kinds of scaling, only LongRoPE takes any table.
        settings["rope_parameters"] |= {
            "rope_type": "longrope",
            **dict.fromkeys(("short_factor", "long_factor"), divisors),
            **dict.fromkeys(("factor", "attention_factor"), 1.0),
            ORIGINAL: settings["max_position_embeddings"],
        }
    settings["attention_bias"] = bool({"blk.0.attn_q.bias", "blk.0.attn_qkv.bias"} & shapes.keys())
    settings["mlp_bias"] = "blk.0.ffn_up.bias" in shapes
    return settings


GGUF = Gguf("llama", to_gguf, from_gguf, interleaved)
_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
TOKENIZER = TokenizerRules("LlamaTokenizer", "named", _TOKENS, split_text)

FAMILY = Family(
    ("LlamaForCausalLM", "LlamaModel", "LlamaForSequenceClassification"),
    read,
    Llama,
    tokenizer=TOKENIZER,
    gguf=GGUF,
)
