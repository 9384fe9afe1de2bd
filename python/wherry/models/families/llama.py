"""Llama: RMS norm, rotary positions, grouped-query attention and a gated MLP."""

from __future__ import annotations

from dataclasses import replace

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.models.base import Family, LanguageModel
from wherry.models.cache import KVCache
from wherry.models.config import MAX_LAYERS, ModelConfig
from wherry.models.layers import ACTIVATIONS, Norm, Projection, Table, attend
from wherry.models.rope import read_rope
from wherry.models.settings import Settings

Rotation = tuple[Tensor, Tensor]


def read_decoder(
    settings: Settings, *, vocab_size: int, inner: int, context: int, head_dim: int | None = None
) -> ModelConfig:
    """The settings that Llama and its relatives share; the arguments are a family's defaults."""
    width = settings.count("hidden_size", 4096)
    heads = settings.count("num_attention_heads", 32)
    kv_heads = settings.count("num_key_value_heads", heads)
    if heads % kv_heads:
        settings.invalid("num_key_value_heads", f"a divisor of num_attention_heads, {heads}")
    head_dim = settings.count("head_dim", head_dim or width // heads, 1 << 14)
    if head_dim % 2:
        raise ValueError(
            f"{settings.where}: rotary positions need an even head_dim, not {head_dim}"
        )
    vocab_size = settings.count("vocab_size", vocab_size)
    context = settings.count("max_position_embeddings", context, 1 << 30)
    padding = settings.get("pad_token_id")
    layer_types = settings.get("layer_types", [])
    if not isinstance(layer_types, list) or any(kind != "full_attention" for kind in layer_types):
        settings.unsupported("layer_types", "every layer must have full attention")
    return ModelConfig(
        family="llama",
        vocab_size=vocab_size,
        width=width,
        inner=settings.count("intermediate_size", inner),
        layers=settings.count("num_hidden_layers", 32, MAX_LAYERS),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        context=context,
        norm_eps=settings.number("rms_norm_eps", 1e-6),
        activation=settings.choice("hidden_act", "silu", ACTIVATIONS),
        tied=settings.flag("tie_word_embeddings", False),
        rope=read_rope(settings, context),
        padding_id=padding if type(padding) is int and 0 <= padding < vocab_size else None,
        attention_dropout=settings.probability("attention_dropout", 0.0),
    )


def read(settings: Settings) -> ModelConfig:
    config = read_decoder(settings, vocab_size=32000, inner=11008, context=2048)
    bias = settings.flag("attention_bias", False)
    return replace(
        config, qkv_bias=bias, output_bias=bias, mlp_bias=settings.flag("mlp_bias", False)
    )


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.config, self.layer = config, layer
        queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
        self.q_proj = Projection(config.width, queries, dtype, config.qkv_bias)
        self.k_proj = Projection(config.width, keys, dtype, config.qkv_bias)
        self.v_proj = Projection(config.width, keys, dtype, config.qkv_bias)
        self.o_proj = Projection(queries, config.width, dtype, config.output_bias)
        if config.qk_norm:
            self.q_norm = Norm(config.head_dim, config.norm_eps)
            self.k_norm = Norm(config.head_dim, config.norm_eps)

    def forward(self, x: Tensor, rotation: Rotation, cache: KVCache | None) -> Tensor:
        batch, length, _ = x.shape
        q, k, v = (
            projection(x).view(batch, length, -1, self.config.head_dim)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        if self.config.qk_norm:
            q, k = self.q_norm(q), self.k_norm(k)
        q, k = F.rope(q.transpose(1, 2), *rotation), F.rope(k.transpose(1, 2), *rotation)
        dropout = self.config.attention_dropout if self.training else 0.0
        mixed = attend(q, k, v.transpose(1, 2), dropout=dropout, cache=cache, layer=self.layer)
        result: Tensor = self.o_proj(mixed)
        return result


class MLP(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[config.activation]
        self.gate_proj = Projection(config.width, config.inner, dtype, config.mlp_bias)
        self.up_proj = Projection(config.width, config.inner, dtype, config.mlp_bias)
        self.down_proj = Projection(config.inner, config.width, dtype, config.mlp_bias)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_proj(x), self.up_proj(x)
        inner = F.swiglu(gate, up) if self.activation is F.silu else self.activation(gate) * up
        result: Tensor = self.down_proj(inner)
        return result


class Block(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.self_attn = Attention(config, dtype, layer)
        self.mlp = MLP(config, dtype)
        self.input_layernorm = Norm(config.width, config.norm_eps)
        self.post_attention_layernorm = Norm(config.width, config.norm_eps)

    def forward(self, x: Tensor, rotation: Rotation, cache: KVCache | None) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), rotation, cache)
        result: Tensor = x + self.mlp(self.post_attention_layernorm(x))
        return result


class Decoder(nn.Module):
    frequencies: Tensor

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__()
        if config.rope is None:
            raise ValueError("a Llama-like model needs rotary settings")
        self.embed_tokens = Table(config.vocab_size, config.width, dtype, config.padding_id)
        self.layers = nn.ModuleList(Block(config, dtype, layer) for layer in range(config.layers))
        self.norm = Norm(config.width, config.norm_eps)
        self.amplitude = config.rope.amplitude
        frequencies = wherry.tensor(config.rope.frequencies(config.head_dim), dtype=wherry.float32)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(self, tokens: Tensor, positions: Tensor, cache: KVCache | None) -> Tensor:
        angles = positions.float().unsqueeze(1) * self.frequencies
        rotation = (angles.cos() * self.amplitude, angles.sin() * self.amplitude)
        x = self.embed_tokens(tokens)
        for block in self.layers:
            x = block(x, rotation, cache)
        result: Tensor = self.norm(x)
        return result


class Llama(LanguageModel):
    prefix = "model"
    stray = (".rotary_emb.inv_freq",)

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config)
        self.model = Decoder(config, dtype)
        self.add_head(self.model.embed_tokens.weight)

    def features(self, tokens: Tensor, positions: Tensor, cache: KVCache | None) -> Tensor:
        result: Tensor = self.model(tokens, positions, cache)
        return result


FAMILY = Family(("LlamaForCausalLM", "LlamaModel"), read, Llama)
