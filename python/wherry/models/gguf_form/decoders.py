"""The GGUF keys that the families share, written and read."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from wherry.models.config import ModelConfig
from wherry.models.gguf_form.description import Layout, Metadata, Shapes, refuse
from wherry.models.rope import ORIGINAL, Rope
from wherry.models.settings import Settings

SILU = ("silu", "swish")
TANH_GELU = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")
ROPE_DIVISORS = "rope_freqs.weight"


def size_metadata(config: ModelConfig, activations: Collection[str]) -> Metadata:
    refuse(config, {f"its activation, {config.activation}": config.activation not in activations})
    return {
        "vocab_size": config.vocab_size,
        "context_length": config.context,
        "block_count": config.layers,
        "embedding_length": config.width,
        "feed_forward_length": config.inner,
        "attention.head_count": config.heads,
        "attention.head_count_kv": config.kv_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
    }


def decoder_metadata(
    config: ModelConfig,
    activations: Collection[str] = SILU,
    *,
    rope: Rope | None = None,
    own_kinds: Collection[str] = (),
) -> Metadata:
    """`own_kinds` are the kinds of RoPE scaling that the family writes itself."""
    rope = rope or config.rope
    assert rope is not None
    metadata = size_metadata(config, activations) | {
        "attention.layer_norm_rms_epsilon": config.norm_eps,
        "rope.dimension_count": rope.channels(config.head_dim),
        "rope.freq_base": rope.theta,
    }
    scaling = rope.scaling
    if rope.kind in ("linear", "yarn"):
        metadata |= {"rope.scaling.type": rope.kind, "rope.scaling.factor": scaling["factor"]}
    else:
        refuse(config, {"its RoPE scaling": rope.kind not in ("default", *own_kinds)})
    if rope.kind == "yarn":
        ramp = (scaling["beta_fast"], scaling["beta_slow"], scaling["truncate"])
        usual = math.isclose(rope.amplitude, 1 + 0.1 * math.log(max(1.0, scaling["factor"])))
        refuse(config, {"its YaRN settings": ramp != (32, 1, True) or not usual})
        metadata["rope.scaling.original_context_length"] = int(scaling[ORIGINAL])
    return metadata


def largest(header: Settings, key: str, default: int = 0) -> int:
    """A size that a file may give once, or for each layer."""
    value = header.get(key)
    if isinstance(value, list) and value and all(type(size) is int for size in value):
        return int(max(value))
    return header.count(key, default)


def size_settings(header: Settings, shapes: Shapes) -> dict[str, Any]:
    return {
        "vocab_size": shapes["token_embd.weight"][0],
        "max_position_embeddings": header.count("context_length", 0, 1 << 30),
        "num_hidden_layers": header.count("block_count", 0),
        "hidden_size": header.count("embedding_length", 0),
        "num_attention_heads": largest(header, "attention.head_count"),
        "tie_word_embeddings": "output.weight" not in shapes,
    }


def rope_settings(header: Settings, theta: float = 10000.0) -> dict[str, Any]:
    rope: dict[str, Any] = {"rope_type": "default"}
    rope["rope_theta"] = header.number("rope.freq_base", theta)
    kind = header.choice("rope.scaling.type", "linear", ("none", "linear", "yarn"))
    factor = header.get("rope.scaling.factor") or header.get("rope.scale_linear") or 1.0
    if kind != "none" and factor != 1:
        rope |= {"rope_type": kind, "factor": factor}
    if rope["rope_type"] == "yarn":
        rope[ORIGINAL] = header.get("rope.scaling.original_context_length")
    return rope


def decoder_settings(header: Settings, shapes: Shapes, *, whole_heads: bool = True) -> Metadata:
    """With `whole_heads`, the family turns every channel of a head."""
    settings = size_settings(header, shapes)
    heads = settings["num_attention_heads"]
    head_dim = header.count("attention.key_length", settings["hidden_size"] // max(1, heads))
    if whole_heads and header.count("rope.dimension_count", head_dim) != head_dim:
        header.unsupported("rope.dimension_count", f"a head has {head_dim} channels to turn")
    return settings | {
        "intermediate_size": largest(header, "feed_forward_length"),
        "num_key_value_heads": largest(header, "attention.head_count_kv", heads),
        "head_dim": head_dim,
        "rms_norm_eps": header.number("attention.layer_norm_rms_epsilon", 1e-6),
        "rope_parameters": rope_settings(header),
    }


def interleaved(config: ModelConfig, name: str) -> Layout:
    """transformers turns channel i with i + head_dim / 2; llama.cpp's Llama, 2i with 2i + 1."""
    heads = {"attn_q": config.heads, "attn_k": config.kv_heads}.get(name.split(".")[-2], 0)
    size = config.head_dim
    rows = [i - i % size + i % size // 2 + i % 2 * (size // 2) for i in range(heads * size)]
    return Layout(rows=rows or None)
