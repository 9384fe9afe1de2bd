"""LFM2: mostly gated short convolutions, with attention in some layers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import wherry
from wherry import Tensor, nn
from wherry.models.config import ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import (
    FULL,
    MLP,
    Block,
    BlockNames,
    Decoder,
    DecoderModel,
    norm,
    read_decoder,
    split_heads,
)
from wherry.models.family import Family
from wherry.models.gguf_form.decoders import (
    decoder_metadata,
    decoder_settings,
    for_each_layer,
    refuse_odd_heads,
)
from wherry.models.gguf_form.description import Gguf, Layout, Metadata, Shapes, refuse
from wherry.models.layers import Convolution, Projection
from wherry.models.rope import read_rope
from wherry.models.settings import Settings

CONV = "conv"


def _read_inner(settings: Settings, inner: int) -> int:
    inner = settings.count("block_ff_dim", inner)
    settings.defaults(block_ffn_dim_multiplier=1.0)
    multiplier = settings.get("block_ffn_dim_multiplier")
    if not settings.flag("block_auto_adjust_ff_dim", True):
        return inner
    inner = 2 * inner // 3
    if multiplier is None:
        return inner
    unit = settings.count("block_multiple_of", 256)
    return -(-int(settings.number("block_ffn_dim_multiplier") * inner) // unit) * unit


def read(settings: Settings) -> ModelConfig:
    settings.defaults(
        hidden_size=2560, num_key_value_heads=8, tie_word_embeddings=True, pad_token_id=0
    )
    # Releases keep their pretraining's settings, which transformers does not read.
    settings.ignore("block_norm_eps", "block_mlp_init_scale", "block_out_init_scale")
    settings.ignore(*(key for key in settings.values if "sequence_parallel" in key))
    config = read_decoder(
        settings,
        vocab_size=65536,
        inner=12288,
        context=128000,
        rope=partial(read_rope, theta=1e6),
        layer_types=(FULL, CONV),
    )
    listed = settings.get("full_attn_idxs", list(range(config.layers)))
    if not isinstance(listed, list):
        settings.invalid("full_attn_idxs", "a list")
    usual = [FULL if index in listed else CONV for index in range(config.layers)]
    attends = [kind == FULL for kind in settings.each_layer("layer_types", usual, (FULL, CONV))]
    config = replace(
        config,
        inner=_read_inner(settings, config.inner),
        norm_eps=settings.number("norm_eps", 1e-5),
        tied=settings.flag("tie_embedding", config.tied),
        activation="silu",
        qk_norm=True,
        extra={
            "taps": settings.count("conv_L_cache", 3, 64),
            "conv_bias": settings.flag("conv_bias", False),
        },
    )
    return config.with_layers(attends=attends, rope=[config.rope if a else None for a in attends])


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.layer, self.head_dim = layer, config.head_dim
        queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
        self.q_proj = Projection(config.width, queries, dtype, bias=False)
        self.k_proj = Projection(config.width, keys, dtype, bias=False)
        self.v_proj = Projection(config.width, keys, dtype, bias=False)
        self.out_proj = Projection(queries, config.width, dtype, bias=False)
        self.q_layernorm = norm(config, config.head_dim)
        self.k_layernorm = norm(config, config.head_dim)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q = self.q_layernorm(split_heads(self.q_proj(context.at_queries(x)), self.head_dim))
        k = self.k_layernorm(split_heads(self.k_proj(x), self.head_dim))
        result: Tensor = self.out_proj(context.attend(self.layer, q, k, self.v_proj(x)))
        return result


class ShortConvolution(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.layer, bias = layer, config.extra["conv_bias"]
        self.conv = Convolution(config.width, config.extra["taps"], bias)
        self.in_proj = Projection(config.width, 3 * config.width, dtype, bias)
        self.out_proj = Projection(config.width, config.width, dtype, bias)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        gate_before, gate_after, x = self.in_proj(x).chunk(3, -1)
        mixed = gate_after * context.convolve(self.layer, gate_before * x, self.conv)
        result: Tensor = self.out_proj(context.at_queries(mixed))
        return result


def block(config: ModelConfig, dtype: wherry.dtype, layer: int) -> Block:
    attends = config.layer(layer).attends
    names = BlockNames(
        "self_attn" if attends else CONV, "feed_forward", "operator_norm", "ffn_norm"
    )
    mlp = partial(MLP, names=("w1", "w3", "w2"))
    return Block(config, dtype, layer, Attention if attends else ShortConvolution, mlp, names)


def to_gguf(config: ModelConfig) -> Metadata:
    refuse(config, {"its conv_bias": config.extra["conv_bias"]})
    refuse_odd_heads(config)
    return decoder_metadata(config) | {
        "attention.head_count_kv": [own.kv_heads * own.attends for own in config.per_layer],
        "shortconv.l_cache": config.extra["taps"],
    }


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    settings = decoder_settings(header, shapes)
    kv_heads = for_each_layer(header, "attention.head_count_kv")
    # Some of Ollama's files name no splitter, and give the MLP's width before it is adjusted.
    if header.get("tokenizer.ggml.pre", "default") == "default":
        header.override(**{"tokenizer.ggml.pre": "lfm2"})
    settings["intermediate_size"] = shapes.get("blk.0.ffn_gate.weight", (1,))[0]
    settings["norm_eps"] = settings.pop("rms_norm_eps")
    return settings | {
        "layer_types": [FULL if count else CONV for count in kv_heads],
        "block_auto_adjust_ff_dim": False,
        "conv_L_cache": header.count("shortconv.l_cache", 0),
    }


def gguf_layout(config: ModelConfig, name: str) -> Layout:
    return Layout(squeezed=name.endswith("shortconv.conv.weight"))


GGUF = Gguf(
    "lfm2",
    to_gguf,
    from_gguf,
    gguf_layout,
    adapters_in_ollama=False,
    other_names={"token_embd_norm.weight": "output_norm.weight"},
)
_BODY = partial(Decoder, block=block, norm_name="embedding_norm")

FAMILY = Family(
    ("Lfm2ForCausalLM", "Lfm2Model"), read, partial(DecoderModel, body=_BODY), gguf=GGUF
)
