"""DistilBERT: BERT under other names, with no token types."""

from __future__ import annotations

from dataclasses import replace

import wherry
from wherry import Tensor, nn
from wherry.models.config import MAX_LAYERS, ModelConfig
from wherry.models.context import Context
from wherry.models.families import bert
from wherry.models.family import Family
from wherry.models.layers import ACTIVATIONS, Projection, drop
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    settings.defaults(
        hidden_size=settings.count("dim", 768),
        num_attention_heads=settings.count("n_heads", 12),
        num_hidden_layers=settings.count("n_layers", 6, MAX_LAYERS),
        intermediate_size=settings.count("hidden_dim", 3072),
        hidden_dropout_prob=settings.probability("dropout", 0.1),
    )
    return replace(
        bert.read(settings),
        norm_eps=1e-12,
        activation=settings.choice("activation", "gelu", ACTIVATIONS),
        attention_dropout=settings.probability("attention_dropout", 0.1),
        head_dropout=settings.probability("seq_classif_dropout", 0.2),
        extra={"token_types": 0, "first_position": 0},
    )


class Block(nn.Module):
    def __init__(self, config: ModelConfig, dtype: wherry.dtype, layer: int) -> None:
        super().__init__()
        self.config, self.layer = config, layer
        width, inner, names = config.width, config.inner, ("q_lin", "k_lin", "v_lin", "out_lin")
        self.attention = nn.ModuleDict({n: Projection(width, width, dtype, True) for n in names})
        self.sa_layer_norm = bert.layer_norm(config)
        up, down = Projection(width, inner, dtype, True), Projection(inner, width, dtype, True)
        self.ffn = nn.ModuleDict({"lin1": up, "lin2": down})
        self.output_layer_norm = bert.layer_norm(config)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q_lin, k_lin, v_lin, out_lin = self.attention.values()
        asked = context.at_queries(x)
        mixed = context.attend(self.layer, q_lin(asked), k_lin(x), v_lin(x))
        x = self.sa_layer_norm(out_lin(mixed) + asked)
        change = self.ffn["lin2"](ACTIVATIONS[self.config.activation](self.ffn["lin1"](x)))
        change = drop(change, self.config.residual_dropout, self.training)
        result: Tensor = self.output_layer_norm(change + x)
        return result


class DistilBert(bert.EncoderModel):
    prefix = "distilbert"
    classifier_names = ("pre_classifier", "classifier")
    label_layer = "classifier"
    other_heads = ("vocab_transform.", "vocab_layer_norm.", "vocab_projector.", "qa_outputs.")

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, bert.Encoder(config, dtype, Block, "transformer"))

    def add_classifier(self, labels: int) -> None:
        width = self.config.width
        self.pre_classifier = Projection(width, width, wherry.float32, bias=True)
        self.classifier = Projection(width, labels, wherry.float32, bias=True)

    def classify(self, pooled: Tensor) -> Tensor:
        x = self.pre_classifier(pooled).relu()
        logits: Tensor = self.classifier(drop(x, self.config.head_dropout, self.training))
        return logits


FAMILY = Family(
    bert.encoder_classes("DistilBert"),
    read,
    DistilBert,
    tokenizer=replace(bert.TOKENIZER, name="DistilBertTokenizer"),
)
