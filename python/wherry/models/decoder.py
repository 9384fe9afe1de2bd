"""The decoder that most families are a variation of: RMS norm, rotation and a gated MLP."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import wherry
from wherry import Tensor, nn
from wherry.models.base import LanguageModel
from wherry.models.config import MAX_LAYERS, ModelConfig
from wherry.models.context import Context
from wherry.models.layers import ACTIVATIONS, Norm, Projection, Table, drop, gated, scaled
from wherry.models.rope import Rope, read_rope
from wherry.models.settings import Settings

FULL, SLIDING = "full_attention", "sliding_attention"

Part = Callable[[ModelConfig, wherry.dtype, int], nn.Module]
"""Makes one layer's block, attention or MLP, from the layer's index."""


def read_decoder(
    settings: Settings,
    *,
    vocab_size: int,
    inner: int,
    context: int,
    head_dim: int | None = None,
    rope: Callable[[Settings, int], Rope] = read_rope,
    layer_types: Sequence[str] = (FULL,),
) -> ModelConfig:
    """The settings that Llama and its relatives share; the arguments are a family's defaults."""
    width = settings.count("hidden_size", 4096)
    heads = settings.count("num_attention_heads", 32)
    kv_heads = settings.count("num_key_value_heads", heads)
    if heads % kv_heads:
        settings.invalid("num_key_value_heads", f"a divisor of num_attention_heads, {heads}")
    vocab_size = settings.count("vocab_size", vocab_size)
    context = settings.count("max_position_embeddings", context, 1 << 30)
    settings.each_layer("layer_types", [], layer_types)
    return ModelConfig(
        family="llama",
        vocab_size=vocab_size,
        width=width,
        inner=settings.count("intermediate_size", inner),
        layers=settings.count("num_hidden_layers", 32, MAX_LAYERS),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=settings.count("head_dim", head_dim or width // heads, 1 << 14),
        context=context,
        norm_eps=settings.number("rms_norm_eps", 1e-6),
        activation=settings.choice("hidden_act", "silu", ACTIVATIONS),
        tied=settings.flag("tie_word_embeddings", False),
        rope=rope(settings, context),
        padding_id=settings.token("pad_token_id", vocab_size),
        attention_dropout=settings.probability("attention_dropout", 0.0),
    )


def read_window(settings: Settings) -> int | None:
    if settings.get("sliding_window") is None:
        return None
    return settings.count("sliding_window", 1, 1 << 30)


def norm(config: ModelConfig, width: int | None = None) -> Norm:
    return Norm(width or config.width, config.norm_eps, offset=config.norm_offset)


def split_heads(x: Tensor, head_dim: int) -> Tensor:
    return x.view(*x.shape[:2], -1, head_dim)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        own = config.layer(layer)
        self.config, self.layer, self.head_dim = config, layer, own.head_dim
        queries, keys = config.heads * own.head_dim, own.kv_heads * own.head_dim
        self.q_proj = Projection(config.width, queries, dtype, config.qkv_bias)
        self.k_proj = Projection(config.width, keys, dtype, config.qkv_bias)
        self.v_proj = Projection(config.width, keys, dtype, config.qkv_bias)
        self.o_proj = Projection(queries, config.width, dtype, config.output_bias)
        if config.qk_norm:
            self.q_norm = norm(config, own.head_dim)
            self.k_norm = norm(config, own.head_dim)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q, k, v = self.q_proj(context.at_queries(x)), self.k_proj(x), self.v_proj(x)
        if self.config.qk_norm:
            q = self.q_norm(split_heads(q, self.head_dim))
            k = self.k_norm(split_heads(k, self.head_dim))
        result: Tensor = self.o_proj(context.attend(self.layer, q, k, v))
        return result


class MLP(nn.Module):
    """`names` are those of the gate, the way up and the way down. The first two may be joined."""

    def __init__(
        self,
        config: ModelConfig,
        dtype: wherry.dtype,
        layer: int = 0,
        names: Sequence[str] = ("gate_proj", "up_proj", "down_proj"),
    ) -> None:
        super().__init__()
        self.activation, inner = config.activation, config.layer(layer).inner
        *ups, down = names
        for name in ups:
            up = Projection(config.width, 2 * inner // len(ups), dtype, config.mlp_bias)
            self.add_module(name, up)
        self.add_module(down, Projection(inner, config.width, dtype, config.mlp_bias))

    def forward(self, x: Tensor) -> Tensor:
        *ups, down = self.children()
        gate, up = ups[0](x).chunk(2, -1) if len(ups) == 1 else (layer(x) for layer in ups)
        result: Tensor = down(gated(self.activation, gate, up))
        return result


class BlockNames(NamedTuple):
    """What a family calls the parts of a block."""

    attention: str = "self_attn"
    mlp: str = "mlp"
    attention_norm: str = "input_layernorm"
    mlp_norm: str = "post_attention_layernorm"


_USUAL_NAMES = BlockNames()


class Block(nn.Module):
    """`attention` may be anything that mixes tokens, such as a convolution."""

    def __init__(
        self,
        config: ModelConfig,
        dtype: wherry.dtype,
        layer: int,
        attention: Part = Attention,
        mlp: Part = MLP,
        names: BlockNames = _USUAL_NAMES,
    ) -> None:
        super().__init__()
        self.config = config
        self.add_module(names.attention, attention(config, dtype, layer))
        self.add_module(names.mlp, mlp(config, dtype, layer))
        self.add_module(names.attention_norm, norm(config))
        self.add_module(names.mlp_norm, norm(config))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        attention, mlp, attention_norm, mlp_norm = self.children()
        x = self._add(context.at_queries(x), attention(attention_norm(x), context))
        return self._add(x, mlp(mlp_norm(x)))

    def _add(self, x: Tensor, change: Tensor) -> Tensor:
        change = drop(change, self.config.residual_dropout, self.training)
        return x + scaled(change, self.config.residual_scale)


class Decoder(nn.Module):
    def __init__(
        self, config: ModelConfig, dtype: wherry.dtype, block: Part = Block, norm_name: str = "norm"
    ) -> None:
        super().__init__()
        self.embed_tokens = Table(
            config.vocab_size, config.width, dtype, config.padding_id, config.embedding_scale
        )
        self.layers = nn.ModuleList(block(config, dtype, layer) for layer in range(config.layers))
        self.norm_name = norm_name
        self.add_module(norm_name, norm(config))

    def embed(self, tokens: Tensor, context: Context) -> Tensor:
        result: Tensor = self.embed_tokens(tokens)
        return result

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        x = context.through(self.layers, self.embed(tokens, context))
        result: Tensor = self.get_submodule(self.norm_name)(x)
        return result


class DecoderModel(LanguageModel):
    """`body` makes the decoder: a family that has its own block passes it there."""

    prefix = "model"
    embedding_name = "embed_tokens"
    stray: ClassVar[tuple[str, ...]] = (".rotary_emb.inv_freq",)

    def __init__(
        self,
        config: ModelConfig,
        dtype: wherry.dtype,
        body: Callable[[ModelConfig, wherry.dtype], Decoder] = Decoder,
    ) -> None:
        super().__init__(config)
        self.model = body(config, dtype)
        self.add_head(self.model.embed_tokens.weight)
