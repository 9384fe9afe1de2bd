"""Phi-3, Phi-3.5 and Phi-4: Llama with joined projections, LongRoPE and partial rotation."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import wherry
from wherry import Tensor, nn
from wherry.models.config import ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import MLP, Block, Decoder, DecoderModel, read_decoder, read_window
from wherry.models.family import AS_SAVED, Family
from wherry.models.gguf_form.decoders import (
    decoder_metadata,
    decoder_settings,
    refuse_odd_heads,
    turned_share,
)
from wherry.models.gguf_form.description import Gguf, Metadata, Shapes
from wherry.models.layers import Projection
from wherry.models.rope import ORIGINAL, PARTIAL, Rope, read_rope
from wherry.models.settings import Settings

_LENGTHS = ("short", "long")


def _read_rope(settings: Settings, context: int) -> Rope:
    scaling = settings.section("rope_scaling").values
    # Early releases have other names for LongRoPE.
    if scaling.get("rope_type", scaling.get("type")) in ("su", "yarn"):
        settings.override(rope_scaling={**scaling, "rope_type": "longrope"})
    return read_rope(settings, context, partial=1.0, kinds=("default", "longrope"))


def read(settings: Settings) -> ModelConfig:
    settings.defaults(hidden_size=3072, rms_norm_eps=1e-5, pad_token_id=32000, **{ORIGINAL: 4096})
    config = read_decoder(settings, vocab_size=32064, inner=8192, context=4096, rope=_read_rope)
    config = replace(config, residual_dropout=settings.probability("resid_pdrop", 0.0))
    return config.with_layers(window=[read_window(settings)] * config.layers)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
        self.layer, self.sizes = layer, [queries, keys, keys]
        self.o_proj = Projection(queries, config.width, dtype, bias=False)
        self.qkv_proj = Projection(config.width, sum(self.sizes), dtype, bias=False)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q, k, v = self.qkv_proj(x).split(self.sizes, dim=2)
        result: Tensor = self.o_proj(context.attend(self.layer, context.at_queries(q), k, v))
        return result


def to_gguf(config: ModelConfig) -> Metadata:
    refuse_odd_heads(config)
    # llama.cpp has switched Phi's window off.
    metadata = decoder_metadata(config, own_kinds=("longrope",)) | {"attention.sliding_window": 0}
    if (rope := config.rope) is not None and rope.long_after is not None:
        metadata["rope.scaling.original_context_length"] = rope.long_after
        metadata["rope.scaling.attn_factor"] = rope.amplitude
        metadata |= {f"rope_factors_{n}.weight": rope.scaling[f"{n}_factor"] for n in _LENGTHS}
    return metadata


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    settings = decoder_settings(header, shapes, whole_heads=False)
    context, head_dim = settings["max_position_embeddings"], settings["head_dim"]
    settings[ORIGINAL] = header.count("rope.scaling.original_context_length", context, 1 << 30)
    rope = settings["rope_parameters"]
    rope[PARTIAL] = turned_share(header, head_dim)
    if header.get("rope_factors_long.weight"):
        rope |= {f"{n}_factor": header.get(f"rope_factors_{n}.weight") for n in _LENGTHS}
        rope["rope_type"] = "longrope"
        rope["attention_factor"] = header.number("rope.scaling.attn_factor", 1.0)
    return settings


GGUF = Gguf("phi3", to_gguf, from_gguf)
_MLP = partial(MLP, names=("gate_up_proj", "down_proj"))
_BODY = partial(Decoder, block=partial(Block, attention=Attention, mlp=_MLP))

FAMILY = Family(
    ("Phi3ForCausalLM", "Phi3Model", "Phi3ForSequenceClassification"),
    read,
    partial(DecoderModel, body=_BODY),
    tokenizer=AS_SAVED,
    gguf=GGUF,
)
