"""BERT, which MiniLM and E5 are: learned positions, and a layer norm after each residual."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import wherry
from wherry import Tensor, nn
from wherry.models.base import LanguageModel
from wherry.models.config import MAX_LAYERS, Head, ModelConfig
from wherry.models.context import Context
from wherry.models.decoder import Part
from wherry.models.family import Family, TokenizerRules
from wherry.models.layers import ACTIVATIONS, Norm, Projection, Table, drop
from wherry.models.settings import Settings

_CLASSES = (
    *("Model", "ForSequenceClassification", "ForMaskedLM", "ForPreTraining"),
    *("ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice"),
)


def encoder_classes(name: str) -> tuple[str, ...]:
    return tuple(name + ending for ending in _CLASSES)


def read(settings: Settings) -> ModelConfig:
    width, heads = settings.count("hidden_size", 768), settings.count("num_attention_heads", 12)
    if width % heads:
        settings.invalid("num_attention_heads", f"a divisor of the width, {width}")
    if settings.flag("is_decoder", False):
        settings.unsupported("is_decoder", "it reads this family as an encoder")
    settings.choice("position_embedding_type", "absolute", ["absolute"])
    settings.defaults(pad_token_id=0)
    vocab_size = settings.count("vocab_size", 30522)
    dropout = settings.probability("hidden_dropout_prob", 0.1)
    return ModelConfig(
        family="bert",
        vocab_size=vocab_size,
        width=width,
        inner=settings.count("intermediate_size", 3072),
        layers=settings.count("num_hidden_layers", 12, MAX_LAYERS),
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        context=settings.count("max_position_embeddings", 512),
        norm_eps=settings.number("layer_norm_eps", 1e-12),
        activation=settings.choice("hidden_act", "gelu", ACTIVATIONS),
        tied=False,
        padding_id=settings.token("pad_token_id", vocab_size),
        attention_dropout=settings.probability("attention_probs_dropout_prob", 0.1),
        embedding_dropout=dropout,
        residual_dropout=dropout,
        head_dropout=settings.probability("classifier_dropout", dropout),
        # The pooling is the classifier's. An embedder's comes from its own files.
        head=Head("embed", pooling="first"),
        extra={"token_types": settings.count("type_vocab_size", 2, least=0), "first_position": 0},
    )


def layer_norm(config: ModelConfig) -> Norm:
    return Norm(config.width, config.norm_eps, centered=True)


class Embeddings(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__()
        self.config, self.first = config, config.extra["first_position"]
        self.word_embeddings = Table(config.vocab_size, config.width, dtype, config.padding_id)
        self.position_embeddings = Table(self.first + config.context, config.width, dtype)
        if types := config.extra["token_types"]:
            self.token_type_embeddings = Table(types, config.width, dtype)
        self.LayerNorm = layer_norm(config)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        x = self.word_embeddings(tokens) + self.position_embeddings(context.positions + self.first)
        if types := self.config.extra["token_types"]:
            segments = context.tree.segments if context.tree and types > 1 else None
            zero = wherry.zeros(1, dtype=wherry.int64)
            x = x + self.token_type_embeddings(zero if segments is None else segments)
        return drop(self.LayerNorm(x), self.config.embedding_dropout, self.training)


class Output(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, inputs: int) -> None:
        super().__init__()
        self.dropout = config.residual_dropout
        self.dense = Projection(inputs, config.width, dtype, bias=True)
        self.LayerNorm = layer_norm(config)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        result: Tensor = self.LayerNorm(drop(self.dense(x), self.dropout, self.training) + residual)
        return result


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.layer, width = layer, config.width
        names = ("query", "key", "value")
        self.self = nn.ModuleDict({name: Projection(width, width, dtype, True) for name in names})
        self.output = Output(config, dtype, width)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        asked = context.at_queries(x)
        q, k, v = self.self["query"](asked), self.self["key"](x), self.self["value"](x)
        result: Tensor = self.output(context.attend(self.layer, q, k, v), asked)
        return result


class Block(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[config.activation]
        self.attention = Attention(config, dtype, layer)
        dense = Projection(config.width, config.inner, dtype, bias=True)
        self.intermediate = nn.ModuleDict({"dense": dense})
        self.output = Output(config, dtype, config.inner)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        x = self.attention(x, context)
        result: Tensor = self.output(self.activation(self.intermediate["dense"](x)), x)
        return result


class Encoder(nn.Module):
    def __init__(
        self,
        config: ModelConfig,
        dtype: wherry.dtype,
        block: Part = Block,
        stack: str = "encoder",
    ) -> None:
        super().__init__()
        self.embeddings, self.stack = Embeddings(config, dtype), stack
        blocks = nn.ModuleList(block(config, dtype, layer) for layer in range(config.layers))
        self.add_module(stack, nn.ModuleDict({"layer": blocks}))

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        blocks = self.get_submodule(f"{self.stack}.layer").children()
        return context.through(blocks, self.embeddings(tokens, context))


class EncoderModel(LanguageModel):
    embedding_name = "embeddings.word_embeddings"
    causal = False
    stray = ("embeddings.position_ids", "embeddings.token_type_ids")
    other_heads: ClassVar[tuple[str, ...]] = (
        "cls.",
        "lm_head.",
        "pooler.",
        "qa_outputs.",
        "classifier.",
    )

    def __init__(self, config: ModelConfig, body: nn.Module) -> None:
        super().__init__(config)
        self.add_module(self.prefix, body)
        self.add_head(self.embedding.weight)

    def carries(self, name: str) -> bool:
        """transformers' bare model has a pooler, and warns if its weights are missing."""
        return self.config.head.kind == "embed" and name.startswith("pooler.")


class Bert(EncoderModel):
    prefix = "bert"
    classifier_names = ("bert.pooler", "classifier")
    label_layer = "classifier"

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, Encoder(config, dtype))

    def add_classifier(self, labels: int) -> None:
        width = self.config.width
        pooler = nn.ModuleDict({"dense": Projection(width, width, wherry.float32, bias=True)})
        self.get_submodule("bert").add_module("pooler", pooler)
        self.classifier = Projection(width, labels, wherry.float32, bias=True)

    def classify(self, pooled: Tensor) -> Tensor:
        x = self.get_submodule("bert.pooler.dense")(pooled).tanh()
        logits: Tensor = self.classifier(drop(x, self.config.head_dropout, self.training))
        return logits


def split_text(backend: Any, config: Mapping[str, Any], byte_level: bool) -> None:
    from tokenizers import models, normalizers, pre_tokenizers

    if isinstance(backend.model, models.WordPiece):
        backend.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
            strip_accents=config.get("strip_accents"),
            lowercase=config.get("do_lower_case", True),
        )
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()


_TOKENS = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")}
TOKENIZER = TokenizerRules("BertTokenizer", "default", _TOKENS, split_text)

FAMILY = Family(encoder_classes("Bert"), read, Bert, tokenizer=TOKENIZER)
