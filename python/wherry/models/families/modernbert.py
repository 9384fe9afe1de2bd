"""ModernBERT: an encoder with rotary positions, a gated MLP, and windows in most layers."""

from __future__ import annotations

from dataclasses import replace

import wherry
from wherry import Tensor, nn
from wherry.models.config import Head, ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import FULL, SLIDING
from wherry.models.families import bert
from wherry.models.family import AS_SAVED, Family
from wherry.models.layers import ACTIVATIONS, Norm, Projection, Table, drop, gated
from wherry.models.rope import read_layer_rope
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    settings.defaults(
        vocab_size=50368,
        intermediate_size=1152,
        num_hidden_layers=22,
        max_position_embeddings=8192,
        pad_token_id=50283,
    )
    # Releases have these, and transformers does not read them.
    settings.ignore("decoder_bias", "repad_logits_with_grad")
    settings.override(position_embedding_type=None)
    bias = settings.flag("attention_bias", False)
    full, local = (
        read_layer_rope(settings, kind, settings.number(key, theta), scaled=True)
        for kind, key, theta in (
            (FULL, "global_rope_theta", 16e4),
            (SLIDING, "local_rope_theta", 1e4),
        )
    )
    by_mean = settings.choice("classifier_pooling", "cls", ("cls", "mean")) == "mean"
    config = replace(
        bert.read(settings),
        norm_eps=settings.number("norm_eps", 1e-5),
        activation=settings.choice("hidden_activation", "gelu", ACTIVATIONS),
        rope=full,
        qkv_bias=bias,
        output_bias=bias,
        mlp_bias=settings.flag("mlp_bias", False),
        attention_dropout=settings.probability("attention_dropout", 0.0),
        embedding_dropout=settings.probability("embedding_dropout", 0.0),
        residual_dropout=settings.probability("mlp_dropout", 0.0),
        head_dropout=settings.probability("classifier_dropout", 0.0),
        head=Head("embed", pooling="mean" if by_mean else "first"),
        extra={
            "norm_bias": settings.flag("norm_bias", False),
            "head_bias": settings.flag("classifier_bias", False),
            "head_activation": settings.choice("classifier_activation", "gelu", ACTIVATIONS),
        },
    )
    period = settings.count("global_attn_every_n_layers", 3)
    usual = [SLIDING if index % period else FULL for index in range(config.layers)]
    types = settings.each_layer("layer_types", usual, (FULL, SLIDING))
    window = settings.count("local_attention", 128) // 2 + 1
    return config.with_layers(
        rope=[local if kind == SLIDING else full for kind in types],
        window=[window if kind == SLIDING else None for kind in types],
    )


def _norm(config: ModelConfig) -> Norm:
    return Norm(config.width, config.norm_eps, centered=True, bias=config.extra["norm_bias"])


class Block(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.config, self.layer, width = config, layer, config.width
        self.attn_norm = _norm(config) if layer else nn.Identity()
        joined = Projection(width, 3 * width, dtype, config.qkv_bias)
        output = Projection(width, width, dtype, config.output_bias)
        self.attn = nn.ModuleDict({"Wqkv": joined, "Wo": output})
        self.mlp_norm = _norm(config)
        up = Projection(width, 2 * config.inner, dtype, config.mlp_bias)
        down = Projection(config.inner, width, dtype, config.mlp_bias)
        self.mlp = nn.ModuleDict({"Wi": up, "Wo": down})

    def forward(self, x: Tensor, context: Context) -> Tensor:
        config = self.config
        q, k, v = self.attn["Wqkv"](self.attn_norm(x)).chunk(3, -1)
        mixed = self.attn["Wo"](context.attend(self.layer, context.at_queries(q), k, v))
        x = context.at_queries(x) + drop(mixed, config.attention_dropout, self.training)
        inner = gated(config.activation, *self.mlp["Wi"](self.mlp_norm(x)).chunk(2, -1))
        result: Tensor = x + self.mlp["Wo"](drop(inner, config.residual_dropout, self.training))
        return result


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__()
        self.dropout = config.embedding_dropout
        table = Table(config.vocab_size, config.width, dtype, config.padding_id)
        self.embeddings = nn.ModuleDict({"tok_embeddings": table, "norm": _norm(config)})
        self.layers = nn.ModuleList(Block(config, dtype, layer) for layer in range(config.layers))
        self.final_norm = _norm(config)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        x = self.embeddings["norm"](self.embeddings["tok_embeddings"](tokens))
        x = context.through(self.layers, drop(x, self.dropout, self.training))
        result: Tensor = self.final_norm(x)
        return result


class PredictionHead(nn.Module):
    """transformers names it `head`, so it takes the place of that method, and gives the logits."""

    def __init__(self, config: ModelConfig, classifier: Projection) -> None:
        super().__init__()
        self.config = config
        self.dense = Projection(
            config.width, config.width, wherry.float32, config.extra["head_bias"]
        )
        self.norm = _norm(config)
        # Not a child: its parameters are named from the model.
        self.classify = classifier.forward

    def forward(self, pooled: Tensor) -> Tensor:
        x = self.norm(ACTIVATIONS[self.config.extra["head_activation"]](self.dense(pooled)))
        return self.classify(drop(x, self.config.head_dropout, self.training))


class ModernBert(bert.EncoderModel):
    prefix = "model"
    embedding_name = "embeddings.tok_embeddings"
    other_heads = ("decoder.",)
    classifier_names = ("head", "classifier")
    label_layer = "classifier"

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, Encoder(config, dtype))

    def add_classifier(self, labels: int) -> None:
        classifier = Projection(self.config.width, labels, wherry.float32, bias=True)
        self._modules["head"] = PredictionHead(self.config, classifier)
        self.classifier = classifier


FAMILY = Family(bert.encoder_classes("ModernBert"), read, ModernBert, tokenizer=AS_SAVED)
