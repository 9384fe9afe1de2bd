"""GPT-2: learned positions, layer norm, and weights stored as [inputs, outputs]."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import wherry
from wherry import Tensor, nn
from wherry.models.base import LanguageModel
from wherry.models.config import MAX_LAYERS, ModelConfig
from wherry.models.context import Context
from wherry.models.family import Family, TokenizerRules
from wherry.models.gguf_form.decoders import TANH_GELU, size_metadata, size_settings
from wherry.models.gguf_form.description import Gguf, Layout, Metadata, Shapes, refuse
from wherry.models.layers import ACTIVATIONS, Norm, Projection, Table, drop
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    width = settings.count("hidden_size", settings.count("n_embd", 768))
    heads = settings.count("num_attention_heads", settings.count("n_head", 12))
    if width % heads:
        settings.invalid("n_head", f"a divisor of n_embd, {width}")
    # It only asks for float32 attention, which is all that wherry does here.
    settings.ignore("reorder_and_upcast_attn")
    return ModelConfig(
        family="gpt2",
        vocab_size=settings.count("vocab_size", 50257),
        width=width,
        inner=settings.count("n_inner", 4 * width),
        layers=settings.count(
            "num_hidden_layers", settings.count("n_layer", 12, MAX_LAYERS), MAX_LAYERS
        ),
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        context=settings.count("max_position_embeddings", settings.count("n_positions", 1024)),
        norm_eps=settings.number("layer_norm_epsilon", 1e-5),
        activation=settings.choice("activation_function", "gelu_new", ACTIVATIONS),
        tied=settings.flag("tie_word_embeddings", True),
        scale_by_head_dim=settings.flag("scale_attn_weights", True),
        scale_by_depth=settings.flag("scale_attn_by_inverse_layer_idx", False),
        attention_dropout=settings.probability("attn_pdrop", 0.1),
        embedding_dropout=settings.probability("embd_pdrop", 0.1),
        residual_dropout=settings.probability("resid_pdrop", 0.1),
    )


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.config, self.layer = config, layer
        self.scale = config.head_dim**-0.5 if config.scale_by_head_dim else 1.0
        if config.scale_by_depth:
            self.scale /= layer + 1
        self.c_attn = Projection(config.width, 3 * config.width, dtype, True, transposed=True)
        self.c_proj = Projection(config.width, config.width, dtype, True, transposed=True)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q, k, v = self.c_attn(x).split(self.config.width, dim=2)
        mixed = context.attend(self.layer, context.at_queries(q), k, v, self.scale)
        return drop(self.c_proj(mixed), self.config.residual_dropout, self.training)


class MLP(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__()
        self.config = config
        self.c_fc = Projection(config.width, config.inner, dtype, True, transposed=True)
        self.c_proj = Projection(config.inner, config.width, dtype, True, transposed=True)

    def forward(self, x: Tensor) -> Tensor:
        inner = ACTIVATIONS[self.config.activation](self.c_fc(x))
        return drop(self.c_proj(inner), self.config.residual_dropout, self.training)


class Block(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.ln_1 = Norm(config.width, config.norm_eps, centered=True)
        self.attn = Attention(config, dtype, layer)
        self.ln_2 = Norm(config.width, config.norm_eps, centered=True)
        self.mlp = MLP(config, dtype)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        x = context.at_queries(x) + self.attn(self.ln_1(x), context)
        result: Tensor = x + self.mlp(self.ln_2(x))
        return result


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__()
        self.config = config
        self.wte = Table(config.vocab_size, config.width, dtype)
        self.wpe = Table(config.context, config.width, dtype)
        self.h = nn.ModuleList(Block(config, dtype, layer) for layer in range(config.layers))
        self.ln_f = Norm(config.width, config.norm_eps, centered=True)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        x = self.wte(tokens) + self.wpe(context.positions)
        x = drop(x, self.config.embedding_dropout, self.training)
        result: Tensor = self.ln_f(context.through(self.h, x))
        return result


class GPT2(LanguageModel):
    prefix = "transformer"
    embedding_name = "wte"
    stray = (".attn.bias", ".attn.masked_bias")

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config)
        self.transformer = Transformer(config, dtype)
        self.add_head(self.transformer.wte.weight)


def split_text(backend: Any, config: Mapping[str, Any], byte_level: bool) -> None:
    from tokenizers import pre_tokenizers

    if byte_level:
        space = bool(config.get("add_prefix_space"))
        backend.normalizer = None
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=space)
        backend.model.ignore_merges = False


def to_gguf(config: ModelConfig) -> Metadata:
    refuse(config, {"its attention scale": config.scale_by_depth or not config.scale_by_head_dim})
    return size_metadata(config, TANH_GELU) | {"attention.layer_norm_epsilon": config.norm_eps}


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    return size_settings(header, shapes) | {
        "n_inner": header.count("feed_forward_length", 0),
        "layer_norm_epsilon": header.number("attention.layer_norm_epsilon"),
    }


def gguf_layout(config: ModelConfig, name: str) -> Layout:
    matrix = name.startswith("blk.") and name.endswith(".weight") and "_norm" not in name
    return Layout(transposed=matrix, float32=name == "position_embd.weight")


GGUF = Gguf("gpt2", to_gguf, from_gguf, gguf_layout)
_TOKENS = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>")
TOKENIZER = TokenizerRules("GPT2Tokenizer", "default", _TOKENS, split_text)

FAMILY = Family(
    ("GPT2LMHeadModel", "GPT2Model", "GPT2ForSequenceClassification"),
    read,
    GPT2,
    tokenizer=TOKENIZER,
    gguf=GGUF,
)
