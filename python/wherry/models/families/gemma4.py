"""Gemma 4 (dense): Gemma 3 with wider global heads, shared keys and an embedding for each layer."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.models.config import MAX_LAYERS, ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import FULL, SLIDING, Decoder, DecoderModel, norm, split_heads
from wherry.models.families import gemma3
from wherry.models.family import Family
from wherry.models.gguf_form.decoders import ROPE_DIVISORS, for_each_layer
from wherry.models.gguf_form.description import Gguf, Metadata, Shapes, refuse
from wherry.models.layers import Projection, Table, gated
from wherry.models.rope import KINDS, PARTIAL, Rope, read_layer_rope
from wherry.models.settings import Settings

_USUAL_ROPE = {FULL: {"rope_type": "proportional", PARTIAL: 0.25}}
_STILL = 1e30
_VALUES = ("v", "qkv")
_SHARED = re.compile(r"layers\.(\d+)\.self_attn\.[kv]_(proj|norm)\.\w+")


def _read_heads(settings: Settings, config: ModelConfig, types: list[str]) -> dict[str, list[Any]]:
    """Each layer's head_dim and kv_heads, from `per_layer_config` or the older `global_` keys."""
    wide = {"head_dim": settings.count("global_head_dim", 512, 1 << 14)}
    fewer = settings.count("num_global_key_value_heads", config.kv_heads)
    if settings.flag("attention_k_eq_v", False):
        wide["num_key_value_heads"] = fewer
    settings.defaults(per_layer_config={str(i): wide for i, t in enumerate(types) if t == FULL})
    listed = settings.section("per_layer_config")
    sections = {key.lstrip("0") or "0": listed.section(key) for key in listed.values}
    columns: dict[str, list[Any]] = {"head_dim": [], "kv_heads": []}
    for index in range(config.layers):
        own = sections.get(str(index), Settings({}, settings.where))
        columns["head_dim"].append(own.count("head_dim", config.head_dim, 1 << 14))
        columns["kv_heads"].append(own.count("num_key_value_heads", config.kv_heads))
        if config.heads % columns["kv_heads"][-1]:
            own.invalid("num_key_value_heads", f"a divisor of num_attention_heads, {config.heads}")
        own.refuse_unknown(all_matter=True)
    return columns


def read(settings: Settings) -> ModelConfig:
    settings.defaults(num_hidden_layers=30, sliding_window=512, rope_parameters=_USUAL_ROPE)
    # "vision" concerns the tokens of images alone.
    settings.choice("use_bidirectional_attention", "vision", ["vision"])
    settings.ignore("top_k_experts", "moe_intermediate_size", "expert_intermediate_size")
    kinds = (*KINDS, "proportional")
    full = read_layer_rope(settings, FULL, 1e6, kinds=kinds)
    local = read_layer_rope(settings, SLIDING, 1e4, kinds=kinds)
    config, types = gemma3.read_gemma(settings, 262144, full, local)
    # transformers makes the last layer global, whatever the list says.
    types[-1], last = FULL, replace(config.per_layer[-1], window=None, rope=full)
    config = replace(config, per_layer=(*config.per_layer[:-1], last))
    owners = config.layers - settings.count("num_kv_shared_layers", 0, MAX_LAYERS, least=0)
    latest = {kind: index for index, kind in enumerate(types[: max(0, owners)])}
    if latest.keys() != set(types):
        settings.invalid("num_kv_shared_layers", "few enough to leave a layer of each type")
    shared_inner = config.inner * (2 if settings.flag("use_double_wide_mlp", False) else 1)
    config = config.with_layers(
        **_read_heads(settings, config, types),
        keys_from=[None if i < owners else latest[kind] for i, kind in enumerate(types)],
        inner=[config.inner if i < owners else shared_inner for i in range(config.layers)],
    )
    rows = settings.count("vocab_size_per_layer_input", 262144)
    extra = {
        "keys_are_values": settings.flag("attention_k_eq_v", False),
        "per_layer_width": settings.count("hidden_size_per_layer_input", 256, least=0),
        # None follows the vocabulary.
        "per_layer_rows": None if rows == config.vocab_size else rows,
    }
    return replace(config, attention_scale=1.0, extra=extra)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.layer, self.eps = layer, config.norm_eps
        self.own = own = config.layer(layer)
        self.has_values = own.window is not None or not config.extra["keys_are_values"]
        queries, keys = config.heads * own.head_dim, own.kv_heads * own.head_dim
        self.q_proj = Projection(config.width, queries, dtype, config.qkv_bias)
        self.q_norm = norm(config, own.head_dim)
        if own.keys_from is None:
            self.k_norm = norm(config, own.head_dim)
            self.k_proj = Projection(config.width, keys, dtype, config.qkv_bias)
            if self.has_values:
                self.v_proj = Projection(config.width, keys, dtype, config.qkv_bias)
        self.o_proj = Projection(queries, config.width, dtype, config.output_bias)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        head_dim, owner = self.own.head_dim, self.own.keys_from
        if owner is None:
            k = split_heads(self.k_proj(x), head_dim)
            v = split_heads(self.v_proj(x), head_dim) if self.has_values else k
            v, owner = F.rms_norm(v, (head_dim,), None, self.eps), self.layer
            context.kept[owner] = context.keys_and_values(owner, self.k_norm(k), v)
        q = self.q_norm(split_heads(self.q_proj(context.at_queries(x)), head_dim))
        k, v = context.kept[owner]
        if not any(own.keys_from == owner for own in context.config.per_layer):
            del context.kept[owner]
        result: Tensor = self.o_proj(context.mix(self.layer, q, k, v))
        return result


