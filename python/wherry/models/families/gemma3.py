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
from wherry.models.gguf_form.decoders import (
    TANH_GELU,
    decoder_metadata,
    decoder_settings,
    for_each_layer,
    period_of,
    refuse_biases,
)
from wherry.models.gguf_form.description import Gguf, Layout, Metadata, Shapes, refuse
from wherry.models.layers import ACTIVATIONS
from wherry.models.rope import Rope, read_layer_rope
from wherry.models.settings import Settings

PATTERN = "attention.sliding_window_pattern"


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


def gemma_metadata(config: ModelConfig, own_kinds: tuple[str, ...] = ()) -> Metadata:
    """The keys that Gemma 3 and 4 share."""
    refuse_biases(config)
    metadata = decoder_metadata(config, TANH_GELU, own_kinds=own_kinds, has_windows=True)
    local = next((own for own in config.per_layer if own.window), None)
    metadata["attention.sliding_window"] = local.window if local else config.context
    if local is not None and local.rope is not None:
        refuse(config, {"the RoPE scaling of its windows": local.rope.kind != "default"})
        metadata["rope.freq_base_swa"] = local.rope.theta
    return metadata | {"final_logit_softcapping": config.logit_cap or 0.0}


def gemma_settings(header: Settings, shapes: Shapes, slides: list[Any]) -> dict[str, Any]:
    # Ollama's converter leaves this out, and has names of its own for the two frequencies.
    header.defaults(**{"tokenizer.ggml.add_space_prefix": False})
    settings = decoder_settings(header, shapes, theta=header.number("rope.global.freq_base", 1e6))
    local = header.number("rope.freq_base_swa", header.number("rope.local.freq_base", 1e4))
    ropes = {FULL: settings["rope_parameters"], SLIDING: {"rope_type": "default"}}
    ropes[SLIDING]["rope_theta"] = local
    window = header.count("attention.sliding_window", 0, 1 << 30, least=0)
    return settings | {
        "rope_parameters": ropes,
        "sliding_window": window or settings["max_position_embeddings"],
        "layer_types": [SLIDING if flag and window else FULL for flag in slides],
        "final_logit_softcapping": header.get("final_logit_softcapping") or None,
    }


def _fixed_scalar(layers: int, width: int, heads: int, head_dim: int) -> int:
    """llama.cpp has no key for query_pre_attn_scalar, and knows the 27B model by its layers."""
    return width // heads if layers == 62 else head_dim


def to_gguf(config: ModelConfig) -> Metadata:
    metadata = gemma_metadata(config)
    period = period_of([own.window is None for own in config.per_layer])
    refuse(config, {"its order of layer types": period is None})
    usual = [index % 6 != 5 for index in range(config.layers)]
    if usual != [own.window is not None for own in config.per_layer]:
        metadata[PATTERN] = period
    return metadata


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    slides = for_each_layer(header, PATTERN, 6)
    if type(period := slides[0]) is int and not isinstance(header.get(PATTERN), list):
        slides = [period < 1 or (index + 1) % period for index in range(len(slides))]
    settings = gemma_settings(header, shapes, slides)
    if header.get("rope.freq_base") is None:
        # Ollama's files of the first releases lack the larger ones' scaling, and have a false cap.
        settings["final_logit_softcapping"] = None
        if len(slides) in (34, 48, 62):
            settings["rope_parameters"][FULL] |= {"rope_type": "linear", "factor": 8.0}
    sizes = (settings[key] for key in ("hidden_size", "num_attention_heads", "head_dim"))
    scalar = _fixed_scalar(len(slides), *sizes)
    return settings | {"model_type": "gemma3_text", "query_pre_attn_scalar": scalar}


def gguf_layout(config: ModelConfig, name: str) -> Layout:
    """A norm's gain is stored whole, and the queries' makes up for llama.cpp's fixed scale."""
    if not name.endswith("norm.weight"):
        return Layout()
    ratio = 1.0
    if name.endswith("attn_q_norm.weight") and config.attention_scale:
        scalar = _fixed_scalar(config.layers, config.width, config.heads, config.head_dim)
        ratio = config.attention_scale * scalar**0.5
    return Layout(values=(lambda w: (w + 1) * ratio, lambda gain: gain / ratio - 1))


GGUF = Gguf("gemma3", to_gguf, from_gguf, gguf_layout, adapters_in_ollama=False)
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
    gguf=GGUF,
)
