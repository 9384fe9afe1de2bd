"""Granite: Llama with multipliers on the embedding, the scores, the residuals and the logits."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from wherry.models.config import ModelConfig
from wherry.models.decoder import DecoderModel
from wherry.models.families import llama
from wherry.models.family import AS_SAVED, Family
from wherry.models.gguf_form.decoders import interleaved
from wherry.models.gguf_form.description import Gguf, Metadata, Shapes
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    return replace(
        llama.read(settings),
        embedding_scale=settings.number("embedding_multiplier", 1.0),
        attention_scale=settings.number("attention_multiplier", 1.0),
        residual_scale=settings.number("residual_multiplier", 1.0),
        logit_scale=1 / settings.number("logits_scaling", 1.0),
    )


def to_gguf(config: ModelConfig) -> Metadata:
    return llama.to_gguf(config) | {
        "embedding_scale": config.embedding_scale,
        "attention.scale": config.attention_scale,
        "residual_scale": config.residual_scale,
        "logit_scale": 1 / config.logit_scale,
    }


def from_gguf(header: Settings, shapes: Shapes) -> dict[str, Any]:
    if not header.flag("rope.scaling.finetuned", True):
        header.unsupported("rope.scaling.finetuned", "it marks a Granite without positions")
    settings = llama.from_gguf(header, shapes)
    return settings | {
        "embedding_multiplier": header.get("embedding_scale") or 1.0,
        "attention_multiplier": header.get("attention.scale") or settings["head_dim"] ** -0.5,
        "residual_multiplier": header.get("residual_scale") or 1.0,
        "logits_scaling": header.get("logit_scale") or 1.0,
    }


GGUF = Gguf("granite", to_gguf, from_gguf, interleaved)
FAMILY = Family(
    ("GraniteForCausalLM", "GraniteModel"), read, DecoderModel, tokenizer=AS_SAVED, gguf=GGUF
)