class Block(gemma3.Block):
    layer_scalar: Tensor

    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__(config, dtype, layer, Attention)
        self.layer = layer
        self.register_buffer("layer_scalar", wherry.ones(1))
        if width := config.extra["per_layer_width"]:
            self.per_layer_input_gate = Projection(config.width, width, dtype, bias=False)
            self.per_layer_projection = Projection(width, config.width, dtype, bias=False)
            self.post_per_layer_input_norm = norm(config)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        x = super().forward(x, context)
        if self.config.extra["per_layer_width"]:
            own = context.kept["per_layer"][self.layer]
            own = own if context.queries is None else own.index_select(1, context.queries)
            inner = gated(self.config.activation, self.per_layer_input_gate(x), own)
            x = x + self.post_per_layer_input_norm(self.per_layer_projection(inner))
        return x * self.layer_scalar


class Body(Decoder):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, dtype, Block)
        self.own_width = width = config.extra["per_layer_width"]
        if width:
            rows, total = config.extra["per_layer_rows"] or config.vocab_size, config.layers * width
            self.embed_tokens_per_layer = Table(rows, total, dtype, config.padding_id, width**0.5)
            self.per_layer_model_projection = Projection(config.width, total, dtype, bias=False)
            self.per_layer_projection_norm = norm(config, width)

    def embed(self, tokens: Tensor, context: Context) -> Tensor:
        x = super().embed(tokens, context)
        if self.own_width:
            projected = self.per_layer_model_projection(x) * x.shape[-1] ** -0.5
            projected = self.per_layer_projection_norm(split_heads(projected, self.own_width))
            looked_up = split_heads(self.embed_tokens_per_layer(tokens), self.own_width)
            context.kept["per_layer"] = ((projected + looked_up) * 0.5**0.5).unbind(2)
        return x


class Gemma4(DecoderModel):
    usually_frozen = (
        *("lm_head", "per_layer_model_projection"),
        *("per_layer_input_gate", "per_layer_projection"),
    )

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, dtype, Body)

    def carries(self, name: str) -> bool:
        """Releases hold keys and values for the layers that read another's."""
        found = _SHARED.fullmatch(name)
        shared = (i for i, own in enumerate(self.config.per_layer) if own.keys_from is not None)
        return found is not None and int(found[1]) in shared


