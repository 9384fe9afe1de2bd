"""Gemma 3: norms on both sides of attention and the MLP, and mostly sliding windows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import wherry
from wherry import Tensor
from wherry.models import decoder
from wherry.models.config import ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import FULL, SLIDING, Decoder, DecoderModel, Part, norm
from wherry.models.family import Family, TokenizerRules
from wherry.models.layers import ACTIVATIONS
from wherry.models.rope import Rope, read_layer_rope
from wherry.models.settings import Settings


def read_gemma(
    settings: Settings, vocab_size: int, full: Rope, local: Rope
) -> tuple[ModelConfig, list[str]]:
    """The settings that Gemma 3 and 4 share, and the type of each layer."""
    settings.defaults(
        hidden_size=2304,
        num_attention_heads=8,
        num_key_value_heads=4,
        tie_word_embeddings=True,
        pad_token_id=0,
    )
    config = decoder.read_decoder(
        settings,
        vocab_size=vocab_size,
        inner=9216,
        context=131072,
        head_dim=256,
        rope=lambda *_: full,
        layer_types=(FULL, SLIDING),
    )
    period = settings.count("sliding_window_pattern", 6)
    usual = [SLIDING if (index + 1) % period else FULL for index in range(config.layers)]
    types = settings.each_layer("layer_types", usual, (FULL, SLIDING))
    bias, window = settings.flag("attention_bias", False), decoder.read_window(settings)
    cap = settings.get("final_logit_softcapping") and settings.number("final_logit_softcapping")
    config = replace(
        config,
        activation=settings.choice("hidden_activation", "gelu_pytorch_tanh", ACTIVATIONS),
        qk_norm=True,
        qkv_bias=bias,
        output_bias=bias,
        embedding_scale=config.width**0.5,
        logit_cap=cap or None,
    )
    ropes = [local if kind == SLIDING else full for kind in types]
    windows = [window if kind == SLIDING else None for kind in types]
    return config.with_layers(rope=ropes, window=windows), types


def read(settings: Settings) -> ModelConfig:
    settings.defaults(num_hidden_layers=26, sliding_window=4096)
    if settings.flag("use_bidirectional_attention", False):
        settings.unsupported("use_bidirectional_attention", "it reads Gemma as a decoder")
    # transformers and llama.cpp both leave this one unused.
    settings.ignore("attn_logit_softcapping")
    full = read_layer_rope(settings, FULL, settings.number("rope_theta", 1e6), scaled=True)
    local = read_layer_rope(settings, SLIDING, settings.number("rope_local_base_freq", 1e4))
    config, _ = read_gemma(settings, 262208, full, local)
    scale = settings.number("query_pre_attn_scalar", 256) ** -0.5
    return replace(config, attention_scale=scale, norm_offset=1.0)


class Block(decoder.Block):
    def __init__(
        self,
        config: ModelConfig,
        dtype: wherry.dtype,
        layer: int,
        attention: Part = decoder.Attention,
    ) -> None:
        super().__init__(config, dtype, layer, attention)
        self.pre_feedforward_layernorm = norm(config)
        self.post_feedforward_layernorm = norm(config)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        mixed = self.self_attn(self.input_layernorm(x), context)
        x = context.at_queries(x) + self.post_attention_layernorm(mixed)
        change = self.mlp(self.pre_feedforward_layernorm(x))
        result: Tensor = x + self.post_feedforward_layernorm(change)
        return result


def split_text(backend: Any, config: Mapping[str, Any], byte_level: bool) -> None:
    from tokenizers import normalizers, pre_tokenizers

    if not byte_level:
        backend.normalizer = normalizers.Replace(" ", "▁")
        backend.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")


_TOKENS = {f"{name}_token": f"<{name}>" for name in ("bos", "eos", "unk", "pad", "mask")}

FAMILY = Family(
    (
        *("Gemma3ForCausalLM", "Gemma3ForConditionalGeneration", "Gemma3TextModel", "Gemma3Model"),
        *("Gemma3TextForSequenceClassification", "Gemma3ForSequenceClassification"),
    ),
    read,
    partial(DecoderModel, body=partial(Decoder, block=Block)),
    aliases=("gemma3_text",),
    tokenizer=TokenizerRules("GemmaTokenizer", "default", _TOKENS, split_text),
)
