"""Qwen3.5 (dense): mostly a gated delta rule, with gated attention in every few layers."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Any

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.models import decoder
from wherry.models.config import ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import FULL, Block, BlockNames, Decoder, DecoderModel, split_heads
from wherry.models.families import qwen2
from wherry.models.family import Family
from wherry.models.gguf_form.decoders import (
    decoder_metadata,
    decoder_settings,
    period_of,
    refuse_biases,
    turned_share,
)
from wherry.models.gguf_form.description import Gguf, Layout, Metadata, Shapes, refuse
from wherry.models.layers import ACTIVATIONS, Convolution, Norm, Projection, blank
from wherry.models.rope import PARTIAL, read_rope
from wherry.models.settings import Settings

LINEAR = "linear_attention"
# Qwen2's, with combining marks counted as letters.
SPLIT = qwen2.SPLIT.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")


def read(settings: Settings) -> ModelConfig:
    settings.defaults(num_attention_heads=16, num_key_value_heads=4)
    if not settings.flag("attn_output_gate", True):
        settings.unsupported("attn_output_gate", "Qwen3.5's attention always has the gate")
    settings.choice("output_gate_type", "swish", ("swish", "silu"))
    config = decoder.read_decoder(
        settings,
        vocab_size=248320,
        inner=12288,
        context=32768,
        head_dim=256,
        rope=partial(read_rope, partial=0.25),
        layer_types=(FULL, LINEAR),
    )
    interval = settings.count("full_attention_interval", 4)
    usual = [LINEAR if (index + 1) % interval else FULL for index in range(config.layers)]
    attends = [kind == FULL for kind in settings.each_layer("layer_types", usual, (FULL, LINEAR))]
    extra = {
        "taps": settings.count("linear_conv_kernel_dim", 4, 64),
        "key_dim": settings.count("linear_key_head_dim", 128, 1 << 14),
        "value_dim": settings.count("linear_value_head_dim", 128, 1 << 14),
        "key_heads": settings.count("linear_num_key_heads", 16),
        "value_heads": settings.count("linear_num_value_heads", 32),
    }
    if extra["value_heads"] % extra["key_heads"]:
        settings.invalid("linear_num_key_heads", "a divisor of linear_num_value_heads")
    bias = settings.flag("attention_bias", False)
    config = replace(
        config, qk_norm=True, qkv_bias=bias, output_bias=bias, norm_offset=1.0, extra=extra
    )
    return config.with_layers(attends=attends, rope=[config.rope if a else None for a in attends])


class Attention(decoder.Attention):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__(config, dtype, layer)
        # Each head's query is followed by its gate.
        self.q_proj = Projection(config.width, 2 * self.q_proj.out_features, dtype, config.qkv_bias)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q, gate = split_heads(self.q_proj(context.at_queries(x)), 2 * self.head_dim).chunk(2, -1)
        k = self.k_norm(split_heads(self.k_proj(x), self.head_dim))
        mixed = context.attend(self.layer, self.q_norm(q), k, self.v_proj(x))
        result: Tensor = self.o_proj(mixed * gate.sigmoid().flatten(2))
        return result


class DeltaNet(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.config, self.layer = config, layer
        heads, value_dim = config.extra["value_heads"], config.extra["value_dim"]
        keys, values = config.extra["key_heads"] * config.extra["key_dim"], heads * value_dim
        self.sizes = [keys, keys, values]
        self.dt_bias, self.A_log = blank(heads), blank(heads)
        self.conv1d = Convolution(sum(self.sizes), config.extra["taps"], bias=False)
        self.norm = Norm(value_dim, config.norm_eps)
        self.out_proj = Projection(values, config.width, dtype, bias=False)
        self.in_proj_qkv = Projection(config.width, sum(self.sizes), dtype, bias=False)
        self.in_proj_z = Projection(config.width, values, dtype, bias=False)
        self.in_proj_b = Projection(config.width, heads, dtype, bias=False)
        self.in_proj_a = Projection(config.width, heads, dtype, bias=False)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        key_dim, value_dim = self.config.extra["key_dim"], self.config.extra["value_dim"]
        joined = context.convolve(self.layer, self.in_proj_qkv(x), self.conv1d)
        q, k, v = ACTIVATIONS[self.config.activation](joined).split(self.sizes, dim=2)
        mixed = context.delta_rule(
            self.layer,
            split_heads(q, key_dim),
            split_heads(k, key_dim),
            split_heads(v, value_dim),
            log_decay=-self.A_log.exp() * F.softplus(self.in_proj_a(x) + self.dt_bias),
            beta=self.in_proj_b(x).sigmoid(),
        )
        mixed = self.norm(context.at_queries(mixed)).flatten(2)
        result: Tensor = self.out_proj(F.swiglu(self.in_proj_z(context.at_queries(x)), mixed))
        return result


def block(config: ModelConfig, dtype: wherry.dtype, layer: int) -> Block:
    if config.layer(layer).attends:
        return Block(config, dtype, layer, Attention)
    return Block(config, dtype, layer, DeltaNet, names=BlockNames("linear_attn"))


class Qwen35(DecoderModel):
    # The layers that guess further tokens ahead.
    other_heads = ("mtp.",)
    wraps_text_part = False

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, dtype, partial(Decoder, block=block))


def to_gguf(config: ModelConfig) -> Metadata:
    refuse_biases(config)
    period, extra = period_of([own.attends for own in config.per_layer]), config.extra
    ignored = {
        "its order of layer types": period is None,
        "its linear_value_head_dim": extra["value_dim"] != extra["key_dim"],
    }
    refuse(config, ignored)
    metadata = decoder_metadata(config)
    pairs = metadata["rope.dimension_count"] // 2
    return metadata | {
        # Pairs of channels go to an image's three axes in turn. A text has one position for all.
        "rope.dimension_sections": [(pairs + 2) // 3, (pairs + 1) // 3, pairs // 3, 0],
        "full_attention_interval": period,
        "ssm.conv_kernel": extra["taps"],
        "ssm.state_size": extra["key_dim"],
        "ssm.group_count": extra["key_heads"],
        "ssm.time_step_rank": extra["value_heads"],
        "ssm.inner_size": extra["value_heads"] * extra["value_dim"],
    }


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    if not header.flag("ssm.v_head_reordered", True):
        header.unsupported("ssm.v_head_reordered", "it knows llama.cpp's order of heads")
    settings = decoder_settings(header, shapes, whole_heads=False)
    settings["rope_parameters"][PARTIAL] = turned_share(header, settings["head_dim"])
    layers = settings["num_hidden_layers"] - header.count("nextn_predict_layers", 0, least=0)
    heads = header.count("ssm.time_step_rank", 0)
    return settings | {
        "model_type": "qwen3_5_text",
        "num_hidden_layers": layers,
        "layer_types": [LINEAR if f"blk.{i}.ssm_a" in shapes else FULL for i in range(layers)],
        "linear_conv_kernel_dim": header.count("ssm.conv_kernel", 0),
        "linear_key_head_dim": header.count("ssm.state_size", 0),
        "linear_num_key_heads": header.count("ssm.group_count", 0),
        "linear_num_value_heads": heads,
        "linear_value_head_dim": header.count("ssm.inner_size", 0) // heads,
    }


def gguf_layout(config: ModelConfig, name: str) -> Layout:
    """The value heads of one key head lie together here; llama.cpp deals them out in turn."""
    key_heads, heads = config.extra["key_heads"], config.extra["value_heads"]
    kind, width = name.split(".")[2 if name.startswith("blk.") else 0], config.extra["value_dim"]

    def dealt(size: int, start: int = 0) -> list[int] | None:
        order = (i % key_heads * (heads // key_heads) + i // key_heads for i in range(heads))
        rows = [*range(start), *(start + head * size + i for head in order for i in range(size))]
        return None if heads == key_heads else rows

    if kind.endswith("norm") and kind != "ssm_norm":
        return Layout(values=(lambda weight: weight + 1, lambda gain: gain - 1))
    if kind == "ssm_a":
        return Layout(rows=dealt(1), values=(lambda log: -log.exp(), lambda a: (-a).log()))
    if kind in ("attn_qkv", "ssm_conv1d"):
        rows = dealt(width, 2 * key_heads * config.extra["key_dim"])
        return Layout(rows=rows, squeezed=kind == "ssm_conv1d")
    if kind == "ssm_out":
        return Layout(columns=dealt(width))
    sizes = {"attn_gate": width, "ssm_alpha": 1, "ssm_beta": 1, "ssm_dt": 1}
    return Layout(rows=dealt(sizes[kind]) if kind in sizes else None)


def _guesses_ahead(config: ModelConfig, name: str) -> bool:
    found = re.match(r"blk\.(\d+)\.", name)
    return found is not None and int(found[1]) >= config.layers


GGUF = Gguf(
    "qwen35",
    to_gguf,
    from_gguf,
    gguf_layout,
    renames={"dt_bias": "dt_proj.bias"},
    adapters_in_ollama=False,
    unused=_guesses_ahead,
)
FAMILY = Family(
    (
        *("Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration"),
        *("Qwen3_5TextModel", "Qwen3_5Model"),
        *("Qwen3_5TextForSequenceClassification", "Qwen3_5ForSequenceClassification"),
    ),
    read,
    Qwen35,
    aliases=("qwen3_5_text",),
    tokenizer=replace(
        qwen2.TOKENIZER, name="Qwen3_5Tokenizer", adjust=partial(qwen2.split_text, SPLIT)
    ),
    gguf=GGUF,
)