def to_gguf(config: ModelConfig) -> Metadata:
    layers, rope = config.per_layer, config.rope
    full, local = layers[-1], next((own for own in layers if own.window), layers[-1])
    owners = sum(own.keys_from is None for own in layers)
    sources = (own.keys_from in (None, owners - (2 if own.window else 1)) for own in layers)
    sizes = (own.head_dim == (local if own.window else full).head_dim for own in layers)
    ignored = {
        "its choice of layers to share keys from": not all(sources),
        "the head_dim of some layers": not all(sizes),
        "its vocab_size_per_layer_input": config.extra["per_layer_width"]
        and config.extra["per_layer_rows"],
    }
    refuse(config, ignored)
    assert rope is not None
    plain, own = (each.frequencies(full.head_dim) for each in (Rope(rope.theta), rope))
    # Channels that do not turn get a frequency of next to nothing.
    divisors = [a / b if b else _STILL for a, b in zip(plain, own, strict=True)]
    metadata = gemma3.gemma_metadata(config, ("proportional",))
    for ending, kind in (("", full), ("_swa", local)):
        keys = ("attention.key_length", "attention.value_length", "rope.dimension_count")
        metadata |= {key + ending: kind.head_dim for key in keys}
    return metadata | {
        ROPE_DIVISORS: divisors if rope.kind == "proportional" else [1.0] * len(plain),
        gemma3.PATTERN: [layer.window is not None for layer in layers],
        "feed_forward_length": [layer.inner for layer in layers],
        "attention.head_count_kv": [layer.kv_heads for layer in layers],
        "attention.shared_kv_layers": config.layers - owners,
        "embedding_length_per_layer_input": config.extra["per_layer_width"],
    }


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    header.defaults(final_logit_softcapping=30.0)
    if header.get("tokenizer.ggml.model") == "llama" and header.get("tokenizer.ggml.merges"):
        # So Ollama's converter marks this tokenizer, which it runs by its merges all the same.
        header.override(**{"tokenizer.ggml.model": "gemma4"})
    slides = for_each_layer(header, gemma3.PATTERN)
    settings = gemma3.gemma_settings(header, shapes, slides)
    wide, rope = settings["head_dim"], settings["rope_parameters"][FULL]
    divisors = header.get(ROPE_DIVISORS) or [1.0] * (wide // 8)
    turned = [divisor for divisor in divisors if divisor < _STILL / 2]
    if not turned or any(abs(d - turned[0]) > 1e-5 * d for d in divisors[: len(turned)]):
        header.unsupported(ROPE_DIVISORS, "it knows one factor for the channels that turn")
    if rope["rope_type"] == "default":
        rope |= {"rope_type": "proportional", PARTIAL: 2 * len(turned) / wide, "factor": turned[0]}
    inner = for_each_layer(header, "feed_forward_length")
    kv_heads = for_each_layer(header, "attention.head_count_kv")
    first_full = next((index for index, flag in enumerate(slides) if not flag), 0)
    return settings | {
        "model_type": "gemma4_text",
        "head_dim": header.count("attention.key_length_swa", wide),
        "global_head_dim": wide,
        "num_key_value_heads": kv_heads[slides.index(True) if True in slides else 0],
        "num_global_key_value_heads": kv_heads[-1],
        "attention_k_eq_v": all(f"blk.{first_full}.attn_{v}.weight" not in shapes for v in _VALUES),
        "intermediate_size": inner[0],
        "use_double_wide_mlp": inner[-1] != inner[0],
        "num_kv_shared_layers": header.get("attention.shared_kv_layers", 0),
        "hidden_size_per_layer_input": header.get("embedding_length_per_layer_input", 0),
        "vocab_size_per_layer_input": settings["vocab_size"],
    }


def _unused_in_gguf(config: ModelConfig, name: str) -> bool:
    shared = (i for i, own in enumerate(config.per_layer) if own.keys_from is not None)
    return name.startswith(tuple(f"blk.{i}.attn_{kind}" for i in shared for kind in "kv"))


def _modelfile(prompt: str) -> list[str]:
    """Ollama lays this family's chats out by its own rules, and with its usual parser it thinks."""
    size = "large" if prompt.endswith("<channel|>") else "small"
    return [f"RENDERER gemma4-{size}", "PARSER passthrough"] if "<|turn>" in prompt else []


GGUF = Gguf(
    "gemma4",
    to_gguf,
    from_gguf,
    renames={"layer_scalar": "layer_scalar.weight"},
    tokenizer="gemma4",
    adapters_in_ollama=False,
    modelfile=_modelfile,
    unused=_unused_in_gguf,
)
FAMILY = Family(
    ("Gemma4ForCausalLM", "Gemma4ForConditionalGeneration", "Gemma4TextModel", "Gemma4Model"),
    read,
    Gemma4,
    aliases=("gemma4_text",),
    gguf=GGUF,
)
