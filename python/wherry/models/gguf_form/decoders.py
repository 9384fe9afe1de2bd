"""The GGUF keys that the families share, written and read."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from wherry.models.config import MAX_LAYERS, ModelConfig
from wherry.models.gguf_form.description import Layout, Metadata, Shapes, refuse
from wherry.models.rope import ORIGINAL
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
    own_kinds: Collection[str] = (),
    has_windows: bool = False,
) -> Metadata:
    """`own_kinds` are the kinds of RoPE scaling that the family writes itself.

    Unless llama.cpp `has_windows` for the family, the context ends where a window would begin to
    hide tokens.
    """
    rope = config.rope
    assert rope is not None
    metadata = size_metadata(config, activations) | {
        "attention.layer_norm_rms_epsilon": config.norm_eps,
        "rope.dimension_count": rope.channels(config.head_dim),
        "rope.freq_base": rope.theta,
    }
    if not has_windows:
        windows = (own.window for own in config.per_layer if own.window)
        metadata["context_length"] = min([config.context, *windows])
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


def refuse_biases(config: ModelConfig) -> None:
    refuse(config, {"its biases": config.qkv_bias or config.output_bias or config.mlp_bias})


def refuse_odd_heads(config: ModelConfig) -> None:
    refuse(config, {"its head_dim": config.head_dim * config.heads != config.width})


def period_of(marked: list[bool]) -> int | None:
    """The n for which every nth layer is marked, and no other."""
    period = marked.index(True) + 1 if True in marked else len(marked) + 1
    return period if marked == [(i + 1) % period == 0 for i in range(len(marked))] else None


def for_each_layer(header: Settings, key: str, default: object = None) -> list[Any]:
    """A setting that a file may give once, or for each layer."""
    value, layers = header.get(key, default), header.count("block_count", 0, MAX_LAYERS)
    values = value if isinstance(value, list) else [value] * layers
    if len(values) != layers or not all(isinstance(item, int) for item in values):
        header.invalid(key, f"a whole number, or one for each of the {layers} layers")
    return values


def largest(header: Settings, key: str, default: int | None = None) -> int:
    return int(max(for_each_layer(header, key, default)))


def size_settings(header: Settings, shapes: Shapes) -> dict[str, Any]:
    return {
        "vocab_size": shapes["token_embd.weight"][0],
        "max_position_embeddings": header.count("context_length", 0, 1 << 30),
        "num_hidden_layers": header.count("block_count", 0, MAX_LAYERS),
        "hidden_size": header.count("embedding_length", 0),
        "num_attention_heads": largest(header, "attention.head_count"),
        "tie_word_embeddings": "output.weight" not in shapes,
    }


def rope_settings(header: Settings, theta: float) -> dict[str, Any]:
    rope: dict[str, Any] = {"rope_type": "default"}
    rope["rope_theta"] = header.number("rope.freq_base", theta)
    kind = header.choice("rope.scaling.type", "linear", ("none", "linear", "yarn"))
    factor = header.get("rope.scaling.factor") or header.get("rope.scale_linear") or 1.0
    if kind != "none" and factor != 1:
        rope |= {"rope_type": kind, "factor": factor}
    if rope["rope_type"] == "yarn":
        rope[ORIGINAL] = header.get("rope.scaling.original_context_length")
    return rope


def decoder_settings(
    header: Settings, shapes: Shapes, *, whole_heads: bool = True, theta: float = 10000.0
) -> dict[str, Any]:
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
        "rope_parameters": rope_settings(header, theta),
    }


def turned_share(header: Settings, head_dim: int) -> float:
    """`partial_rotary_factor`, which must round down to the file's number of channels."""
    channels = header.count("rope.dimension_count", head_dim, head_dim)
    share = channels / head_dim
    return share if int(share * head_dim) == channels else math.nextafter(share, 1)


def interleaved(config: ModelConfig, name: str) -> Layout:
    """transformers turns channel i with i + head_dim / 2; llama.cpp's Llama, 2i with 2i + 1."""
    heads = {"attn_q": config.heads, "attn_k": config.kv_heads}.get(name.split(".")[-2], 0)
    size = config.head_dim
    rows = [i - i % size + i % size // 2 + i % 2 * (size // 2) for i in range(heads * size)]
    return Layout(rows=rows or None)
